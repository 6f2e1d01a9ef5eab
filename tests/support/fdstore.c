#include "tests/support/fdstore.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/support/support.h"

#define FIRST_PASSED_FD 3

static void add(struct fdstore *store, const char *name, int fd)
{
	/* systemd would drop it in silence, so the daemon must never let it come to this. */
	if (store->count == store->options.capacity)
		fail_test("the daemon overfills the fd store with %s", name);
	snprintf(store->items[store->count].name, sizeof(store->items[0].name), "%s", name);
	store->items[store->count++].fd = fd;
}

static void remove_named(struct fdstore *store, const char *name)
{
	for (unsigned i = store->count; i--;)
		if (strcmp(store->items[i].name, name) == 0) {
			close(store->items[i].fd);
			store->items[i] = store->items[--store->count];
		}
}

static void obey(struct fdstore *store, const char *text, int fd)
{
	const char *field = strstr(text, "FDNAME=");
	char name[sizeof(store->items[0].name)] = "";

	if (field)
		sscanf(field, "FDNAME=%63[^\n]", name);
	store->ready |= strstr(text, "READY=1") != NULL;
	if (strstr(text, "FDSTOREREMOVE=1"))
		remove_named(store, name);
	if (fd >= 0 && strstr(text, "FDSTORE=1"))
		add(store, name, fd);
	else
		close_fd(&fd);
}

static bool receive(struct fdstore *store)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	char text[1024] = "";
	struct msghdr message = { .msg_iov = &(struct iovec){ text, sizeof(text) - 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	int fd = -1;

	if (recvmsg(store->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
		return false;
	if (CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	obey(store, text, fd);
	return true;
}

/* The holder of the lock sees all that the daemon has sent so far. */
static void lock(struct fdstore *store)
{
	pthread_mutex_lock(&store->lock);
	while (receive(store))
		continue;
}

static void unlock(struct fdstore *store)
{
	pthread_mutex_unlock(&store->lock);
}

/* A daemon blocks once a few of its messages are unread. */
static void *serve(void *argument)
{
	struct fdstore *store = argument;
	struct pollfd watched = { store->socket, POLLIN, 0 };

	while (!(watched.revents & POLLHUP)) {
		poll(&watched, 1, -1);
		lock(store);
		unlock(store);
	}
	return NULL;
}

static void destroy(void *argument)
{
	struct fdstore *store = argument;

	shutdown(store->socket, SHUT_RDWR);
	pthread_join(store->thread, NULL);
	close(store->socket);
	while (store->count)
		close(store->items[--store->count].fd);
}

void fdstore_configure(struct fdstore *store, const char *config)
{
	store->config_path = scratch_file("fdstore.conf", config, strlen(config));
}

static void stop_daemon(void *argument)
{
	struct fdstore *store = argument;

	if (store->daemon && !store->daemon->process->ended)
		fdstore_end(store, SIGTERM);
}

struct fdstore *fdstore_new(const struct fdstore_options *options)
{
	struct fdstore *store = allocate(sizeof(*store));
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	store->options = *options;
	if (!options->capacity)
		store->options.capacity = FDSTORE_MAX;
	fdstore_configure(store, options->config ? options->config : "");
	store->socket_path = scratch_path("notify");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", store->socket_path);
	store->socket = assert_sys(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	assert_sys(bind(store->socket, (struct sockaddr *)&address, sizeof(address)));
	pthread_mutex_init(&store->lock, NULL);
	assert_int_equal(pthread_create(&store->thread, NULL, serve, store), 0);
	defer(destroy, store);
	return store;
}

static void pass_fds(const struct fdstore *store)
{
	int end = FIRST_PASSED_FD + (int)store->count;
	const char *names = "";
	int moved[FDSTORE_MAX];

	for (unsigned i = 0; i < store->count; i++) {
		moved[i] = assert_sys(fcntl(store->items[i].fd, F_DUPFD_CLOEXEC, end));
		names = format("%s%s%s", names, i ? ":" : "", store->items[i].name);
	}
	for (unsigned i = 0; i < store->count; i++)
		assert_sys(dup2(moved[i], FIRST_PASSED_FD + (int)i));
	setenv("LISTEN_FDS", format("%u", store->count), 1);
	setenv("LISTEN_FDNAMES", names, 1);
	setenv("LISTEN_PID", format("%d", getpid()), 1);
}

static void become_daemon(void *argument)
{
	const struct fdstore *store = argument;
	const char *device = store->options.device;

	setenv("NOTIFY_SOCKET", store->socket_path, 1);
	setenv("RDMABROKER_FD_STORE_MAX", format("%u", store->options.capacity), 1);
	if (store->count)
		pass_fds(store);
	assert_sys(execlp(
		"rdmabrokerd", "rdmabrokerd", "--runtime-dir", scratch_path("service"), "--config",
		store->config_path, "--datapath", device ? "auto" : test_datapath_option(),
		device && !*device ? NULL : "--device", device ? device : test_device(), NULL));
}

static bool is_ready(struct fdstore *store)
{
	struct process *process = store->daemon->process;

	if (process_has_ended(process))
		fail_test("the daemon ended with status %d:\n%s", process->status, process->err);
	lock(store);
	bool ready = store->ready;
	unlock(store);
	return ready;
}

struct fdstore *fdstore_start(struct fdstore *store)
{
	struct daemon *daemon = allocate(sizeof(*daemon));

	daemon->dir = scratch_path("service");
	daemon->config_path = store->config_path;
	lock(store);
	store->ready = false;
	daemon->process = start_with(.function = become_daemon, .argument = store);
	unlock(store);
	defer(stop_daemon, store);
	store->daemon = daemon;
	daemon_use(daemon);
	wait_until(is_ready(store));
	daemon_admit_all(daemon);
	return store;
}

void fdstore_end(struct fdstore *store, int signal)
{
	assert_status(process_stop(store->daemon->process, signal),
		      signal == SIGKILL ? 128 + SIGKILL : 0);
	if (signal == SIGTERM && fdstore_count(store, ""))
		fail_test("a stop left %s in the fd store", store->items[0].name);
}

void fdstore_restart(struct fdstore *store, int signal)
{
	fdstore_end(store, signal);
	fdstore_start(store);
}

unsigned fdstore_count(struct fdstore *store, const char *prefix)
{
	unsigned count = 0;

	lock(store);
	for (unsigned i = 0; i < store->count; i++)
		count += strncmp(store->items[i].name, prefix, strlen(prefix)) == 0;
	unlock(store);
	return count;
}

int fdstore_get(struct fdstore *store, const char *name)
{
	int fd = -1;

	lock(store);
	for (unsigned i = 0; i < store->count; i++)
		if (strcmp(store->items[i].name, name) == 0)
			fd = store->items[i].fd;
	unlock(store);
	if (fd < 0)
		fail_test("the fd store has no %s", name);
	return fd;
}

void fdstore_put(struct fdstore *store, const char *name, int fd)
{
	lock(store);
	add(store, name, fd);
	unlock(store);
}
