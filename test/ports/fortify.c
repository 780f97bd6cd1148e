/* Debian's static CUnit and json-c call glibc's checking functions. These link them with musl. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* NOLINTBEGIN: the names and parameters are glibc's */

#define PASS_ON(call)                                                                              \
	va_list args;                                                                              \
	va_start(args, format);                                                                    \
	const int length = call;                                                                   \
	va_end(args);                                                                              \
	return length

int __fprintf_chk(FILE *file, int flag, const char *format, ...)
{
	PASS_ON(vfprintf(file, format, args));
}

int __printf_chk(int flag, const char *format, ...)
{
	PASS_ON(vprintf(format, args));
}

int __snprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, ...)
{
	PASS_ON(vsnprintf(text, size, format, args));
}

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format,
		    va_list args)
{
	return vsnprintf(text, size, format, args);
}

int __vasprintf_chk(char **text, int flag, const char *format, va_list args)
{
	return vasprintf(text, format, args);
}

int __vfprintf_chk(FILE *file, int flag, const char *format, va_list args)
{
	return vfprintf(file, format, args);
}

void __vsyslog_chk(int priority, int flag, const char *format, va_list args)
{
	vsyslog(priority, format, args);
}

char *__strcat_chk(char *to, const char *from, size_t room)
{
	return strcat(to, from);
}

void __longjmp_chk(jmp_buf place, int value)
{
	longjmp(place, value);
}

/* NOLINTEND */
