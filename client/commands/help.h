/* The text of --help, made from the tables of commands and options. */
#pragma once

#include "client/cli/command.h"

struct synopsis {
	char text[256];
};

/* "create NAME --size SIZE [--access FLAGS]". Use the result in the same statement. */
struct synopsis command_synopsis(const struct command *command);

/* `command` is NULL for the tool as a whole. */
void help_print(const struct command *command);
