# Compiled into each tool that uses it.
TOOL_COMMON := tools/common/tool.c
