/* Reading the command line. Each of these returns 0, or reports and returns EXIT_USAGE. */
#pragma once

#include "client/cli/command.h"

/* With --help or --version, the command may be NULL and its arguments are not checked. */
int arguments_parse(int argc, char **argv, struct invocation *call);

/* These leave the output alone if the option is absent. */
int option_size(const struct invocation *call, enum option_id id, uint64_t *size);
int option_access(const struct invocation *call, enum option_id id, uint32_t *access);
int option_index(const struct invocation *call, enum option_id id, int *index);
/* The option is in seconds, and may have a fraction. */
int option_milliseconds(const struct invocation *call, enum option_id id, uint64_t *milliseconds);
