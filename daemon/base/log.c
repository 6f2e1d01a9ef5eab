#include "daemon/base/log.h"

#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "proto/text.h"

#define LOG_LINE_MAX 1280

static bool to_journal;

void log_start(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[48];

	/* The variable is inherited, so it counts only if stderr is still that stream. */
	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return;
	snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	to_journal = strcmp(stream, own) == 0;
}

static void print(int priority, const char *line)
{
	fprintf(stderr, "rdmabrokerd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", line);
}

void log_message(int priority, const char *format, ...)
{
	char text[LOG_LINE_MAX];
	char line[LOG_LINE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_escape(line, sizeof(line), text);
	if (!to_journal || sd_journal_print(priority, "%s", line) < 0)
		print(priority, line);
}

void log_client(int priority, const struct log_subject *subject, const char *text)
{
	char suppressed[64] = "";
	char whole[LOG_LINE_MAX];
	char line[LOG_LINE_MAX];

	if (subject->suppressed)
		snprintf(suppressed, sizeof(suppressed), " (%u earlier entries were suppressed)",
			 subject->suppressed);
	snprintf(whole, sizeof(whole), "pid %d (uid %u%s%s): %s%s%s%s%s", subject->pid,
		 subject->uid, *subject->domain ? ", domain " : "", subject->domain, text,
		 *subject->code ? " [" : "", subject->code, *subject->code ? "]" : "", suppressed);
	text_escape(line, sizeof(line), whole);
	if (!to_journal ||
	    sd_journal_send("MESSAGE=%s", line, "PRIORITY=%d", priority, "RDMABROKER_UID=%u",
			    subject->uid, "RDMABROKER_PID=%d", subject->pid, "RDMABROKER_UNIT=%s",
			    subject->unit, "RDMABROKER_DOMAIN=%s", subject->domain,
			    "RDMABROKER_CODE=%s", subject->code, "ERRNO=%d", subject->errnum,
			    NULL) < 0)
		print(priority, line);
}

bool rate_limit_allows(struct rate_limit *limit, unsigned int burst)
{
	uint64_t now = monotonic_ms();

	if (!limit->count || now - limit->period_start_ms >= RATE_LIMIT_PERIOD_MS) {
		limit->period_start_ms = now;
		limit->count = 0;
	}
	if (limit->count >= burst) {
		limit->suppressed++;
		return false;
	}
	limit->count++;
	return true;
}
