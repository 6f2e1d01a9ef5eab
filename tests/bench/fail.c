#include <err.h>
#include <stdarg.h>

#include "tests/bench/bench.h"

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vwarnx(format, arguments);
	va_end(arguments);
	exit(EXIT_FAILURE);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		fail("no memory for %zu bytes", size);
	return memory;
}
