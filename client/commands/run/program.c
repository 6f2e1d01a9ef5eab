#include "client/commands/run/program.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/cli/report.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

int program_exec(char **argv)
{
	execvp(argv[0], argv);

	int errnum = errno;
	report("cannot run %s: %s", argv[0], strerror(errnum));
	return errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void close_all_but(int kept_fd)
{
	for (int fd = 0; fd < kept_fd; fd++)
		close(fd);
	closefrom(kept_fd + 1);
}

/* Lets a blocked signal have its effect on this process. */
static void take_signal(int number)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
}

/* A terminal signals the whole process group, but tells only a session's leader of a hangup. */
static bool program_has_it_too(const siginfo_t *info)
{
	if ((info->si_signo == SIGHUP || info->si_signo == SIGCONT) && getsid(0) == getpid())
		return false;
	/* An alarm that was set before this process started is the program's. */
	return info->si_code > 0 && info->si_signo != SIGALRM;
}

static int pass_signals_on(pid_t program, const sigset_t *all)
{
	siginfo_t info;
	int status;

	while (waitpid(program, &status, WNOHANG) != program) {
		int number = sigwaitinfo(all, &info);

		if (number < 0)
			continue;
		if (!program_has_it_too(&info) && info.si_pid != program)
			kill(program, number);
		/* The shell watches this process, to see that the job has stopped. */
		if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
			take_signal(number);
	}
	return status;
}

int program_supervise(char **argv, int kept_fd)
{
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid();
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);

	pid_t program = fork();
	if (program < 0)
		return W_EXITCODE(fail("cannot start %s: %s", argv[0], strerror(errno)), 0);
	if (program == 0) {
		/* SIGKILL is the one signal that cannot be passed on otherwise. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			_exit(EXIT_FAILURE);
		signal(SIGCHLD, on_child);
		sigprocmask(SIG_SETMASK, &before, NULL);
		_exit(program_exec(argv));
	}
	/* A pipe must end when the program closes it. */
	close_all_but(kept_fd);
	return pass_signals_on(program, &all);
}

int program_end_alike(int wait_status)
{
	if (WIFEXITED(wait_status))
		return WEXITSTATUS(wait_status);
	/* A core of this process would replace the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(wait_status), SIG_DFL);
	take_signal(WTERMSIG(wait_status));
	/* A container's first process is immune to its own signals. */
	return EXIT_SIGNALLED + WTERMSIG(wait_status);
}
