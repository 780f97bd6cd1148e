# Compiled into each tool that uses it.
TOOL_COMMON := tools/common/tool.c
# Needs -ljson-c.
TOOL_JSON := tools/common/json.c
