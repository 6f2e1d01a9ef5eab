/* Collects what is wrong with the configuration. Lines are counted through all of its files, as if
 * they were one, and only a message turns that into a file and a line. */
#pragma once

#include "daemon/config/config.h"

#define CONFIG_ERRORS_MAX 1000

struct config_file {
	char *path;
	unsigned int first_line;
};

struct config_errors {
	const struct config_source *source;
	struct config_file *files; /* in the order of reading */
	size_t file_count;
	const char *reading; /* the path that line 0 stands for, or NULL for the source's */
	size_t count;	     /* it can be above CONFIG_ERRORS_MAX */
	size_t kept;
	struct {
		unsigned int line;
		char *text;
	} list[CONFIG_ERRORS_MAX];
};

/* Line 0 stands for the whole file. If the source has no path, the message names no place.
 * Always false, for the caller to return. */
bool config_error(struct config_errors *errors, unsigned int line, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Hands them to the source in the order of their lines, and frees them. */
void config_errors_report(struct config_errors *errors);
/* Frees the list of files. */
void config_errors_release(struct config_errors *errors);

/* The file that has this line. */
struct config_file config_file_of(const struct config_errors *errors, unsigned int line);

struct line_text {
	char text[320];
};

/* "line 3", or "line 3 of FILE" if the error at `from` that cites it is in another file. */
struct line_text config_cite(const struct config_errors *errors, unsigned int line,
			     unsigned int from);

/* What to say about an unknown word. It begins with the text for when no known word is close. */
struct advice {
	char text[96];
	bool has_word;
	size_t distance;
};

/* Makes it "did you mean KNOWN?" if that is the closest word so far. */
void advice_consider(struct advice *advice, const char *typed, const char *known);
