$(call test_library,corrupt.so,test/tools/corrupt.c,-ldl)
$(call test_library,lacking.so,test/tools/lacking.c,-ldl)
$(call test_library,older.so,test/tools/older.c,-ldl)
