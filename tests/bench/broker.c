#include "tests/bench/broker.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define START_LIMIT_MS 30000
#define RETRY_US 10000
#define LOG_NAME "log"
#define MANY_FILES (1 << 20)

/* The largest rows need more than one user gets by default. */
static const char policy[] = "[default]\n"
			     "max-pinned = unlimited\n"
			     "max-queue-memory = unlimited\n"
			     "max-qps = unlimited\n"
			     "max-listeners = unlimited\n"
			     "max-fds = unlimited\n"
			     "max-mappings = unlimited\n";

static struct broker *running;
static pid_t owner;

void must(int result)
{
	if (result < 0)
		fail("%s: %s", rbk_last_error()->operation, rbk_last_error()->message);
}

static int open_log(const struct broker *broker)
{
	CLEANUP(close_fd) int dir = open(broker->dir, O_DIRECTORY | O_CLOEXEC);

	return openat(dir, LOG_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static void show_log(const struct broker *broker)
{
	CLEANUP(close_fd) int log = open_log(broker);
	char text[4096];

	for (ssize_t length; (length = read(log, text, sizeof(text))) > 0;)
		fwrite(text, 1, (size_t)length, stderr);
}

static char *write_policy(const struct broker *broker)
{
	char *path;
	FILE *file = asprintf(&path, "%s/conf", broker->dir) < 0 ? NULL : fopen(path, "we");

	if (!file || fputs(policy, file) < 0 || fclose(file) != 0)
		fail("cannot write the daemon's configuration: %m");
	return path;
}

/*
 * Without the right to raise the hard limit, a row that needs more fails with the daemon's reason.
 */
static void allow_many_files(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < MANY_FILES)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ MANY_FILES, MANY_FILES });
}

static _Noreturn void become_daemon(const struct broker *broker, const struct row *row)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(open_log(broker), STDERR_FILENO);
	execlp("rdmabrokerd", "rdmabrokerd", "--device", row->device, "--datapath",
	       row->datapath ? row->datapath : "auto", "--runtime-dir", broker->dir, "--config",
	       write_policy(broker), NULL);
	warn("cannot run rdmabrokerd");
	_exit(EXIT_FAILURE);
}

static void await_answer(struct broker *broker)
{
	uint64_t deadline = monotonic_ms() + START_LIMIT_MS;
	struct rbk_session *session;
	int result;

	while ((result = rbk_open(RBK_OPTS(rbk_open_opts, .dir = broker->dir), &session)) < 0) {
		if (waitpid(broker->pid, NULL, WNOHANG) != 0) {
			broker->pid = 0;
			show_log(broker);
			fail("the daemon did not start");
		}
		if (rbk_last_error()->code != RBK_E_NO_DAEMON || monotonic_ms() > deadline)
			must(result);
		usleep(RETRY_US);
	}
	rbk_close(session);
}

static void stop_all(void)
{
	while (running && getpid() == owner)
		broker_stop(running);
}

struct broker *broker_start(const struct row *row)
{
	struct broker *broker = allocate(sizeof(*broker));
	const char *parent = getenv("TMPDIR");

	if (!owner && atexit(stop_all) == 0)
		owner = getpid();
	allow_many_files();
	/* The caller's choice of device is meant for another daemon. */
	unsetenv("RDMABROKER_DEVICE");
	if (asprintf(&broker->dir, "%s/rdmabroker-bench.XXXXXX", parent ? parent : "/tmp") < 0 ||
	    !mkdtemp(broker->dir))
		fail("cannot make a runtime directory: %m");
	broker->next = running;
	running = broker;
	broker->pid = fork();
	if (broker->pid < 0)
		fail("cannot start the daemon: %m");
	if (broker->pid == 0)
		become_daemon(broker, row);
	await_answer(broker);
	return broker;
}

struct rbk_session *broker_session(const struct broker *broker)
{
	struct rbk_session *session = NULL;

	must(rbk_open(RBK_OPTS(rbk_open_opts, .dir = broker->dir), &session));
	return session;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

void broker_stop(struct broker *broker)
{
	struct broker **place = &running;

	while (*place != broker)
		place = &(*place)->next;
	*place = broker->next;
	/* A row may have stopped it. */
	if (broker->pid > 0 && kill(broker->pid, SIGTERM) == 0 && kill(broker->pid, SIGCONT) == 0)
		waitpid(broker->pid, NULL, 0);
	nftw(broker->dir, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
	free(broker->dir);
	free(broker);
}

void *client_open(const struct row *row)
{
	struct client *client = allocate(sizeof(*client));

	client->broker = broker_start(row);
	client->session = broker_session(client->broker);
	must(rbk_device_query(client->session, NULL, RBK_OPTS(rbk_device_info)));
	return client;
}

void client_close(void *state)
{
	struct client *client = state;

	rbk_close(client->session);
	broker_stop(client->broker);
	free(client);
}
