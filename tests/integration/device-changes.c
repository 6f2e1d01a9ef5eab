/* A port, an address and a whole device change under a running daemon. */
#include "tests/integration/qp-helpers.h"

#define DEVICE "moving"

static void shell(const char *script)
{
	run_ok("sh", "-ec", script);
}

static void remove_device(void *unused)
{
	(void)unused;
	shell("rdma link delete " DEVICE "; ip link delete moving0");
}

static struct daemon *serve_own_device(void)
{
	shell("ip link add moving0 type dummy; ip address add 198.51.100.9/24 dev moving0\n"
	      "ip link set moving0 up carrier on; rdma link add " DEVICE
	      " type rxe netdev moving0");
	defer(remove_device, NULL);

	struct daemon *daemon = start_daemon(.device = DEVICE);
	daemon_use(daemon);
	return daemon;
}

/* The kernel adds the interface's own addresses in its own time, so pass over other news. */
static void await_news(struct rbk_session *session, enum rbk_event_type type)
{
	struct rbk_event *event;
	bool found = false;

	while (!found) {
		assert_ok(rbk_event_next(session, PATIENCE_MS, &event));
		found = event->type == type;
		if (found)
			assert_string_equal(event->device, DEVICE);
		rbk_event_free(event);
	}
}

TEST(a_flap_is_told_and_an_idle_connection_survives_it, NEEDS_VERBS | NEEDS_GUEST)
{
	serve_own_device();

	struct pair pair = make_pair(NULL);
	shell("ip link set moving0 carrier off");
	await_news(pair.a.session, RBK_EVENT_PORT_DOWN);
	shell("ip link set moving0 carrier on");
	await_news(pair.a.session, RBK_EVENT_PORT_UP);
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_data_moves(&pair);
}

TEST(a_new_address_is_told_and_used, NEEDS_VERBS | NEEDS_GUEST)
{
	serve_own_device();

	struct rbk_session *session = open_session();
	assert_string_equal(device_info(session).address, "198.51.100.9");
	shell("ip address delete 198.51.100.9/24 dev moving0; ip address add 198.51.100.10/24 dev "
	      "moving0");
	while (strcmp(device_info(session).address, "198.51.100.10") != 0)
		await_news(session, RBK_EVENT_ADDRESS_CHANGED);

	struct pair pair = connect_pair(NULL);
	assert_data_moves(&pair);
}

TEST(a_removed_device_is_let_go_and_served_again, NEEDS_VERBS | NEEDS_GUEST)
{
	struct daemon *daemon = serve_own_device();
	struct pair pair = connect_pair(NULL);
	struct ibv_mr *kept = make_region(pair.a.session, END_BYTES, ACCESS_ALL, .name = "kept",
					  .flags = RBK_REGION_KEEP);

	fill_pattern(kept->addr, END_BYTES, 1);

	struct process *removal = start("rdma", "link", "delete", DEVICE);
	await_news(pair.a.session, RBK_EVENT_DEVICE_REMOVED);
	await_news(pair.b.session, RBK_EVENT_DEVICE_REMOVED);
	assert_int_equal(expect_event(pair.a.session, RBK_EVENT_SESSION_LOST)->error->code,
			 RBK_E_DEVICE_REMOVED);
	close_session(pair.a.session);
	close_session(pair.b.session);
	assert_status(removal, 0);

	shell("rdma link add " DEVICE " type rxe netdev moving0");
	wait_until(daemon_status(daemon)->n_devices == 1 &&
		   *daemon_status(daemon)->devices[0]->address == '1');
	pair = connect_pair(NULL);
	assert_data_moves(&pair);
	assert_pattern(open_region(pair.a.session, "kept")->addr, END_BYTES, 1);
}
