#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>

#include "client/arguments.h"
#include "client/help.h"
#include "client/report.h"

/*
 * A closed standard stream would give its number to a socket or a region, which would then get our
 * output. Each is held open in the wrong direction, so that using it still fails.
 */
static int hold_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
			return fail("cannot open /dev/null: %s", strerror(errno));
	return 0;
}

static int run(const struct invocation *call)
{
	if (call->option[OPTION_HELP])
		help_print(call->command);
	else if (call->option[OPTION_VERSION])
		puts(PROGRAM " " PACKAGE_VERSION);
	else
		return call->command->run(call);
	return 0;
}

int main(int argc, char **argv)
{
	struct invocation call = { 0 };

	/* Tables need the widths of characters. */
	setlocale(LC_CTYPE, "");
	/* Let failed writes return, so that they are cleaned up and end in status 1. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int status = hold_standard_fds();
	if (!status)
		status = arguments_parse(argc, argv, &call);
	if (!status)
		status = run(&call);
	return status ? status : flush_stdout();
}
