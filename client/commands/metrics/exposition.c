#include "client/commands/metrics/exposition.h"

#include <inttypes.h>
#include <string.h>

#include "proto/text.h"
#include "rdmabroker.h"

#define PREFIX "rdmabroker_"

void metric_declare(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void write_value(FILE *out, const char *value)
{
	char printable[4 * RBK_NAME_MAX + 1];

	for (value = text_escape(printable, sizeof(printable), value); *value; value++) {
		if (*value == '\\' || *value == '"')
			putc('\\', out);
		putc(*value, out);
	}
}

void metric_sample(FILE *out, const char *name, const char *const *labels, uint64_t number)
{
	char separator = '{';

	fprintf(out, PREFIX "%s", name);
	for (; labels && *labels; labels += 2) {
		if (!labels[1])
			continue;
		fprintf(out, "%c%s=\"", separator, labels[0]);
		write_value(out, labels[1]);
		putc('"', out);
		separator = ',';
	}
	if (separator == ',')
		putc('}', out);
	if (number == UINT64_MAX)
		fputs(" +Inf\n", out);
	else
		fprintf(out, " %" PRIu64 "\n", number);
}

void metric_single(FILE *out, const char *name, const char *type, const char *help, uint64_t number)
{
	metric_declare(out, name, type, help);
	metric_sample(out, name, NULL, number);
}
