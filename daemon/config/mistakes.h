/* Collects what is wrong with a file, and finds what was probably meant. */
#pragma once

#include "daemon/config/config.h"

#define MISTAKES_MAX 1000

struct mistakes {
	const struct config_source *source;
	size_t count; /* it can be above MISTAKES_MAX */
	size_t kept;
	struct {
		unsigned int line;
		char *text;
	} list[MISTAKES_MAX];
};

/* Line 0 stands for the whole file. Always false, for the caller to return. */
bool mistake(struct mistakes *mistakes, unsigned int line, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Hands them to the source in the order of their lines, and frees them. */
void mistakes_report(struct mistakes *mistakes);

/* Begins as { .typed = word }, and is then offered each known word. */
struct guess {
	const char *typed;
	size_t distance;
	char advice[RBK_NAME_MAX + 32];
};

void guess_offer(struct guess *guess, const char *known);
/* "did you mean X?", or `otherwise` if no word came close. */
const char *guess_advice(const struct guess *guess, const char *otherwise);
