#include "tests/integration/queue/differential-rig.h"

#include "tests/integration/queue/qp-helpers.h"
#include "tests/integration/region/mw-helpers.h"

#define DEPTH 8

static const uint32_t rights[AREA_COUNT] = {
	[AREA_OPEN] = IBV_ACCESS_LOCAL_WRITE | REMOTE_READ_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
		      IBV_ACCESS_MW_BIND,
	[AREA_READ_ONLY] = IBV_ACCESS_REMOTE_READ,
	[AREA_PRIVATE] = IBV_ACCESS_LOCAL_WRITE,
};

static struct ibv_ah_attr path_to_self(struct rbk_session *session)
{
	return attributes_towards(session, make_qp(session)).ah_attr;
}

static void add_window(struct side *side)
{
	side->window = ibv_alloc_mw(side->mrs[AREA_OPEN]->pd, IBV_MW_TYPE_2);
	assert_non_null(side->window);
}

struct rig *brokered_rig(struct rbk_session *session, struct rig_kind kind)
{
	struct rig *rig = allocate(sizeof(*rig));

	rig->session = session;
	rig->path = path_to_self(session);
	for (struct side *side = rig->sides; side < rig->sides + 2; side++) {
		struct ibv_srq *srq = NULL;

		if (kind.has_srq)
			assert_ok(rbk_srq_create(
				session, RBK_OPTS(rbk_srq_opts, .depth = DEPTH, .sge = RIG_SGES),
				&srq));
		side->qp = make_qp(session, .type = kind.type, .srq = srq,
				   .send_cq = make_cq(session, DEPTH),
				   .recv_cq = make_cq(session, DEPTH), .send_depth = DEPTH,
				   .recv_depth = srq ? 0 : DEPTH, .send_sge = RIG_SGES,
				   .recv_sge = srq ? 0 : RIG_SGES, .max_inline = RIG_INLINE);
		for (int area = 0; area < AREA_COUNT; area++)
			side->mrs[area] = make_region(session, RIG_BYTES, rights[area]);
		if (!type_2_is_refused(session, side->mrs[AREA_OPEN]->pd))
			add_window(side);
	}
	if (kind.type == IBV_QPT_UD)
		assert_ok(rbk_ah_create(rig->sides[0].qp->pd, &rig->path, &rig->ah));
	return rig;
}

static void make_stock_side(struct side *side, struct ibv_pd *pd, struct rig_kind kind)
{
	struct ibv_srq_init_attr shared = { .attr = { DEPTH, RIG_SGES } };
	struct ibv_qp_init_attr attr = {
		.send_cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0),
		.recv_cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0),
		.cap = { DEPTH, DEPTH, RIG_SGES, RIG_SGES, RIG_INLINE },
		.srq = kind.has_srq ? ibv_create_srq(pd, &shared) : NULL,
		.qp_type = kind.type,
	};

	assert_true(attr.send_cq && attr.recv_cq && kind.has_srq == !!attr.srq);
	side->qp = ibv_create_qp(pd, &attr);
	assert_non_null(side->qp);
	for (int area = 0; area < AREA_COUNT; area++) {
		void *bytes = allocate_shared(RIG_BYTES);

		side->mrs[area] =
			ibv_reg_mr_iova2(pd, bytes, RIG_BYTES, (uintptr_t)bytes, rights[area]);
		assert_non_null(side->mrs[area]);
	}
	add_window(side);
}

static void close_stock_rig(void *argument)
{
	struct rig *rig = argument;
	struct ibv_pd *pd = rig->sides[0].qp->pd;
	struct ibv_context *context = pd->context;

	for (struct side *side = rig->sides; side < rig->sides + 2; side++) {
		struct ibv_cq *send_cq = side->qp->send_cq, *recv_cq = side->qp->recv_cq;
		struct ibv_srq *srq = side->qp->srq;

		ibv_dealloc_mw(side->window);
		ibv_destroy_qp(side->qp);
		if (srq)
			ibv_destroy_srq(srq);
		ibv_destroy_cq(send_cq);
		ibv_destroy_cq(recv_cq);
		for (int area = 0; area < AREA_COUNT; area++)
			ibv_dereg_mr(side->mrs[area]);
	}
	if (rig->ah)
		ibv_destroy_ah(rig->ah);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
}

struct rig *stock_rig(struct rig_kind kind)
{
	struct rig *rig = allocate(sizeof(*rig));
	struct ibv_pd *pd = ibv_alloc_pd(open_stock_device());

	assert_non_null(pd);
	rig->path = path_to_self(open_session());
	make_stock_side(&rig->sides[0], pd, kind);
	make_stock_side(&rig->sides[1], pd, kind);
	if (kind.type == IBV_QPT_UD)
		assert_non_null(rig->ah = ibv_create_ah(pd, &rig->path));
	defer(close_stock_rig, rig);
	return rig;
}

static void modify(struct rig *rig, int side, struct ibv_qp_attr attr, enum ibv_qp_state state,
		   int mask)
{
	attr.qp_state = state;
	if (rig->session)
		assert_ok(rbk_qp_modify(rig->sides[side].qp, &attr, mask, NULL));
	else
		assert_int_equal(ibv_modify_qp(rig->sides[side].qp, &attr, mask), 0);
}

void rig_move(struct rig *rig, int side, enum ibv_qp_state state)
{
	modify(rig, side, (struct ibv_qp_attr){ 0 }, state, IBV_QP_STATE);
}

enum ibv_qp_state rig_state(struct rig *rig, int side)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	if (rig->session)
		return qp_info(rig->sides[side].qp).state;
	assert_int_equal(ibv_query_qp(rig->sides[side].qp, &attr, IBV_QP_STATE, &unused), 0);
	return attr.qp_state;
}

void rig_restart(struct rig *rig, uint32_t access, unsigned seed)
{
	static const int masks[][3] = {
		[IBV_QPT_RC] = { TO_INIT, TO_RTR, TO_RTS },
		[IBV_QPT_UC] = { TO_INIT,
				 TO_RTR & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
				 IBV_QP_STATE | IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { TO_INIT ^ IBV_QP_ACCESS_FLAGS ^ IBV_QP_QKEY, IBV_QP_STATE,
				 IBV_QP_STATE | IBV_QP_SQ_PSN },
	};
	const int *mask = masks[rig->sides[0].qp->qp_type];

	rig_move(rig, 0, IBV_QPS_RESET);
	rig_move(rig, 1, IBV_QPS_RESET);
	for (int side = 0; side < 2; side++) {
		/* With no RNR retries, a missing receive fails at once. */
		struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_256,
					    .dest_qp_num = rig->sides[!side].qp->qp_num,
					    .qp_access_flags = access,
					    .qkey = RIG_QKEY,
					    .ah_attr = rig->path,
					    .max_rd_atomic = 2,
					    .max_dest_rd_atomic = 2,
					    .min_rnr_timer = 1,
					    .port_num = rig->path.port_num,
					    .timeout = 18,
					    .retry_cnt = 3 };

		modify(rig, side, attr, IBV_QPS_INIT, mask[0]);
		modify(rig, side, attr, IBV_QPS_RTR, mask[1]);
		modify(rig, side, attr, IBV_QPS_RTS, mask[2]);
		for (int area = 0; area < AREA_COUNT; area++)
			fill_pattern(rig->sides[side].mrs[area]->addr, RIG_BYTES, seed++);
	}
}

bool same_memory(const struct rig *one, const struct rig *other)
{
	for (int side = 0; side < 2; side++)
		for (int area = 0; area < AREA_COUNT; area++)
			if (memcmp(one->sides[side].mrs[area]->addr,
				   other->sides[side].mrs[area]->addr, RIG_BYTES) != 0)
				return false;
	return true;
}
