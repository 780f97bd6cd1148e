/* C++ that declares a function by the name of one that is otherwise a macro. */
#define NUDAPL_PLAIN_CXX
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

struct mock {
	virtual DAT_RETURN dat_cr_reject(DAT_CR_HANDLE, DAT_COUNT, void *) = 0;
	virtual DAT_RETURN dat_registry_providers_related(char *, char *, void *) = 0;
};
