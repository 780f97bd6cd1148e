$(call test_library,corrupt.so,test/tools/corrupt.c,-ldl)
