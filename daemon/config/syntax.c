#include "daemon/config/syntax.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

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
char *syntax_drop_comment(char *line)
{
	line = syntax_trim(line);
	for (char *at = line; *(at = syntax_find(at, "#;")); at++)
		if (at == line || !at[1] || strchr(" ]" QUOTES, at[-1])) {
			*at = '\0';
			break;
		}
	return syntax_trim(line);
}
