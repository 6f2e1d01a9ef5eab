/* A region that nobody holds is out of reach, and its program still gets the keys back. */
#include <rdma/ib_user_verbs.h>

#include "proto/uverbs.h"
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/pd-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"

struct left {
	const char *pd_name;
	struct rbk_descriptor first;
	struct rbk_descriptor second;
};

static void hold_two(void *argument)
{
	struct left *left = argument;
	struct rbk_session *session = open_session(.pd_name = left->pd_name);

	left->first = describe(keep(session, "first"));
	left->second = describe(keep(session, "second"));
	peer_of(session, NULL);
	puts("holding");
	fflush(stdout);
	pause();
}

/* The process is killed, and the daemon may not have noticed yet. */
static struct left *crash(const char *pd_name)
{
	struct left *left = allocate_shared(sizeof(*left));

	left->pd_name = pd_name;

	struct process *process = start_with(.function = hold_two, .argument = left);
	process_await_output(process, "holding");
	process_stop(process, SIGKILL);
	return left;
}

static struct left *crash_with_two(const char *pd_name)
{
	delete_at_end("first");
	delete_at_end("second");
	return crash(pd_name);
}

static void assert_gets_both_back(struct rbk_session *session, const struct left *left)
{
	struct ibv_mr *second = keep(session, "second"), *first = keep(session, "first");

	assert_same_descriptor(describe(first), left->first);
	assert_same_descriptor(describe(second), left->second);
	assert_reaches(session, NULL, left->first, first->addr);
	assert_reaches(session, NULL, left->second, second->addr);
}

static void open_first(const char *pd_name)
{
	struct left *left = crash_with_two(pd_name);

	assert_gets_both_back(open_session(.pd_name = pd_name), left);
}

static void make_qp_and_buffer_first(const char *pd_name)
{
	struct left *left = crash_with_two(pd_name);
	struct rbk_session *session = open_session(.pd_name = pd_name);
	struct pair pair = { .b = make_end(session, NULL) };
	struct ibv_mr *mr = keep(session, "first");

	keep(session, "second");
	pair.a = make_end(open_session(), NULL);
	connect_ends(&pair.a, &pair.b);
	assert_write_lands(&pair, &left->first, 0, mr->addr);
	assert_gets_both_back(session, left);
}

static void pair_first(void)
{
	require_ib_transport("pairing without a listener");

	struct left *left = crash_with_two(NULL);
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = keep(pair.a.session, "first");

	assert_write_lands(&pair, &left->first, 0, mr->addr);
	assert_out_of_reach(pair.a.session, NULL, left->second);
}

static void connect_first(void)
{
	struct left *left = crash_with_two(NULL);
	struct rbk_session *session = open_session();

	keep(session, "first");
	assert_out_of_reach(session, NULL, left->second);
	assert_reaches(session, NULL, left->first, keep(session, "first")->addr);

	struct ibv_mr *second = keep(session, "second");
	assert_reaches(session, NULL, describe(second), second->addr);
}

static void release_beside_a_peer(void)
{
	delete_at_end("cache");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = keep(session, "cache");
	struct rbk_descriptor before = describe(mr);
	struct pair pair = peer_of(session, NULL);

	assert_write_lands(&pair, &before, 0, mr->addr);
	fill_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_release(mr));
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &before);
	mr = keep(session, "cache");
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_reaches(session, NULL, describe(mr), mr->addr);
}

static void close_with_keys_in_two_pds(void)
{
	struct rbk_descriptor before[2];

	delete_at_end("cache");
	for (int run = 0; run < 2; run++) {
		struct rbk_session *session = open_session();
		struct ibv_mr *mrs[2] = { keep(session, "cache") };

		assert_ok(rbk_pd_register(make_pd(session), mrs[0], &mrs[1]));
		for (size_t i = 0; i < ARRAY_SIZE(mrs); i++) {
			if (run)
				assert_same_descriptor(describe(mrs[i]), before[i]);
			before[i] = describe(mrs[i]);
		}
		close_session(session);
	}
}

static void send_into_a_released_region(bool connects_first)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = keep(session, "cache");
	struct pair pair = { make_end(open_session(), NULL), { session, make_qp(session) } };
	struct ibv_wc wc;

	assert_ok(rbk_post_recv(pair.b.qp, 0, mr, mr->addr, 8));
	if (connects_first)
		connect_ends(&pair.a, &pair.b);
	assert_ok(rbk_region_release(mr));
	if (!connects_first)
		connect_ends(&pair.a, &pair.b);
	fill_pattern(pair.a.bytes, 8, 1);
	assert_ok(rbk_post_send(pair.a.qp, 0, pair.a.mr, pair.a.bytes, 8));
	assert_ok(rbk_cq_wait(pair.b.qp->recv_cq, WAIT_LIMIT_MS, &wc));
	assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	assert_true(is_zero(keep(session, "cache")->addr, 8));
	close_session(session);
}

TEST(a_send_does_not_land_in_a_released_region)
{
	delete_at_end("cache");
	send_into_a_released_region(true);
	send_into_a_released_region(false);
}

TEST(a_pd_that_cannot_be_cleared_takes_no_peer)
{
	use_faulty_daemon("no-moves,deregistration-fails-once");

	struct rbk_session *session = open_session();
	struct ibv_qp *qp = make_qp(session, .access = REMOTE_ALL);

	leave_kept(session, "cache");
	for (int i = 0; i < 2; i++)
		assert_refused(rbk_connect(qp, free_address(), NULL, NULL), EIO,
			       RBK_E_DEVICE_FAILURE, "released region");
}

/* Each runs on the device as it is, and on one that is said not to move registrations. */
#define ON_BOTH_KINDS(name, call)                                                                  \
	TEST(name)                                                                                 \
	{                                                                                          \
		call;                                                                              \
	}                                                                                          \
	TEST(name##_where_nothing_moves, NEEDS_ONCE)                                               \
	{                                                                                          \
		use_faulty_daemon("no-moves");                                                     \
		call;                                                                              \
	}

ON_BOTH_KINDS(a_successor_gets_its_keys_back, open_first(NULL))
ON_BOTH_KINDS(so_does_one_that_makes_its_qps_first, make_qp_and_buffer_first(NULL))
ON_BOTH_KINDS(so_does_one_that_pairs_its_own_qps_first, pair_first())
ON_BOTH_KINDS(so_does_one_with_a_named_pd, make_qp_and_buffer_first("service"))
ON_BOTH_KINDS(so_does_one_with_keys_in_two_pds, close_with_keys_in_two_pds())
ON_BOTH_KINDS(its_peers_do_not_reach_what_it_has_not_opened, connect_first())
ON_BOTH_KINDS(a_release_shuts_out_a_connected_peer, release_beside_a_peer())

TEST(a_device_that_fails_to_move_costs_only_the_keys)
{
	use_faulty_daemon("moves-fail");
	release_beside_a_peer();

	struct left *left = crash_with_two(NULL);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = keep(session, "first");
	assert_stale(session, left->first);
	assert_reaches(session, NULL, describe(mr), mr->addr);
}

/* The kernel is asked, so that a daemon which overlooks the command fails. */
static void require_moves(void)
{
	struct ib_uverbs_rereg_mr in = { .mr_handle = INT32_MAX, .flags = IBV_REREG_MR_CHANGE_PD };
	struct ib_uverbs_rereg_mr_resp out;

	if (driver_is("local"))
		return;

	struct ibv_context *context = open_stock_device();
	int result = uverbs_write(context->cmd_fd,
				  &(struct uverbs_call){ IB_USER_VERBS_CMD_REREG_MR, UVERBS_IN(in),
							 UVERBS_OUT(out) });
	ibv_close_device(context);
	if (result == -EOPNOTSUPP)
		test_not_applicable("the device cannot move a registration to another PD");
}

TEST(where_registrations_move_it_may_even_connect_first)
{
	require_moves();

	struct left *left = crash_with_two(NULL);
	struct rbk_session *session = open_session();
	struct pair pair = peer_of(session, NULL);
	struct ibv_mr *mr = keep(session, "first");

	assert_write_lands(&pair, &left->first, 0, mr->addr);
	assert_ok(rbk_region_release(mr));
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &left->first);
	assert_gets_both_back(session, left);
}

TEST(every_way_of_connecting_and_of_gaining_rights_clears_the_pd)
{
	require_ib_transport("connecting by hand");
	for (int way = 0; way < 3; way++) {
		struct rbk_session *session = open_session();
		struct rbk_descriptor left = leave_kept(session, "cache");
		struct pair pair = { make_end(session, NULL), make_end(session, NULL) };

		if (way == 0) {
			reset_pair(&pair, REMOTE_ALL);
		} else {
			assert_ok(rbk_qp_pair(
				session, RBK_OPTS(rbk_qp_opts, .access = way == 1 ? REMOTE_ALL : 0),
				&pair.a.qp, &pair.b.qp));
		}
		if (way == 2)
			assert_ok(rbk_qp_modify(
				pair.b.qp, &(struct ibv_qp_attr){ .qp_access_flags = REMOTE_ALL },
				IBV_QP_ACCESS_FLAGS, NULL));
		assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &pair.b.region),
				 IBV_WC_SUCCESS);
		assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &left);
		assert_ok(rbk_region_delete(session, "cache"));
		close_session(session);
	}
}

TEST(other_programs_leave_its_keys_alone)
{
	make_data(PAGE, ACCESS_ALL);

	struct left *left = crash_with_two(NULL);
	tool_ok("dump", "first");
	tool_ok("load", "second", pattern_file(16, 1));

	struct server server = serve_data();
	tool_ok("get", server.address, "-");

	struct process *serve = start(TOOL, "serve", "first", "--listen", "127.0.0.1:0");
	const char *address = process_await_output(serve, "127.0.0.1:");
	tool_ok("get", format("%.*s", (int)strcspn(address, "\n"), address), "-");
	assert_status(process_stop(serve, SIGTERM), 0);
	assert_gets_both_back(open_session(), left);
}

TEST(a_second_holder_that_crashes_gets_its_own_keys_back)
{
	delete_at_end("first");
	delete_at_end("second");

	struct rbk_session *elder = open_session();
	struct left *left = allocate_shared(sizeof(*left));

	keep(elder, "first");

	struct process *process = start_with(.function = hold_two, .argument = left);
	process_await_output(process, "holding");
	process_stop(process, SIGKILL);
	assert_gets_both_back(open_session(), left);
}

TEST(holders_that_come_and_go_leave_one_registration)
{
	delete_at_end("cache");

	struct rbk_session *sessions[4];
	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++)
		keep(sessions[i] = open_session(), "cache");
	assert_int_equal(json_count(tool_json("regions"), "regions"), ARRAY_SIZE(sessions));
	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++)
		close_session(sessions[(i + 2) % ARRAY_SIZE(sessions)]);
	assert_int_equal(json_count(tool_json("regions"), "regions"), 1);
}

TEST(a_restart_of_the_daemon_keeps_unheld_keys_out_of_reach, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct left *left = crash(NULL);

	wait_until(daemon_status(broker->daemon)->qps == 0);
	broker_restart(broker, SIGKILL);

	struct rbk_session *session = open_session();
	struct pair pair = { .b = make_end(session, NULL) };
	struct ibv_mr *mr = keep(session, "first");

	pair.a = make_end(open_session(), NULL);
	connect_ends(&pair.a, &pair.b);
	broker_restart(broker, SIGKILL);
	assert_write_lands(&pair, &left->first, 0, mr->addr);
	assert_ok(rbk_region_release(mr));
	assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &left->first);
	assert_out_of_reach(session, NULL, left->second);
}
