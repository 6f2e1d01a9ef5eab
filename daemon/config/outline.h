/* The sections of a file, with those that it gives twice joined. */
#pragma once

#include "daemon/config/section.h"

#define NAMED_SECTIONS_MAX 4096

struct outline {
	struct section broker;
	struct section defaults;
	struct section *named[NAMED_SECTIONS_MAX]; /* users and domains, in the file's order */
	size_t named_count;
	struct section *current;
	struct section discarded; /* under a bad heading, keys are still checked */
	struct mistakes *mistakes;
};

/* NULL if memory ran out. It changes the text. */
struct outline *outline_read(char *text, struct mistakes *mistakes);
/* NULL is allowed. */
void outline_free(struct outline *outline);
