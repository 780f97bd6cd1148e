/* Tests of ucm that need no device. Each file is one CUnit suite. */
#ifndef TEST_UCM_SUITES_H
#define TEST_UCM_SUITES_H

#include <CUnit/CUnit.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

extern CU_TestInfo exchange_tests[], storm_tests[], codec_tests[], gid_tests[];

#endif
