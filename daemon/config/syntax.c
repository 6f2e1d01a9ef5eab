#include "daemon/config/syntax.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

/* inih's limits on lines and headings, and what it makes of indentation and empty sections, depend
 * on how it was built. So it gets only the start of each key's line, trimmed and with no comment.
 */
struct reader {
	char *rest;
	unsigned int line;
	char *pending; /* the line that inih has got and not yet accepted */
	const struct syntax_handlers *handlers;
	struct mistakes *mistakes;
};

char *syntax_trim(char *text)
{
	text += strspn(text, " ");
	for (size_t length = strlen(text); length && text[length - 1] == ' ';)
		text[--length] = '\0';
	return text;
}

char *syntax_unquote(char *text)
{
	text = syntax_trim(text);

	char *close = *text && strchr(QUOTES, *text) ? strchr(text + 1, *text) : NULL;
	if (!close || close[1])
		return text;
	*close = '\0';
	return syntax_trim(text + 1);
}

/* "Max_QPs" and "max qps" become "max-qps". */
static char *fold(char *word)
{
	char *to = word;

	for (const char *from = word; *from; from++)
		if (!strchr("_- ", *from))
			*to++ = (char)tolower((unsigned char)*from);
		else if (to == word || to[-1] != '-')
			*to++ = '-';
	*to = '\0';
	return word;
}

char *syntax_find(char *text, const char *marks)
{
	char *at = text;

	for (; *at && !strchr(marks, *at); at++) {
		/* Within a word it is an apostrophe. */
		bool opens = strchr(QUOTES, *at) && (at == text || !isalnum((unsigned char)at[-1]));
		char *close = opens ? strchr(at + 1, *at) : NULL;

		if (close)
			at = close;
	}
	return at;
}

/* A mark that touches a value is left for the key to judge, unless nothing follows it. */
static char *drop_comment(char *line)
{
	for (char *at = line; *(at = syntax_find(at, "#;")); at++)
		if (at == line || !at[1] || strchr(" ]" QUOTES, at[-1])) {
			*at = '\0';
			break;
		}
	return syntax_trim(line);
}

static void read_heading(struct reader *reader, char *line)
{
	char *close = syntax_find(line + 1, "]");

	if (!*close)
		mistake(reader->mistakes, reader->line, "the heading is not closed; end it with ]");
	else if (close[1])
		mistake(reader->mistakes, reader->line,
			"\"%.80s\" follows the heading; put it on a line of its own, or after #",
			syntax_trim(close + 1));
	*close = '\0';
	reader->handlers->heading(reader->handlers->argument, reader->line, syntax_trim(line + 1));
}

/* Closes up the space before the sign, so that the sign is within what inih gets. */
static void tighten(char *line)
{
	char *sign = line + strcspn(line, "=:");
	char *end = sign;

	while (end > line && end[-1] == ' ')
		end--;
	memmove(end, sign, strlen(sign) + 1);
}

static char *next_line(char *buffer, int size, void *argument)
{
	struct reader *reader = argument;

	if (reader->pending)
		mistake(reader->mistakes, reader->line,
			"\"%.80s\" is neither a heading nor a setting; write KEY = VALUE on one "
			"line, or begin a comment with #",
			reader->pending);
	reader->pending = NULL;
	while (reader->rest) {
		char *line = drop_comment(syntax_trim(strsep(&reader->rest, "\n")));

		reader->line++;
		if (*line == '[') {
			read_heading(reader, line);
		} else if (*line) {
			tighten(line);
			reader->pending = line;
			/* Short of the end, lest inih take the next line for the rest of this. */
			snprintf(buffer, (size_t)size, "%.*s\n", size - 3, line);
			return buffer;
		}
	}
	return NULL;
}

static int on_entry(void *argument, const char *section, const char *name, const char *cut_value)
{
	struct reader *reader = argument;
	char key[INI_MAX_LINE];

	if (!name || !*name || !cut_value || !reader->pending)
		return 1;

	char *sign = strpbrk(reader->pending, "=:");
	if (!sign)
		return 1;
	reader->pending = NULL;
	copy_string(key, sizeof(key), name);
	reader->handlers->entry(reader->handlers->argument, reader->line, fold(syntax_unquote(key)),
				syntax_trim(sign + 1));
	return 1;
}

void syntax_parse(char *text, const struct syntax_handlers *handlers, struct mistakes *mistakes)
{
	struct reader reader = { .handlers = handlers, .mistakes = mistakes };

	reader.rest = text;
	/* An inih that stops at a bad line is started again on the next. */
	while (reader.rest || reader.pending)
		if (ini_parse_stream(next_line, &reader, on_entry, &reader) < 0) {
			mistake(mistakes, 0, "out of memory");
			return;
		}
}
