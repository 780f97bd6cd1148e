/* The names go to a mapping of the file $API_RECORD, which costs the cases no descriptor. */
#include "test/api/record.h"

#include <err.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLACES 256
#define NAME_SIZE 64
#define EXTENSION_ARGUMENTS 8

static char (*names)[NAME_SIZE];

__attribute__((constructor)) static void map_record(void)
{
	const char *path = getenv("API_RECORD");
	const int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;

	if (fd < 0 || ftruncate(fd, PLACES * NAME_SIZE))
		err(2, "cannot open $API_RECORD");
	names = mmap(NULL, PLACES * NAME_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (names == MAP_FAILED)
		err(2, "cannot map %s", path);
	close(fd);
}

DAT_RETURN record(size_t place, const char *name, DAT_RETURN status)
{
	if (status == DAT_SUCCESS && !names[place][0])
		strncpy(names[place], name, NAME_SIZE - 1);
	return status;
}

FIND_NEXT(dat_extension_op)

/* C cannot pass variable arguments on. No operation has more than these, or any but integers. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	uintptr_t word[EXTENSION_ARGUMENTS];
	va_list args;

	va_start(args, op);
	for (size_t i = 0; i < EXTENSION_ARGUMENTS; i++)
		word[i] = va_arg(args, uintptr_t);
	va_end(args);
	return record(0, "dat_extension_op",
		      next_dat_extension_op(handle, op, word[0], word[1], word[2], word[3], word[4],
					    word[5], word[6], word[7]));
}
