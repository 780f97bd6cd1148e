# For the lint only: authors and test/kit use the Makefile.
tests: $(call objects,examples/provider/example.c)
