#include <locale.h>
#include <signal.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "proto/standard-fds.h"

static int run(const struct invocation *call)
{
	if (call->option[OPTION_HELP])
		return run_help(call);
	if (!call->option[OPTION_VERSION])
		return call->command->run(call);
	puts(PROGRAM " " PACKAGE_VERSION);
	return 0;
}

int main(int argc, char **argv)
{
	struct invocation call = { 0 };
	struct error error;

	/* Tables need the widths of characters. */
	setlocale(LC_CTYPE, "");
	/* Let failed writes return, so that they are cleaned up and end in status 1. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	/* Not /dev/null: a closed stream, named as /dev/stdin, would read as an empty file. */
	if (standard_fds_hold_with("/", &error) < 0)
		return fail_error(&error);

	int status = arguments_parse(argc, argv, commands, &call);
	if (!status)
		status = run(&call);
	return status ? status : flush_stdout();
}
