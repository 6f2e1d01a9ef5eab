#include "daemon/config/errors.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

struct config_file config_file_of(const struct config_errors *errors, unsigned int line)
{
	size_t low = 0;

	if (!line || !errors->file_count)
		return (struct config_file){ (char *)(errors->reading ?: errors->source->path), 1 };
	for (size_t high = errors->file_count; high - low > 1;) {
		size_t middle = low + (high - low) / 2;

		if (errors->files[middle].first_line <= line)
			low = middle;
		else
			high = middle;
	}
	return errors->files[low];
}

struct line_text config_cite(const struct config_errors *errors, unsigned int line,
			     unsigned int from)
{
	struct config_file file = config_file_of(errors, line);
	bool is_same = file.path == config_file_of(errors, from).path;
	struct line_text cited;

	snprintf(cited.text, sizeof(cited.text), "line %u%s%s", line - file.first_line + 1,
		 is_same ? "" : " of ", is_same ? "" : file.path);
	return cited;
}

bool config_error(struct config_errors *errors, unsigned int line, const char *format, ...)
{
	struct config_file file = config_file_of(errors, line);
	size_t place = errors->kept;
	char what[640];
	va_list arguments;
	char *text;
	int length;

	if (++errors->count > CONFIG_ERRORS_MAX)
		return false;
	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	if (!file.path)
		length = asprintf(&text, "%s", what);
	else if (line)
		length = asprintf(&text, "%s:%u: %s", file.path, line - file.first_line + 1, what);
	else
		length = asprintf(&text, "%s: %s", file.path, what);
	if (length < 0) {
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

void config_errors_release(struct config_errors *errors)
{
	for (size_t i = 0; i < errors->file_count; i++)
		free(errors->files[i].path);
	free(errors->files);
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
