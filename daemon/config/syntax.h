/* Spaces, quotes and comments. These work in place, and return the result. */
#pragma once

#define QUOTES "\"'"

char *syntax_trim(char *text);
/* Trims, and drops one pair of quotes around the whole. */
char *syntax_unquote(char *text);
/* The first of `marks` outside quotes, or the end of the text. */
char *syntax_find(char *text, const char *marks);
/* Trims too. */
char *syntax_drop_comment(char *line);
