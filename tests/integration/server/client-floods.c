/* Clients that send too much or read too little. Other domains do not notice. */
#include <fcntl.h>
#include <sys/socket.h>

#include "tests/integration/server/bystander.h"

#define DAEMON_FDS 512
#define FDS_PER_PACKET_MAX 253
#define FLOODERS 3

/* So few that a client could use them all up, if the daemon let it. */
static struct daemon *start_small_daemon(void)
{
	return start_daemon(.launch.limits = { LIMIT(RLIMIT_NOFILE, DAEMON_FDS) });
}

static bool has_refused(const struct daemon *daemon, const char *code)
{
	const Rbk__Status *status = daemon_status(daemon);

	for (size_t i = 0; i < status->n_refusals; i++)
		if (strcmp(status->refusals[i]->name, code) == 0)
			return true;
	return false;
}

/* Until the socket is full. */
static void send_many(struct raw *raw, Rbk__Request *request)
{
	int result;

	do {
		request->id = ++raw->last_id;
		result = wire_send(raw->fd, &request->base, NULL);
	} while (result == 0);
	assert_int_equal(result, -EAGAIN);
}

static void send_with_fds(const struct raw *raw, Rbk__Request *request, int fd, size_t copies)
{
	uint8_t bytes[64];
	struct iovec data = { bytes, request ? rbk__request__pack(request, bytes) : 0 };
	struct msghdr packet = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = allocate(CMSG_SPACE(copies * sizeof(fd))),
				 .msg_controllen = CMSG_SPACE(copies * sizeof(fd)) };

	*CMSG_FIRSTHDR(&packet) =
		(struct cmsghdr){ CMSG_LEN(copies * sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	for (size_t i = 0; i < copies; i++)
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&packet)) + i * sizeof(fd), &fd, sizeof(fd));
	assert_sys(sendmsg(raw->fd, &packet, MSG_NOSIGNAL));
}

TEST(sessions_that_never_read_use_up_only_their_own_quota, NEEDS_ONCE)
{
	struct daemon *daemon = start_small_daemon();
	const struct pair *bystander = add_bystander(daemon);
	Rbk__Request *requests[] = {
		REQUEST(CREATE_REGION, create_region,
			MESSAGE(CreateRegion, create_region, .length = 4096)),
		REQUEST(CREATE_CQ, create_cq, MESSAGE(CreateCq, create_cq, .entries = 4)),
		REQUEST(OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device)),
		REQUEST(GET_STATUS, get_status, EMPTY),
	};
	struct raw *raws[ARRAY_SIZE(requests)];

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		raws[i] = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		send_many(raws[i], requests[i]);
	wait_until(has_refused(daemon, "fd-limit"));
	await_quiet(daemon->process->pid);
	assert_served(bystander);
}

/* With fds unread in its socket, which the daemon keeps open to see when they are gone. */
static void leave_own_socket_behind(void *unused)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__Request *open = REQUEST(OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device));

	(void)unused;
	raw_send(raw, open, NULL);
	assert_true(is_readable(raw->fd, WAIT_LIMIT_MS));
	daemon_pause(shared_daemon());
	/* The daemon reads no further than the first of these. */
	raw_send_bytes(raw, "", 0, NULL);
	raw_send_bytes(raw, "", 0, NULL);
	send_with_fds(raw, NULL, raw->fd, 1);
	send_with_fds(raw, open, raw->fd, 1);
	daemon_resume(shared_daemon());
}

TEST(a_socket_that_is_sent_through_itself_does_not_outlive_its_client, NEEDS_ONCE)
{
	struct footprint before = take_footprint(shared_daemon());

	run_as(0, leave_own_socket_behind, NULL);
	await_footprint(&before);
}

struct flood {
	const char *dir;
	_Atomic unsigned rounds;
};

/* Requests that succeed, that are refused, and that keep workers busy. */
static void flood_with_requests(void *argument)
{
	struct flood *flood = argument;
	struct raw *raw = raw_open(flood->dir, WIRE_BROKER_SOCKET);
	Rbk__Request *requests[] = {
		REQUEST(PING, ping, EMPTY),
		REQUEST(DESTROY_QP, destroy_qp, TARGET(UINT64_MAX)),
		REQUEST(CREATE_REGION, create_region,
			MESSAGE(CreateRegion, create_region, .length = 4096)),
	};
	char unused;

	for (;; flood->rounds++) {
		send_many(raw, requests[flood->rounds % ARRAY_SIZE(requests)]);
		assert_true(is_readable(raw->fd, WAIT_LIMIT_MS));
		while (recv(raw->fd, &unused, sizeof(unused), MSG_DONTWAIT) > 0)
			continue;
	}
}

static void start_flood(const struct daemon *daemon, void (*body)(void *))
{
	struct flood *flood = allocate_shared(sizeof(*flood));

	flood->dir = daemon->dir;
	for (int i = 0; i < FLOODERS; i++)
		start_with(.function = body, .argument = flood);
	wait_until(flood->rounds > 10 * FLOODERS);
}

TEST(a_flood_of_requests_fills_neither_the_loop_nor_the_log, NEEDS_ONCE)
{
	struct daemon *daemon = start_small_daemon();
	const struct pair *bystander = add_bystander(daemon);

	start_flood(daemon, flood_with_requests);
	wait_until(has_refused(daemon, "fd-limit") && daemon_status(daemon)->requests > 5000);
	assert_served(bystander);
	assert_true(strlen(daemon_log(daemon)) < 64 * KIB);
}

static void flood_with_connections(void *argument)
{
	struct flood *flood = argument;

	for (;; flood->rounds++)
		close(assert_sys(wire_connect(flood->dir, WIRE_BROKER_SOCKET, WAIT_LIMIT_MS)));
}

static void be_a_new_client(void *unused)
{
	struct pair pair = make_pair(NULL);

	(void)unused;
	assert_data_moves(&pair);
}

static void open_sessions_until_refused(const struct daemon *daemon)
{
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);
	const Rbk__Reply *reply;

	do
		reply = raw_call(raw_connect(daemon->dir, WIRE_BROKER_SOCKET),
				 REQUEST(HELLO, hello, hello));
	while (reply && reply->body_case == RBK__REPLY__BODY_WELCOME);
	assert_error_reply(reply, RBK_E_FD_LIMIT, "max-fds for domain");
}

TEST(a_flood_of_connections_leaves_another_user_a_way_in, NEEDS_ONCE | NEEDS_ROOT)
{
	struct daemon *daemon = start_small_daemon();
	const struct pair *bystander = add_bystander(daemon);
	struct raw *silent = NULL;

	open_sessions_until_refused(daemon);
	for (int i = 0; i < DAEMON_FDS; i++)
		silent = raw_connect(daemon->dir, WIRE_BROKER_SOCKET);
	assert_error_reply(raw_receive(silent), RBK_E_QUOTA, "have not said hello");
	start_flood(daemon, flood_with_connections);
	run_as(THIRD_UID, be_a_new_client, NULL);
	assert_served(bystander);
}

TEST(a_flood_of_fds_is_refused_and_closed, NEEDS_ONCE)
{
	struct daemon *daemon = start_small_daemon();
	const struct pair *bystander = add_bystander(daemon);
	struct raw *raws[] = { raw_open(daemon->dir, WIRE_BROKER_SOCKET),
			       raw_connect(daemon->dir, WIRE_BROKER_SOCKET) };
	Rbk__Request *import =
		REQUEST(CREATE_REGION, create_region,
			MESSAGE(CreateRegion, create_region, .length = 4096, .import_fd = true));
	int ends[2];
	char byte;

	assert_sys(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
	for (import->id = 1; import->id <= 20; import->id++) {
		struct raw *raw = raws[import->id % ARRAY_SIZE(raws)];

		send_with_fds(raw, import, ends[1], FDS_PER_PACKET_MAX);
		assert_error_reply(raw_receive(raw), RBK_E_BAD_MESSAGE);
	}
	assert_served(bystander);
	close(ends[1]);
	wait_until(read(ends[0], &byte, 1) == 0);
}
