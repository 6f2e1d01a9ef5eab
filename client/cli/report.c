#include "client/cli/report.h"

#include <stdarg.h>
#include <string.h>

#include "client/cli/progress.h"
#include "proto/text.h"

void report(const char *format, ...)
{
	char text[2048];
	char escaped[2 * sizeof(text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	progress_end();
	fprintf(stderr, PROGRAM ": %s\n", text_escape(escaped, sizeof(escaped), text));
}

int fail_stdout(int errnum)
{
	/* A reader such as head(1) left on purpose, and its user needs no message. */
	if (errnum == EPIPE)
		return EXIT_FAILURE;
	return fail("cannot write to standard output: %s", strerror(errnum));
}

int flush_stdout(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	return fail_stdout(errno ? errno : EIO);
}
