#include "daemon/config/mistakes.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#define GUESS_LENGTH_MAX 64

bool mistake(struct mistakes *mistakes, unsigned int line, const char *format, ...)
{
	const char *path = mistakes->source->path;
	size_t place = mistakes->kept;
	char what[640];
	va_list arguments;
	char *text;

	if (++mistakes->count > MISTAKES_MAX)
		return false;
	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	if ((line ? asprintf(&text, "%s:%u: %s", path, line, what)
		  : asprintf(&text, "%s: %s", path, what)) < 0) {
		mistakes->source->report(mistakes->source->argument, what);
		return false;
	}
	for (; place && mistakes->list[place - 1].line > line; place--)
		mistakes->list[place] = mistakes->list[place - 1];
	mistakes->list[place].line = line;
	mistakes->list[place].text = text;
	mistakes->kept++;
	return false;
}

void mistakes_report(struct mistakes *mistakes)
{
	const struct config_source *source = mistakes->source;
	char rest[512];

	for (size_t i = 0; i < mistakes->kept; i++) {
		source->report(source->argument, mistakes->list[i].text);
		free(mistakes->list[i].text);
	}
	mistakes->kept = 0;
	if (mistakes->count <= MISTAKES_MAX)
		return;
	snprintf(rest, sizeof(rest), "%s: %zu more mistakes are not shown; is this the right file?",
		 source->path, mistakes->count - MISTAKES_MAX);
	source->report(source->argument, rest);
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped. Case does not count. */
static size_t edit_distance(const char *a, size_t rows, const char *b, size_t columns)
{
	size_t cost[GUESS_LENGTH_MAX + 1][GUESS_LENGTH_MAX + 1];

	for (size_t j = 0; j <= columns; j++)
		cost[0][j] = j;
	for (size_t i = 1; i <= rows; i++) {
		cost[i][0] = i;
		for (size_t j = 1; j <= columns; j++) {
			size_t best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);

			best = MIN(best, cost[i - 1][j] + 1);
			best = MIN(best, cost[i][j - 1] + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void guess_offer(struct guess *guess, const char *known)
{
	size_t typed_length = strlen(guess->typed);
	size_t known_length = strlen(known);
	size_t shorter = MIN(typed_length, known_length);

	if (typed_length > GUESS_LENGTH_MAX || known_length > GUESS_LENGTH_MAX)
		return;

	size_t distance = edit_distance(guess->typed, typed_length, known, known_length);
	bool is_part = shorter >= 3 &&
		       (strcasestr(known, guess->typed) || strcasestr(guess->typed, known));
	if ((distance > (shorter + 2) / 3 && !is_part) ||
	    (*guess->advice && distance >= guess->distance))
		return;
	guess->distance = distance;
	snprintf(guess->advice, sizeof(guess->advice), "did you mean %s?", known);
}

const char *guess_advice(const struct guess *guess, const char *otherwise)
{
	return *guess->advice ? guess->advice : otherwise;
}
