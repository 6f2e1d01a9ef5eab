#include "daemon/config/errors.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

bool config_error(struct config_errors *errors, unsigned int line, const char *format, ...)
{
	const char *path = errors->source->path;
	size_t place = errors->kept;
	char what[640];
	va_list arguments;
	char *text;

	if (++errors->count > CONFIG_ERRORS_MAX)
		return false;
	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	if ((line ? asprintf(&text, "%s:%u: %s", path, line, what)
		  : asprintf(&text, "%s: %s", path, what)) < 0) {
		errors->source->report(errors->source->argument, what);
		return false;
	}
	for (; place && errors->list[place - 1].line > line; place--)
		errors->list[place] = errors->list[place - 1];
	errors->list[place].line = line;
	errors->list[place].text = text;
	errors->kept++;
	return false;
}

void config_errors_report(struct config_errors *errors)
{
	const struct config_source *source = errors->source;
	char rest[512];

	for (size_t i = 0; i < errors->kept; i++) {
		source->report(source->argument, errors->list[i].text);
		free(errors->list[i].text);
	}
	errors->kept = 0;
	if (errors->count <= CONFIG_ERRORS_MAX)
		return;
	snprintf(rest, sizeof(rest), "%s: %zu more errors are not shown; is this the right file?",
		 source->path, errors->count - CONFIG_ERRORS_MAX);
	source->report(source->argument, rest);
}

/* How many letters must be added, dropped or changed. Case does not count. */
static size_t edit_distance(const char *typed, const char *known)
{
	size_t length = strlen(known);
	size_t cost[length + 1];

	for (size_t j = 0; j <= length; j++)
		cost[j] = j;
	for (; *typed; typed++) {
		size_t diagonal = cost[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t changed =
				diagonal + (tolower((unsigned char)*typed) != known[j - 1]);

			diagonal = cost[j];
			cost[j] = MIN(changed, MIN(cost[j], cost[j - 1]) + 1);
		}
	}
	return cost[length];
}

void advice_consider(struct advice *advice, const char *typed, const char *known)
{
	size_t shorter = MIN(strlen(typed), strlen(known));
	size_t distance = edit_distance(typed, known);
	bool is_part = shorter >= 3 && (strcasestr(known, typed) || strcasestr(typed, known));

	if ((distance > (shorter + 2) / 3 && !is_part) ||
	    (advice->has_word && distance >= advice->distance))
		return;
	*advice = (struct advice){ .has_word = true, .distance = distance };
	snprintf(advice->text, sizeof(advice->text), "did you mean %s?", known);
}
