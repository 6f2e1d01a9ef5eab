/* Running a stock program as a server and as its client, and reading the client's figure. */
#pragma once

#include "tests/bench/bench.h"

#define COMMAND_WORDS_MAX 32

/* It starts as zeros. */
struct command {
	char *words[COMMAND_WORDS_MAX];
	size_t count;
};

void command_add(struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);
/* For a command from allocate(). It can be a side's `close`. */
void command_free(void *state);

/*
 * Both commands get "-p PORT", and the client the loopback address too. Gives a number from the
 * last line that the client prints, whose fields are separated by commas and counted from 0.
 */
double run_pair(const struct command *server, const struct command *client, unsigned field);
