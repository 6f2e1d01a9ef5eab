/* A UC or UD message with one flaw has the same outcome as with stock libibverbs on rxe. */
#include "tests/integration/queue/differential-rig.h"

#define GRH_BYTES 40
#define PAYLOAD (2 * RIG_MTU + 9)
#define MARKER 77
#define WRONG_BIT 0x400000U

enum flaw {
	NO_FLAW,
	LOCAL_KEY,
	RECEIVE_SMALL,
	RECEIVE_KEY,
	REMOTE_KEY, /* or the Q_Key */
	QP_RIGHT,
	OVER_MTU,
};

static const struct trial {
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum flaw flaw;
	uint32_t length;
} trials[] = {
	{ IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, NO_FLAW, PAYLOAD },
	{ IBV_QPT_UC, IBV_WR_SEND, LOCAL_KEY, 9 },
	{ IBV_QPT_UC, IBV_WR_SEND, RECEIVE_SMALL, PAYLOAD },
	{ IBV_QPT_UC, IBV_WR_SEND, RECEIVE_KEY, PAYLOAD },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, NO_FLAW, PAYLOAD },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, REMOTE_KEY, 9 },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE, REMOTE_KEY, PAYLOAD },
	{ IBV_QPT_UC, IBV_WR_RDMA_WRITE, QP_RIGHT, PAYLOAD },
	{ IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, NO_FLAW, PAYLOAD },
	{ IBV_QPT_UD, IBV_WR_SEND, LOCAL_KEY, 9 },
	{ IBV_QPT_UD, IBV_WR_SEND, RECEIVE_SMALL, PAYLOAD },
	{ IBV_QPT_UD, IBV_WR_SEND, RECEIVE_KEY, PAYLOAD },
	{ IBV_QPT_UD, IBV_WR_SEND, REMOTE_KEY, PAYLOAD },
	{ IBV_QPT_UD, IBV_WR_SEND, OVER_MTU, RIG_BYTES },
};

/* A route header goes to the private area, since each device has its own addresses. */
static void offer_receive(struct side *side, uint64_t id, uint32_t length, bool has_wrong_key)
{
	const struct ibv_mr *header = side->mrs[AREA_PRIVATE], *open = side->mrs[AREA_OPEN];
	struct ibv_sge sges[] = {
		{ (uintptr_t)header->addr, side->qp->qp_type == IBV_QPT_UD ? GRH_BYTES : 0,
		  header->lkey },
		{ (uintptr_t)open->addr, length, open->lkey ^ (has_wrong_key ? WRONG_BIT : 0) },
	};
	struct ibv_recv_wr *bad, request = { .wr_id = id, .sg_list = sges, .num_sge = 2 };

	assert_int_equal(side->qp->srq ? ibv_post_srq_recv(side->qp->srq, &request, &bad)
				       : ibv_post_recv(side->qp, &request, &bad),
			 0);
	side->receives++;
}

static struct ibv_wc take(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
	return wc;
}

static bool transmit(struct rig *rig, const struct trial *trial, uint32_t immediate)
{
	const struct ibv_mr *source = rig->sides[0].mrs[AREA_OPEN];
	const struct ibv_mr *target = rig->sides[1].mrs[AREA_OPEN];
	uint32_t wrong = trial->flaw == REMOTE_KEY ? WRONG_BIT : 0;
	struct ibv_sge sge = { (uintptr_t)source->addr, trial->length,
			       source->lkey ^ (trial->flaw == LOCAL_KEY ? WRONG_BIT : 0) };
	struct ibv_send_wr *bad, request = {
		.sg_list = (struct ibv_sge[]){ sge, sge },
		.num_sge = trial->flaw == OVER_MTU ? 2 : trial->length > 0,
		.opcode = trial->opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = immediate,
		.wr.rdma = { (uintptr_t)target->addr, target->rkey ^ wrong },
	};

	if (trial->type == IBV_QPT_UD) {
		request.wr.ud.ah = rig->ah;
		request.wr.ud.remote_qpn = rig->sides[1].qp->qp_num;
		request.wr.ud.remote_qkey = RIG_QKEY ^ wrong;
	}
	assert_int_equal(ibv_post_send(rig->sides[0].qp, &request, &bad), 0);
	/* Which error it is varies with the kernel, and with whether rxe flushes it first. */
	return take(rig->sides[0].qp->send_cq).status == IBV_WC_SUCCESS;
}

static void send_marker(struct rig *rig, const struct trial *trial)
{
	assert_true(transmit(rig, &(struct trial){ trial->type, IBV_WR_SEND_WITH_IMM }, MARKER));
}

/* An empty message follows the trial's. Once that arrives, the other never will. */
static const char *play(struct rig *rig, const struct trial *trial)
{
	struct side *peer = &rig->sides[1];
	const char *story = "sent";

	offer_receive(peer, 1, trial->length - (trial->flaw == RECEIVE_SMALL),
		      trial->flaw == RECEIVE_KEY);
	offer_receive(peer, 2, 0, false);
	if (!transmit(rig, trial, 5))
		return "not sent";
	send_marker(rig, trial);
	for (;;) {
		struct ibv_wc wc = take(peer->qp->recv_cq);

		peer->receives--;
		story = format("%s; %d: %s", story, (int)wc.wr_id, ibv_wc_status_str(wc.status));
		if (wc.status == IBV_WC_LOC_QP_OP_ERR) {
			wait_until(rig_state(rig, 1) == IBV_QPS_ERR);
			return story;
		}
		if (wc.status)
			continue;
		story = format(
			"%s, opcode %d, %u bytes, flags %#x, immediate %u, from the peer: %d",
			story, wc.opcode, wc.byte_len, wc.wc_flags, wc.imm_data,
			wc.src_qp == rig->sides[0].qp->qp_num);
		if (wc.imm_data == MARKER)
			return story;
	}
}

/* A reset leaves an SRQ's receives where they are. */
static void restart(struct rig *rig, const struct trial *trial, unsigned seed)
{
	struct side *peer = &rig->sides[1];
	struct ibv_wc flushed;

	rig_restart(rig, trial->flaw == QP_RIGHT ? 0 : IBV_ACCESS_REMOTE_WRITE, seed);
	while (ibv_poll_cq(peer->qp->recv_cq, 1, &flushed) > 0)
		continue;
	for (; peer->qp->srq && peer->receives; peer->receives--) {
		send_marker(rig, trial);
		assert_int_equal(take(peer->qp->recv_cq).status, IBV_WC_SUCCESS);
	}
	peer->receives = 0;
}

/* Linux 6.1 fails the QP for a datagram that does not fit, and `local` follows later kernels. */
static bool is_outdated(const struct rig *brokered, const struct trial *trial, const char *stock)
{
	return trial->type == IBV_QPT_UD && trial->flaw == RECEIVE_SMALL &&
	       strstr(stock, ibv_wc_status_str(IBV_WC_LOC_QP_OP_ERR)) &&
	       strcmp(device_info(brokered->session).name, "local") == 0;
}

static void compare_kind(struct rbk_session *session, struct rig_kind kind)
{
	struct rig *stock = stock_rig(kind), *brokered = brokered_rig(session, kind);

	for (unsigned i = 0; i < ARRAY_SIZE(trials); i++) {
		if (trials[i].type != kind.type)
			continue;
		restart(stock, &trials[i], i);
		restart(brokered, &trials[i], i);

		const char *expected = play(stock, &trials[i]), *got = play(brokered, &trials[i]);
		if (is_outdated(brokered, &trials[i], expected))
			continue;
		if (strcmp(expected, got) != 0)
			fail_test("trial %u, SRQ %d\n   stock: %s\nbrokered: %s", i, kind.has_srq,
				  expected, got);
		if (memcmp(stock->sides[1].mrs[AREA_OPEN]->addr,
			   brokered->sides[1].mrs[AREA_OPEN]->addr, RIG_BYTES) != 0)
			fail_test("trial %u, SRQ %d: memory differs after: %s", i, kind.has_srq,
				  got);
	}
}

static void compare_with_stock(struct rbk_session *session)
{
	for (int has_srq = 0; has_srq < 2; has_srq++) {
		compare_kind(session, (struct rig_kind){ IBV_QPT_UC, has_srq });
		compare_kind(session, (struct rig_kind){ IBV_QPT_UD, has_srq });
	}
}

TEST(the_relay_behaves_as_stock_verbs_do, NEEDS_VERBS | NEEDS_RELAY)
{
	require_driver("rxe");
	compare_with_stock(open_session());
}

TEST(the_local_device_behaves_as_stock_verbs_do, NEEDS_VERBS | NEEDS_RELAY)
{
	require_driver("rxe");
	compare_with_stock(open_session(.dir = start_daemon(.device = "local")->dir));
}
