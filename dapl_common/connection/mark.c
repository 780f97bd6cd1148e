/* The process's side of base/mark.h. */
#include "base/mark.h"

#include <sys/stat.h>
#include <unistd.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "dapl_common/connection/connection.h"

/* Only an empty file is changed, so that a wrong setting spoils nothing. */
static bool lengthen(const char *path)
{
	struct stat file;

	return lstat(path, &file) == 0 && S_ISREG(file.st_mode) &&
	       (file.st_size > 0 || truncate(path, 1) == 0);
}

void mark_connection(void)
{
	static atomic_flag marked = ATOMIC_FLAG_INIT;

	if (atomic_flag_test_and_set(&marked))
		return;

	const char *path = setting_text(SETTING_RUN_MARK);
	if (path && !lengthen(path))
		log_announce(MARK_MESSAGE);
}
