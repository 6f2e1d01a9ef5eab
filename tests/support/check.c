#include "tests/support/check.h"

#include <poll.h>
#include <string.h>

#include "proto/error.h"
#include "tests/support/error-page.h"

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: ", basename(file), line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	abort();
}

void check_ok(const char *file, int line, const char *call, int result)
{
	const struct rbk_error *error = rbk_last_error();

	if (result)
		fail_at(file, line, "%s gave %d\n%s: %s: %s", call, result, error->operation,
			error->name, error->message);
}

void check_refused(const char *file, int line, const char *call, int result, int errnum,
		   enum rbk_code code, const char *const *words)
{
	int actual_errno = errno;
	const struct rbk_error *error = rbk_last_error();

	if (!result)
		fail_at(file, line, "%s was not refused", call);
	if (result != -errnum || error->code != code || error->errnum != errnum)
		fail_at(file, line, "%s gave %d (%s), not %d (%s)\n%s", call, result, error->name,
			-errnum, error_kind(code)->name, error->message);
	if (actual_errno != errnum)
		fail_at(file, line, "%s left errno at %d, not %d", call, actual_errno, errnum);
	if (!*error->message || strncmp(error->operation, "rbk_", 4) != 0)
		fail_at(file, line, "%s left no message, or names no operation", call);
	if (!error_page_lists(error->operation, error->name))
		fail_at(file, line, "docs/errors.md does not list `%s` for %s", error->name,
			error->operation);
	check_contains(file, line, error->message, words);
}

long check_sys(const char *file, int line, const char *call, long result)
{
	if (result < 0)
		fail_at(file, line, "%s: %s", call, strerror(errno));
	return result;
}

void check_contains(const char *file, int line, const char *text, const char *const *words)
{
	for (; *words; words++)
		if (!strstr(text, *words))
			fail_at(file, line, "\"%s\" is missing from:\n%s", *words, text);
}

void check_lacks(const char *file, int line, const char *text, const char *word)
{
	if (strstr(text, word))
		fail_at(file, line, "\"%s\" should not be in:\n%s", word, text);
}

bool keep_waiting(uint64_t since_ms)
{
	uint64_t waited = monotonic_ms() - since_ms;

	/* Longer pauses as time passes, so that the waiter leaves the processor to the awaited. */
	poll(NULL, 0, (int)MIN(1 + waited / 8, 50));
	return waited < WAIT_LIMIT_MS;
}

bool is_readable(int fd, int timeout_ms)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return assert_sys(TEMP_FAILURE_RETRY(poll(&watch, 1, timeout_ms))) > 0;
}
