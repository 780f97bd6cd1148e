#include <dat2/dat_nudapl.h>

long nudapl_version(const char **text)
{
	if (text)
		*text = NUDAPL_VERSION;
	return NUDAPL_VERSION_NUMBER;
}
