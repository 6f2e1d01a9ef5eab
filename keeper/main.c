/* rdmabroker-keeper holds the daemon's fds, so that they outlast it. It reads none of them. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "keeper/deadlines.h"
#include "keeper/items.h"
#include "keeper/serve.h"
#include "proto/standard-fds.h"
#include "proto/text.h"
#include "proto/util.h"
#include "proto/wire.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: " KEEPER_PROGRAM " [OPTION]...\n"
	"Hold the regions and sessions of rdmabrokerd while it restarts or is stopped.\n"
	"\n"
	"  --runtime-dir DIR   the daemon's directory (default: " WIRE_DEFAULT_DIR ")\n"
	"  --socket-on-stdin   standard input is the listening socket\n"
	"  --transient         exit with nothing to hold and no daemon, or once DIR is removed\n"
	"  --help              print this\n"
	"  --version           print the version\n";

static const char *dir = WIRE_DEFAULT_DIR;
static int socket_on_stdin;
static int transient;
static struct sockaddr_un address;
static struct stat socket_file;

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "runtime-dir", required_argument, NULL, 'r' },
		{ "socket-on-stdin", no_argument, &socket_on_stdin, 1 },
		{ "transient", no_argument, &transient, 1 },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "hV", known, NULL)) == 0 || option == 'r')
		dir = option ? optarg : dir;
	if (option == 'h' || option == 'V') {
		fputs(option == 'h' ? usage : KEEPER_PROGRAM " " PACKAGE_VERSION "\n", stdout);
		exit(EXIT_SUCCESS);
	}
	if (option == -1 && optind < argc)
		warnx("unexpected argument \"%s\"", argv[optind]);
	if (option != -1 || optind < argc)
		errx(EXIT_USAGE, "try '" KEEPER_PROGRAM " --help'");
}

static int open_listener(void)
{
	if (wire_socket_address(dir, KEEPER_SOCKET, &address) < 0)
		errx(EXIT_FAILURE, "%s is too long for a socket's address; use a shorter one", dir);
	if (socket_on_stdin) {
		if (fstat(STDIN_FILENO, &socket_file) < 0 || !S_ISSOCK(socket_file.st_mode) ||
		    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) < 0)
			errx(EXIT_FAILURE, "standard input is not a socket");
		return STDIN_FILENO;
	}
	if (mkdir(dir, 0755) == 0)
		chmod(dir, 0755);

	int listener = keeper_listen(dir);
	if (listener == -EADDRINUSE)
		errx(EXIT_FAILURE, "another keeper is already running on %s", dir);
	if (listener < 0)
		errx(EXIT_FAILURE, "cannot listen on %s: %s", address.sun_path,
		     strerror(-listener));
	return listener;
}

static int watch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_SETMASK, &signals, NULL);

	int fd = signalfd(-1, &signals, 0);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot watch for signals");
	return fd;
}

static int watch_dir(void)
{
	int fd = inotify_init1(IN_NONBLOCK);

	if (fd < 0 || inotify_add_watch(fd, dir, IN_DELETE | IN_MOVE | IN_MOVE_SELF) < 0) {
		if (errno != ENOENT)
			warn("cannot watch %s, and will not notice its removal", dir);
		close_fd(&fd);
	}
	return fd;
}

/* Without its socket in its place, no daemon can find this keeper. */
static bool is_findable(void)
{
	struct stat now;

	if (stat(address.sun_path, &now) < 0)
		return errno != ENOENT && errno != ENOTDIR;
	return now.st_ino == socket_file.st_ino;
}

/* Gives the signal that ends it, or 0. */
static uint32_t run(int listener, int signals)
{
	CLEANUP(close_fd) int changes = transient ? watch_dir() : -1;

	stat(address.sun_path, &socket_file);
	for (bool changed = transient; !changed || is_findable();) {
		struct pollfd watched[] = { serve_watch(listener),
					    { signals, POLLIN, 0 },
					    { changes, POLLIN, 0 } };
		struct signalfd_siginfo received;
		char events[sizeof(struct inotify_event) + NAME_MAX + 1];

		poll(watched, ARRAY_SIZE(watched), deadlines_wait_ms());
		if (watched[0].revents)
			serve(listener);
		deadlines_enforce(serve_has_daemon());
		if (transient && !serve_has_daemon() && !items_matter())
			break;
		/* Only a service manager has the socket to give to a successor. */
		if (watched[1].revents && read(signals, &received, sizeof(received)) > 0 &&
		    (received.ssi_signo != SIGUSR2 || (socket_on_stdin && !transient)))
			return received.ssi_signo;
		changed = watched[2].revents && read(changes, events, sizeof(events)) > 0;
	}
	return 0;
}

static void give_back(void)
{
	uint64_t count;
	uint64_t bytes;

	deadlines_enforce_all();
	items_count_kept(&count, &bytes);
	warnx("stopping, and giving back %s of %" PRIu64 " kept region%s", size_format(bytes).text,
	      count, count == 1 ? "" : "s");
}

int main(int argc, char **argv)
{
	struct rlimit limit;
	struct error error;

	if (standard_fds_hold(&error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	parse_options(argc, argv);
	setvbuf(stderr, NULL, _IOLBF, 0);
	closefrom(STDERR_FILENO + 1);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });

	int signals = watch_signals();
	int listener = open_listener();
	items_start();

	uint32_t signal = run(listener, signals);
	/* From here on a daemon starts another keeper, instead of waiting for this one. */
	if ((transient || !socket_on_stdin) && is_findable())
		unlink(address.sun_path);
	serve_finish(listener);
	if (signal == SIGUSR2) {
		int result = serve_hand_over(dir);

		if (result < 0)
			errx(EXIT_FAILURE, "cannot hand over: %s", strerror(-result));
		warnx("handing over to the next keeper");
	} else if (signal && serve_has_daemon() && !serve_is_fetching()) {
		warnx("stopping; the daemon still has everything");
	} else if (signal || items_matter()) {
		give_back();
	}
	return EXIT_SUCCESS;
}
