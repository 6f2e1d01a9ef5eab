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

static void do_nothing(int number)
{
	(void)number;
}

/* Unlike SIG_IGN, a handler is not passed on to the program that `run` starts. */
static void ignore_signal(int number)
{
	if (signal(number, do_nothing) == SIG_IGN)
		signal(number, SIG_IGN);
}

int main(int argc, char **argv)
{
	struct invocation call = { 0 };
	struct error error;

	/* Tables need the widths of characters. */
	setlocale(LC_CTYPE, "");
	/* Let failed writes return, so that they are cleaned up and end in status 1. */
	ignore_signal(SIGPIPE);
	ignore_signal(SIGXFSZ);

	/* Not /dev/null: a closed stream, named as /dev/stdin, would read as an empty file. */
	if (standard_fds_hold_with("/", &error) < 0)
		return fail_error(&error);

	int status = arguments_parse(argc, argv, commands, &call);
	if (!status)
		status = run(&call);
	return status ? status : flush_stdout();
}
