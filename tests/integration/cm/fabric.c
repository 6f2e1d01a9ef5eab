/* What rdma_cm does on an InfiniBand fabric, as tests/faults/fabric.c plays it. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/queue/qp-helpers.h"
#include "tests/support/faulty.h"

static struct daemon *use_fabric(const char *setting)
{
	return use_own_daemon(.launch.env =
				      LIST(format("PATH=%s", faulty_daemon_folder()), setting));
}

TEST(both_ends_join_the_partition_and_keep_their_rights, NEEDS_VERBS)
{
	require_ib_transport("partitions");

	struct daemon *daemon = use_fabric("RBK_FAULT_PKEY_INDEX=3");
	struct pair pair = connect_pair(RBK_OPTS(rbk_qp_opts, .access = IBV_ACCESS_REMOTE_READ));

	assert_contains(daemon_log(daemon), format("QP %u has P_Key index 3", pair.a.qp->qp_num),
			format("QP %u has P_Key index 3", pair.b.qp->qp_num));
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &pair.b.region), IBV_WC_SUCCESS);
	assert_int_not_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region), IBV_WC_SUCCESS);
}

TEST(a_slow_path_query_holds_up_only_its_connection, NEEDS_VERBS)
{
	const char *gate = scratch_path("gate");
	struct daemon *daemon = use_fabric(format("RBK_FAULT_ROUTE_GATE=%s", gate));
	struct pair pair = unconnected_pair();
	struct rbk_listener *listener = make_listener(pair.b.session);
	const char *address = rbk_listener_address(listener);

	assert_ok(rbk_connect_async(pair.a.qp, address, TUNING(.timeout_ms = -1), NULL));
	process_await_output(daemon->process, "a path query is held");
	make_region(open_session(), MIB, 0);

	struct ibv_qp *impatient = make_qp(open_session());
	assert_refused(rbk_connect(impatient, address, TUNING(.timeout_ms = 300), NULL), ETIMEDOUT,
		       RBK_E_NO_ANSWER);
	assert_ok(rbk_qp_destroy(impatient));

	scratch_file("gate", "", 0);
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	assert_data_moves(&pair);
	/* Its answer would go to the next query. */
	assert_lacks(daemon_log(daemon), "interrupted");
}
