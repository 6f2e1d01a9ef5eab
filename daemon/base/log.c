#include "daemon/base/log.h"

#include <stdarg.h>

#include "proto/text.h"

#define LOG_LINE_MAX 1024

void log_message(int priority, const char *format, ...)
{
	char text[LOG_LINE_MAX];
	char line[LOG_LINE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_escape(line, sizeof(line), text);
	fprintf(stderr, "rdmabrokerd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", line);
}
