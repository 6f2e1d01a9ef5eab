/* --help, made from the tables of commands and options. */
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/query/listing.h"
#include "proto/access.h"

#define TERM_WIDTH 23
#define LINE_WIDTH 80

static void print_term(const char *term, const char *meaning)
{
	printf("  %-*s%s\n", TERM_WIDTH, term, meaning);
}

static void print_access_flags(void)
{
	puts("\nFLAGS is none, or a list of these with commas between:");
	for (const struct access_flag *flag = access_flags; flag->bit; flag++)
		print_term(flag->name, flag->meaning);
}

static void print_options(const struct command *command)
{
	bool takes_flags = false;

	puts("\nOptions:");
	for (unsigned int id = 0; id < OPTION_COUNT; id++) {
		const struct option_spec *spec = &option_specs[id];

		if (!command_takes(command, id))
			continue;
		print_term(option_synopsis(spec).text, spec->help);
		takes_flags |= spec->type == VALUE_ACCESS;
	}
	if (takes_flags)
		print_access_flags();
}

static void print_columns(const struct column *columns)
{
	size_t width = LINE_WIDTH;

	fputs("\nColumns:", stdout);
	for (const struct column *column = columns; column->name; column++) {
		if (width + 1 + strlen(column->name) > LINE_WIDTH) {
			fputs("\n ", stdout);
			width = 1;
		}
		printf(" %s", column->name);
		width += 1 + strlen(column->name);
	}
	putchar('\n');
}

static void print_overview(void)
{
	puts("Usage: " PROGRAM " [OPTION]... COMMAND [ARGUMENT]...\n\n"
	     "Manage and inspect the regions and queue pairs of rdmabrokerd.\n\nCommands:");
	for (const struct command *command = commands; command->name; command++)
		print_term(command->name, command->summary);
	print_options(NULL);
	puts("\nRun \"" PROGRAM " COMMAND --help\" for a command's arguments.\n"
	     "An error ends with its [code], which \"" PROGRAM " explain CODE\" describes.\n"
	     "The exit status is 0 for success, 1 for a failure and 2 for wrong usage.");
}

int run_help(const struct invocation *call)
{
	const struct command *command = call->command;

	if (!command) {
		print_overview();
		return 0;
	}
	printf("Usage: " PROGRAM " %s\n\n%s.\n%s", command_synopsis(command).text, command->summary,
	       command->details);
	print_options(command);
	if (command->listing)
		print_columns(command->listing->columns);
	return 0;
}
