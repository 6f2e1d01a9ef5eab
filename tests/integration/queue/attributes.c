/* QPs that begin in RESET, as those of verbs programs do, and reading their attributes back. */
#include "tests/integration/unreliable/datagram-helpers.h"

static const struct {
	enum ibv_qp_type type;
	int foreign; /* an attribute of another type */
} ways[] = {
	{ IBV_QPT_RC, IBV_QP_QKEY },
	{ IBV_QPT_UC, IBV_QP_MIN_RNR_TIMER },
	{ IBV_QPT_UD, IBV_QP_ACCESS_FLAGS },
};

static struct ibv_qp_attr read_back(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;

	assert_ok(rbk_qp_attributes(qp, &attr, NULL));
	return attr;
}

static void assert_read_back(struct ibv_qp *qp, const struct ibv_qp_attr *given)
{
	struct ibv_qp_attr got = read_back(qp);

	assert_int_equal(got.sq_psn, given->sq_psn);
	assert_int_equal(got.port_num, given->port_num);
	assert_int_equal(got.qkey, qp->qp_type == IBV_QPT_UD ? given->qkey : 0);
	assert_int_equal(got.timeout, qp->qp_type == IBV_QPT_RC ? given->timeout : 0);
	if (qp->qp_type == IBV_QPT_UD)
		return;
	assert_int_equal(got.rq_psn, given->rq_psn);
	assert_int_equal(got.path_mtu, given->path_mtu);
	assert_int_equal(got.dest_qp_num, given->dest_qp_num);
	assert_int_equal(got.qp_access_flags, given->qp_access_flags);
	assert_int_equal(got.ah_attr.grh.hop_limit, given->ah_attr.grh.hop_limit);
	assert_memory_equal(&got.ah_attr.grh.dgid, &given->ah_attr.grh.dgid, sizeof(union ibv_gid));
}

TEST(each_type_goes_from_reset_to_rts_with_its_own_attributes)
{
	require_ib_transport("connecting by hand");

	struct rbk_session *session = open_session();

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct ibv_qp *qp = make_qp(session, .type = ways[i].type, .flags = RBK_QP_RESET,
					    .send_depth = 1, .recv_depth = 1);
		struct ibv_qp_attr attr = attributes_towards(session, qp);
		struct rbk_qp_faults faults = RBK_INIT(rbk_qp_faults);

		attr.qkey = QKEY;
		attr.sq_psn = 0x45;
		for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
			int mask = usual_mask(ways[i].type, attr.qp_state);

			assert_int_equal(read_back(qp).qp_state, attr.qp_state - 1);
			assert_refused(rbk_qp_modify(qp, &attr, mask | ways[i].foreign, &faults),
				       EINVAL, RBK_E_QP_ATTR_SURPLUS);
			assert_int_equal(faults.surplus, ways[i].foreign);
			assert_ok(rbk_qp_modify(qp, &attr, mask, NULL));
		}
		assert_int_equal(qp->state, IBV_QPS_RTS);
		assert_read_back(qp, &attr);
	}
}

TEST(a_qp_in_reset_may_lack_a_receive_queue_and_tells_what_it_is_made_of)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 8);
	struct ibv_qp *qp = make_qp(session, .flags = RBK_QP_RESET, .send_cq = cq, .send_depth = 3,
				    .send_sge = 2, .signal_all = 1, .qp_context = session);
	struct ibv_qp_init_attr made;
	struct ibv_qp_attr attr;

	assert_ok(rbk_qp_attributes(qp, &attr, &made));
	assert_true(made.cap.max_send_wr >= 3 && made.cap.max_send_sge >= 2);
	assert_in_range(made.cap.max_recv_wr, 0, 1);
	assert_memory_equal(&attr.cap, &made.cap, sizeof(made.cap));
	assert_ptr_equal(made.recv_cq, cq);
	assert_ptr_equal(made.qp_context, session);
	assert_int_equal(made.qp_type, IBV_QPT_RC);
	assert_true(made.sq_sig_all);
}

TEST(a_connection_by_rdma_cm_is_read_back_too)
{
	require_ib_transport("packet sequence numbers");

	struct pair pair = connect_pair(NULL);
	struct ibv_qp_attr a = read_back(pair.a.qp), b = read_back(pair.b.qp);

	assert_int_equal(a.dest_qp_num, pair.b.qp->qp_num);
	assert_int_equal(a.sq_psn, b.rq_psn);
	assert_int_equal(128U << a.path_mtu, qp_info(pair.a.qp).mtu);
}
