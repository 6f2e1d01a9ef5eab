#include "client/commands/run/private.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/cli/report.h"
#include "client/commands/run/installation.h"
#include "client/commands/run/program.h"

#define DAEMON_PROGRAM "rdmabrokerd"
#define CONFIG_FILE "rdmabroker.conf"
#define LOG_FILE "rdmabrokerd.log"
/* A longer one leaves no room in a socket's address. */
#define TMPDIR_MAX 64
#define START_POLL_MS 2
#define START_TIMEOUT_MS 60000
#define WALK_FDS 8

/* There is nobody to share with, and the built-in counts are far above a test's needs. */
#define NO_LIMITS                                                                                  \
	"max-pinned = unlimited\nmax-queue-memory = unlimited\n"                                   \
	"max-fds = unlimited\nmax-mappings = unlimited\n"
static const char config[] =
	"[broker]\n" NO_LIMITS "reserve = 0\n\n[default]\n" NO_LIMITS "listen-ports = any\n";

/* They belong to the service that this command may be a part of. */
static const char *const service_variables[] = { "NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS" };

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	remove(path);
	return 0;
}

static void remove_folder(const char *dir)
{
	nftw(dir, remove_entry, WALK_FDS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static bool write_config(void)
{
	FILE *file = fopen(CONFIG_FILE, "we");

	return file && fputs(config, file) >= 0 && fclose(file) == 0;
}

/* The daemon prints nothing on `alive`, which hangs up when it ends. */
static void become_daemon(const char *program, const char *dir, int alive)
{
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(service_variables); i++)
		unsetenv(service_variables[i]);
	if (chdir(dir) < 0 || dup2(alive, STDOUT_FILENO) < 0 ||
	    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) < 0 ||
	    dup2(open(LOG_FILE, O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO) < 0)
		_exit(fail("cannot prepare %s: %s", dir, strerror(errno)));
	closefrom(STDERR_FILENO + 1);
	if (write_config())
		execl(program, program, "--device", "local", "--runtime-dir", dir, "--config",
		      CONFIG_FILE, NULL);
	fprintf(stderr, "%s: %s\n", program, strerror(errno));
	_exit(EXIT_FAILURE);
}

/* The keeper falls to this process when the daemon ends. */
static void kill_children(void)
{
	FILE *children = fopen("/proc/thread-self/children", "re");
	char word[16];

	while (children && fscanf(children, "%15s", word) == 1) {
		pid_t child = (pid_t)strtol(word, NULL, 10);

		/* /proc may be that of another pid namespace. */
		if (child > 0 && waitpid(child, NULL, WNOHANG) == 0)
			kill(child, SIGKILL);
	}
	if (children)
		fclose(children);
}

static void guard(const char *program, const char *dir, int lifeline, int alive)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	setsid();
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	pid_t daemon = fork();
	if (daemon == 0)
		become_daemon(program, dir, alive);
	close_all_but(lifeline);
	while (read(lifeline, &byte, 1) < 0 && errno == EINTR)
		;
	/* Nothing of it is to be kept, and a daemon that is stopped must go too. */
	if (daemon > 0 && kill(daemon, SIGKILL) == 0)
		waitpid(daemon, NULL, 0);
	kill_children();
	/* Without the kernel's list of children, this is what ends the keeper. */
	remove_folder(dir);
	while (wait(NULL) > 0)
		;
	_exit(EXIT_SUCCESS);
}

static int make_folder(char dir[PATH_MAX])
{
	const char *chosen = secure_getenv("TMPDIR");
	bool fits = chosen && *chosen == '/' && strlen(chosen) <= TMPDIR_MAX;
	const char *parent = fits && access(chosen, W_OK | X_OK) == 0 ? chosen : "/tmp";

	snprintf(dir, PATH_MAX, "%s/" PACKAGE ".XXXXXX", parent);
	if (!mkdtemp(dir))
		return fail("cannot make a folder in %s: %s; set TMPDIR to one that you can write",
			    parent, strerror(errno));
	return 0;
}

static int fail_to_start(const char *dir)
{
	char path[PATH_MAX + sizeof(LOG_FILE)];
	char line[1024];

	snprintf(path, sizeof(path), "%s/" LOG_FILE, dir);

	FILE *log = fopen(path, "re");
	while (log && fgets(line, sizeof(line), log))
		fputs(line, stderr);
	if (log)
		fclose(log);
	return fail("the private daemon did not start");
}

static int await_daemon(const char *dir, int alive)
{
	uint64_t deadline_ms = monotonic_ms() + START_TIMEOUT_MS;
	struct rbk_session *session;

	while (rbk_open(RBK_OPTS(rbk_open_opts, .dir = dir), &session) < 0) {
		bool is_absent = rbk_last_error()->code == RBK_E_NO_DAEMON;

		if (poll(&(struct pollfd){ alive, POLLIN, 0 }, 1, START_POLL_MS) > 0 ||
		    monotonic_ms() > deadline_ms)
			return fail_to_start(dir);
		if (!is_absent)
			return fail_library();
	}
	rbk_close(session);
	return 0;
}

int private_daemon_start(struct private_daemon *daemon)
{
	char program[PATH_MAX];
	int lifeline[2], alive[2];

	if (installation_find(SBINDIR, DAEMON_PROGRAM, program))
		return EXIT_FAILURE;
	if (pipe2(lifeline, O_CLOEXEC) < 0 || pipe2(alive, O_CLOEXEC) < 0)
		return fail("cannot make a pipe: %s", strerror(errno));
	if (make_folder(daemon->dir))
		return EXIT_FAILURE;
	daemon->lifeline = lifeline[1];
	daemon->guard = fork();
	if (daemon->guard < 0) {
		report("cannot start the private daemon: %s", strerror(errno));
		rmdir(daemon->dir);
		return EXIT_FAILURE;
	}
	if (daemon->guard == 0)
		guard(program, daemon->dir, lifeline[0], alive[1]);
	close(lifeline[0]);
	close(alive[1]);

	int status = await_daemon(daemon->dir, alive[0]);
	close(alive[0]);
	if (status)
		private_daemon_stop(daemon);
	return status;
}

void private_daemon_stop(struct private_daemon *daemon)
{
	close_fd(&daemon->lifeline);
	waitpid(daemon->guard, NULL, 0);
	/* In case the guard was killed. */
	remove_folder(daemon->dir);
}
