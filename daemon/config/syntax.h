/* Splits the text into headings and keys, and knows nothing of their meaning. */
#pragma once

#include "daemon/config/mistakes.h"

#define QUOTES "\"'"

/* The handlers may change the text that they get. */
struct syntax_handlers {
	/* What stands between the brackets. */
	void (*heading)(void *argument, unsigned int line, char *heading);
	/* The key is folded. The value keeps its quotes. */
	void (*entry)(void *argument, unsigned int line, const char *key, char *value);
	void *argument;
};

void syntax_parse(char *text, const struct syntax_handlers *handlers, struct mistakes *mistakes);

/* These work in place, and return the result. */
char *syntax_trim(char *text);
/* Trims, and drops one pair of quotes around the whole. */
char *syntax_unquote(char *text);
/* The first of `marks` outside quotes, or the end of the text. */
char *syntax_find(char *text, const char *marks);
