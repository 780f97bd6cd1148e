$(call test_library,libgate.so,test/debian/gate.c,-ldl)
