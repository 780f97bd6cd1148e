# For the lint only: run.sh builds it against the installed copy.
tests: $(call objects,test/kit/variant.c)
