/* Collects what is wrong with a file. */
#pragma once

#include "daemon/config/config.h"

#define CONFIG_ERRORS_MAX 1000

struct config_errors {
	const struct config_source *source;
	size_t count; /* it can be above CONFIG_ERRORS_MAX */
	size_t kept;
	struct {
		unsigned int line;
		char *text;
	} list[CONFIG_ERRORS_MAX];
};

/* Line 0 stands for the whole file. Always false, for the caller to return. */
bool config_error(struct config_errors *errors, unsigned int line, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Hands them to the source in the order of their lines, and frees them. */
void config_errors_report(struct config_errors *errors);

/* What to say about an unknown word. It begins with the text for when no known word is close. */
struct advice {
	char text[96];
	bool has_word;
	size_t distance;
};

/* Makes it "did you mean KNOWN?" if that is the closest word so far. */
void advice_consider(struct advice *advice, const char *typed, const char *known);
