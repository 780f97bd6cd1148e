/* Two lines of dat.conf with one name. The registry tells a provider only the name. */
#define GROUP "twins"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tools/datcheck/fixture.h"

static void expect_provider(DAT_BOOLEAN thread_safe, const char *wanted)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	OK(dat_ia_openv("twin", 8, &async_evd, &ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR,
			thread_safe));
	OK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider));
	CHECK(strcmp(tool_attr(&attr, &provider, "DAT_IB_PROVIDER_NAME"), wanted) == 0);
}

CASE(each_open_gets_its_own_line_while_both_are_in_use)
{
	const int conf = memfd_create("dat.conf", 0);
	char path[32];

	CHECK(dprintf(conf,
		      "twin u2.0 nonthreadsafe default libdaplshm.so.2 dapl.2.0 \"\" \"\"\n"
		      "twin u2.0 threadsafe default libdapltcp.so.2 dapl.2.0 \"\" \"\"\n") > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", conf);
	EQUAL(setenv("DAT_OVERRIDE", path, 1), 0);
	expect_provider(DAT_FALSE, "SHM");
	expect_provider(DAT_TRUE, "TCP");
	expect_provider(DAT_FALSE, "SHM");
}
