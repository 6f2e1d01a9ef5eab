/* A port, an address and a whole device change under a running daemon. */
#include <sys/stat.h>

#include "tests/integration/device/network-helpers.h"
#include "tests/integration/server/bystander.h"

#define DEVICE "moving"

static void add_device(void)
{
	use_software_devices();
	shell("ip link add moving0 " TEST_GROUP
	      " type dummy; ip address add 198.51.100.9/24 dev moving0\n"
	      "ip link set moving0 up carrier on");
	add_device_on(DEVICE, "moving0");
}

static struct daemon *serve_own_device(void)
{
	add_device();

	struct daemon *daemon = start_daemon(.device = DEVICE);
	daemon_use(daemon);
	return daemon;
}

/* The kernel adds the interface's own addresses in its own time, so pass over other events. */
static void skip_to_event(struct rbk_session *session, enum rbk_event_type type)
{
	static const enum ibv_event_type in_verbs[] = {
		[RBK_EVENT_PORT_DOWN] = IBV_EVENT_PORT_ERR,
		[RBK_EVENT_PORT_UP] = IBV_EVENT_PORT_ACTIVE,
		[RBK_EVENT_ADDRESS_CHANGED] = IBV_EVENT_GID_CHANGE,
		[RBK_EVENT_DEVICE_REMOVED] = IBV_EVENT_DEVICE_FATAL,
		[RBK_EVENT_SESSION_LOST] = IBV_EVENT_DEVICE_FATAL,
	};
	struct rbk_event *event;
	bool found = false;

	while (!found) {
		assert_ok(rbk_event_next(session, WAIT_LIMIT_MS, &event));
		found = event->type == type;
		if (found && type != RBK_EVENT_SESSION_LOST)
			assert_string_equal(event->device, DEVICE);
		if (found)
			assert_int_equal(event->async->event_type, in_verbs[type]);
		rbk_event_free(event);
	}
}

TEST(a_flap_is_told_and_an_idle_connection_survives_it, NEEDS_NETWORK)
{
	serve_own_device();

	struct pair pair = make_pair(NULL);
	shell("ip link set moving0 carrier off");
	skip_to_event(pair.a.session, RBK_EVENT_PORT_DOWN);
	shell("ip link set moving0 carrier on");
	skip_to_event(pair.a.session, RBK_EVENT_PORT_UP);
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_data_moves(&pair);
}

TEST(a_long_flap_fails_the_qp_and_keeps_the_regions, NEEDS_NETWORK)
{
	require_ib_transport("retry counts");

	struct daemon *daemon = serve_own_device();
	const struct rbk_connect_opts *impatient = TUNING(.ack_timeout = 12, .retry_count = 1);
	struct pair pair = pair_by_cm("127.0.0.1:0", NULL, NULL);
	struct rbk_session *session = pair.a.session;
	struct rbk_listener *listener = make_listener(session);
	struct end distant = make_end(session, NULL);
	struct rbk_endpoint far = endpoint_of(make_qp(session), NULL);

	/* rxe delivers to its own address without the link, so this one's peer is beyond it. */
	shell("ip neighbour add 198.51.100.77 lladdr 02:00:00:00:00:77 dev moving0");
	far.gid.raw[15] = 77;
	endpoint_of(distant.qp, impatient);
	assert_ok(rbk_qp_connect(distant.qp, &far));
	fill_pattern(distant.bytes, END_BYTES, 1);

	shell("ip link set moving0 carrier off");
	skip_to_event(session, RBK_EVENT_PORT_DOWN);
	assert_string_equal(daemon_status(daemon)->devices[0]->state, "down");
	assert_int_equal(qp_info(distant.qp).state, IBV_QPS_RTS);

	/* Linux 6.12 gives up at the first packet that the link drops. */
	enum ibv_wc_status status = attempt(IBV_WR_RDMA_WRITE, &distant, &pair.b.region);
	assert_true(status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_info(distant.qp).state, IBV_QPS_ERR);
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);

	shell("ip link set moving0 carrier on");
	skip_to_event(session, RBK_EVENT_PORT_UP);
	assert_string_equal(daemon_status(daemon)->devices[0]->state, "active");
	assert_pattern(distant.bytes, END_BYTES, 1);
	assert_data_moves(&pair);

	/* The old listener, and the old keys. */
	struct pair again = { make_end(open_session(), NULL), distant };
	assert_ok(rbk_qp_destroy(distant.qp));
	again.b.qp = make_qp(session, .access = REMOTE_ALL);
	assert_ok(rbk_connect_async(again.a.qp, rbk_listener_address(listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), again.b.qp, NULL));
	expect_event(again.a.session, RBK_EVENT_CONNECTED);
	assert_data_moves_both_ways(&again);
}

/* Until the daemon has replies for it that the socket has no room for. */
static void fall_behind(struct raw *raw, const struct daemon *daemon)
{
	Rbk__Request *ping = REQUEST(PING, ping, EMPTY);

	ping->id = 1;
	while (wire_send(raw->fd, &ping->base, NULL) == 0) {
		while (wire_send(raw->fd, &ping->base, NULL) == 0)
			continue;
		await_quiet(daemon->process->pid);
	}
}

static Rbk__Event__Kind next_port_event(struct raw *raw)
{
	for (;;) {
		const Rbk__Reply *reply = raw_receive(raw);

		assert_non_null(reply);
		if (!reply->id && reply->event->kind != RBK__EVENT__KIND__ADDRESS_CHANGED)
			return reply->event->kind;
	}
}

TEST(a_client_that_was_behind_is_told_how_the_port_ended_up, NEEDS_NETWORK | NEEDS_ONCE)
{
	struct daemon *daemon = serve_own_device();
	struct rbk_session *prompt = open_session();
	struct raw *late = raw_open(daemon->dir, WIRE_BROKER_SOCKET);

	device_info(prompt);
	raw_call(late, REQUEST(OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device)));
	fall_behind(late, daemon);
	shell("ip link set moving0 carrier off");
	skip_to_event(prompt, RBK_EVENT_PORT_DOWN);
	assert_int_equal(next_port_event(late), RBK__EVENT__KIND__PORT_DOWN);
}

TEST(a_new_address_is_told_and_used, NEEDS_NETWORK)
{
	serve_own_device();

	struct rbk_session *session = open_session();
	struct rbk_listener *on_loopback = make_listener(session);
	assert_string_equal(device_info(session).address, "198.51.100.9");
	shell("ip address delete 198.51.100.9/24 dev moving0; ip address add 198.51.100.10/24 dev "
	      "moving0");
	while (strcmp(device_info(session).address, "198.51.100.10") != 0)
		skip_to_event(session, RBK_EVENT_ADDRESS_CHANGED);

	struct pair pair = connect_pair(NULL);
	assert_data_moves(&pair);
	assert_ok(rbk_connect_async(make_qp(pair.a.session), rbk_listener_address(on_loopback),
				    NULL, NULL));
	assert_ok(rbk_accept(next_request(on_loopback), make_qp(session), NULL));
}

static void await_end(struct process *removal)
{
	wait_until(process_has_ended(removal));
	assert_status(removal, 0);
}

static void bring_device_back(const struct daemon *daemon, size_t device_count)
{
	add_device_on(DEVICE, "moving0");
	wait_until(daemon_status(daemon)->n_devices == device_count &&
		   *daemon_status(daemon)->devices[device_count - 1]->address == '1');
}

TEST(a_removed_device_is_let_go_and_served_again, NEEDS_NETWORK)
{
	struct daemon *daemon = serve_own_device();
	struct pair pair = connect_pair(NULL);
	struct ibv_mr *kept = make_region(pair.a.session, END_BYTES, ACCESS_ALL, .name = "kept",
					  .flags = RBK_REGION_KEEP);

	fill_pattern(kept->addr, END_BYTES, 1);

	struct process *removal = start("rdma", "link", "delete", DEVICE);
	skip_to_event(pair.a.session, RBK_EVENT_DEVICE_REMOVED);
	skip_to_event(pair.b.session, RBK_EVENT_DEVICE_REMOVED);
	assert_int_equal(expect_event(pair.a.session, RBK_EVENT_SESSION_LOST)->error->code,
			 RBK_E_DEVICE_REMOVED);
	close_session(pair.a.session);
	close_session(pair.b.session);
	await_end(removal);

	bring_device_back(daemon, 1);
	pair = connect_pair(NULL);
	assert_data_moves(&pair);
	assert_pattern(open_region(pair.a.session, "kept")->addr, END_BYTES, 1);
}

/* Of the nodes of all devices, programs that start from now on find only this one's. */
static void hide_other_devices(void)
{
	const char *node = run_ok("sh", "-c",
				  "grep -lx " DEVICE " /sys/class/infiniband_verbs/*/ibdev | "
				  "cut -d/ -f5 | tr -d '\\n'")
				   ->out;
	const char *paths[] = { format("/dev/infiniband/%s", node), "/dev/infiniband/rdma_cm" };
	struct stat nodes[ARRAY_SIZE(paths)];

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_sys(stat(paths[i], &nodes[i]));
	hide_device_nodes();
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_sys(mknod(paths[i], nodes[i].st_mode, nodes[i].st_rdev));
}

TEST(the_only_device_of_a_host_is_let_go_too, NEEDS_NETWORK | NEEDS_ONCE)
{
	add_device();
	hide_other_devices();

	struct daemon *daemon = start_daemon(.device = DEVICE);
	daemon_use(daemon);
	for (int round = 0; round < 2; round++) {
		struct pair pair = connect_pair(NULL);

		assert_data_moves(&pair);
		close_session(pair.a.session);
		close_session(pair.b.session);
		await_end(start("rdma", "link", "delete", DEVICE));
		bring_device_back(daemon, 1);
	}
}

TEST(a_device_that_is_not_served_is_not_held, NEEDS_NETWORK | NEEDS_ONCE)
{
	add_device();
	daemon_use(start_daemon());

	/* librdmacm opens the device to see where the address is. */
	struct rbk_session *session = open_session(.device = test_device());
	struct rbk_listener *listener;
	assert_refused(rbk_listen(session, "198.51.100.9:0", NULL, &listener), EINVAL,
		       RBK_E_BAD_ADDRESS);
	await_end(start("rdma", "link", "delete", DEVICE));
}

/* One of each kind, some of them in use or halfway through connecting. */
static void make_everything(struct rbk_session *session)
{
	struct pair pair = pair_with_session(session);
	struct rbk_listener *listener = make_listener(session);
	struct rbk_window *window;

	assert_ok(rbk_window_create(pair.a.mr, 0, 64, REMOTE_ALL, NULL, &window));
	if (device_has(IBV_ACCESS_MW_BIND))
		assert_non_null(ibv_alloc_mw(pair.a.mr->pd, IBV_MW_TYPE_1));
	post_receive(&pair.a, 0, 0, 8);
	post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
	assert_ok(rbk_connect_async(make_qp(session), rbk_listener_address(listener), NULL, NULL));
	next_request(listener);
}

TEST(a_client_that_holds_on_to_a_removed_device_stalls_nobody, NEEDS_NETWORK)
{
	add_device();

	struct daemon *daemon = start_daemon(.args = LIST("--device", DEVICE));
	daemon_use(daemon);

	struct pair bystander = pair_with_session(open_other_domain(OTHER_UID));
	uint64_t fds = quota_used(daemon, "max-fds");
	struct rbk_session *stubborn = open_session(.device = DEVICE);
	make_everything(stubborn);

	struct process *removal = start("rdma", "link", "delete", DEVICE);
	skip_to_event(stubborn, RBK_EVENT_DEVICE_REMOVED);
	/* Until the client has read its last message, its socket stays charged. */
	skip_to_event(stubborn, RBK_EVENT_SESSION_LOST);
	wait_until(quota_used(daemon, "max-fds") == fds);
	await_quiet(daemon->process->pid);
	assert_served(&bystander);
	/* Only a direct client has anything of the device to hold. */
	if (test_datapath() == RBK_DATAPATH_DIRECT)
		close_session(stubborn);
	await_end(removal);

	bring_device_back(daemon, 2);

	struct pair pair = pair_with_session(open_session(.device = DEVICE));
	assert_data_moves(&pair);
}
