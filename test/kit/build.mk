# For the lint only: run.sh builds them against the installed copy.
tests: $(call objects,test/kit/variant.c test/kit/variant1.c)
