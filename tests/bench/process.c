#include "tests/bench/process.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct child child_fork(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		fail("cannot make a socket pair: %m");

	pid_t pid = fork();
	if (pid < 0)
		fail("cannot start a process: %m");
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(ends[pid != 0]);
	return (struct child){ pid, ends[pid == 0] };
}

struct child child_run(const char *const *argv)
{
	struct child child = child_fork();

	if (child.pid != 0)
		return child;
	dup2(child.socket, STDIN_FILENO);
	dup2(child.socket, STDOUT_FILENO);
	execvp(argv[0], (char *const *)argv);
	warn("cannot run %s", argv[0]);
	_exit(EXIT_FAILURE);
}

bool child_wait(struct child child)
{
	int status;
	bool succeeded = waitpid(child.pid, &status, 0) == child.pid && status == 0;

	close(child.socket);
	return succeeded;
}

void child_kill(struct child child)
{
	kill(child.pid, SIGKILL);
	child_wait(child);
}

void child_send(struct child child, double number)
{
	if (send(child.socket, &number, sizeof(number), MSG_NOSIGNAL) != sizeof(number))
		fail("another process of the row has ended");
}

double child_receive(struct child child, const char *who)
{
	double number;

	if (recv(child.socket, &number, sizeof(number), MSG_WAITALL) != sizeof(number))
		fail("%s gave no answer", who);
	return number;
}

/* smaps_rollup walks the page tables, whereas the counters behind VmRSS and RssAnon may lag. */
double process_memory_kib(pid_t pid, const char *field)
{
	char path[64], line[256];
	double kib = 0;

	snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", (int)pid);

	FILE *file = fopen(path, "re");
	if (!file)
		fail("cannot read %s: %m", path);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, field, strlen(field)) == 0)
			kib = strtod(line + strlen(field), NULL);
	fclose(file);
	if (kib == 0)
		fail("%s gives no figure for \"%s\"", path, field);
	return kib;
}
