# For the lint only: run.sh builds it, with the wrappers that it makes from the headers.
tests: $(call objects,test/api/record.c)
