/* rbk_qp_modify() against the kernel: the same steps on our QP and on one of stock libibverbs. */
#include <limits.h>

#include "proto/qp.h"
#include "tests/integration/queue/qp-helpers.h"

#define LAST_BIT IBV_QP_DEST_QPN
#define RANDOM_MASKS 4

struct twins {
	struct ibv_qp *ours;
	struct ibv_qp *stock;
	struct ibv_qp_attr attr;
	enum ibv_qp_state state;
	unsigned accepted;
	unsigned refused;
};

static void destroy_stock_qp(void *argument)
{
	struct ibv_qp *qp = argument;
	struct ibv_qp parts = *qp;

	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_destroy_cq(parts.send_cq), 0);
	assert_int_equal(ibv_dealloc_pd(parts.pd), 0);
	assert_int_equal(ibv_close_device(parts.context), 0);
}

static struct ibv_qp *make_stock_qp(enum ibv_qp_type type)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (struct ibv_device **device = devices; device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), test_device()))
			context = ibv_open_device(*device);
	assert_non_null(context);
	ibv_free_device_list(devices);

	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	assert_true(pd && cq);

	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
									  .recv_cq = cq,
									  .cap = { 1, 1, 1, 1, 0 },
									  .qp_type = type });
	assert_non_null(qp);
	defer(destroy_stock_qp, qp);
	return qp;
}

static bool has_drained(struct ibv_qp *stock)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(stock, &attr, IBV_QP_STATE, &init), 0);
	return !attr.sq_draining;
}

/* The kernel lets no QP leave SQD until it has drained. That refusal comes with no fault. */
static bool gets_verdict(struct twins *twins, int mask, int *result)
{
	struct rbk_qp_faults faults = RBK_INIT(rbk_qp_faults);

	*result = rbk_qp_modify(twins->ours, &twins->attr, mask, &faults);
	if (!*result || faults.bad_transition || faults.missing || faults.surplus || faults.invalid)
		return true;
	if (twins->state != IBV_QPS_SQD)
		fail_test("mask %#x was refused with no fault: %s", mask,
			  rbk_last_error()->message);
	return false;
}

static bool step(struct twins *twins, enum ibv_qp_state to, int mask)
{
	int result;

	twins->attr.cur_qp_state = twins->state;
	twins->attr.qp_state = to;
	if (twins->state == IBV_QPS_SQD)
		wait_until(has_drained(twins->stock));

	bool accepted = ibv_modify_qp(twins->stock, &twins->attr, mask) == 0;
	for (uint64_t since = monotonic_ms(); !gets_verdict(twins, mask, &result);)
		if (!keep_waiting(since))
			fail_test("type %d in SQD refuses %s with mask %#x for ever; the kernel %s",
				  twins->ours->qp_type, qp_state_name(to), mask,
				  accepted ? "accepts" : "refuses");
	if (accepted != !result)
		fail_test("%s to %s with mask %#x: the kernel %s, and we say: %s",
			  qp_state_name(twins->state), qp_state_name(to), mask,
			  accepted ? "accepts" : "refuses",
			  result ? rbk_last_error()->message : "accepted");
	if (accepted)
		twins->state = to;
	return accepted;
}

/* RESET, INIT, RTR, RTS and SQD are numbered in the order in which a QP passes through them. */
static void go_to(struct twins *twins, enum ibv_qp_state state)
{
	if (twins->state > state)
		assert_true(step(twins, IBV_QPS_RESET, IBV_QP_STATE));
	while (twins->state != state) {
		enum ibv_qp_state next = state == IBV_QPS_ERR && twins->state != IBV_QPS_RESET
						 ? IBV_QPS_ERR
						 : twins->state + 1;

		assert_true(step(twins, next, usual_mask(twins->ours->qp_type, next)));
	}
}

static void compare(struct twins *twins, enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
	go_to(twins, from);
	if (step(twins, to, mask | IBV_QP_STATE))
		twins->accepted++;
	else
		twins->refused++;
}

/* About one attribute in eight. */
static int random_bits(unsigned short seed[3])
{
	long bits = 2 * LAST_BIT - 1;

	for (int i = 0; i < 3; i++)
		bits &= nrand48(seed);
	return (int)bits;
}

/* Masks near the one that should work say the most: nearly all others are refused. */
static void compare_masks(struct twins *twins, enum ibv_qp_state from, enum ibv_qp_state to)
{
	unsigned short seed[3] = { 0x5eed, (unsigned short)from, (unsigned short)to };
	int base = to == from + 1 ? usual_mask(twins->ours->qp_type, to) : IBV_QP_STATE;
	unsigned accepted_before = twins->accepted;

	compare(twins, from, to, IBV_QP_STATE);
	compare(twins, from, to, usual_mask(twins->ours->qp_type, to));
	for (int i = 0; i < RANDOM_MASKS; i++)
		compare(twins, from, to, base ^ random_bits(seed));
	if (twins->accepted == accepted_before)
		return;
	/* The kernel has this transition, so try each attribute's part in it. */
	for (int bit = IBV_QP_CUR_STATE; bit <= LAST_BIT; bit <<= 1)
		compare(twins, from, to, base ^ bit);
	compare(twins, from, to, base | IBV_QP_RATE_LIMIT);
}

static bool has_sqd(struct twins *twins)
{
	go_to(twins, IBV_QPS_RTS);
	return step(twins, IBV_QPS_SQD, IBV_QP_STATE);
}

static void compare_type(enum ibv_qp_type type, unsigned least_accepted)
{
	require_ib_transport("connecting by hand");

	struct rbk_session *session = open_session();
	struct twins twins = { .ours = make_qp(session, .type = type),
			       .stock = make_stock_qp(type) };

	twins.attr = attributes_towards(session, twins.ours);
	assert_true(step(&twins, IBV_QPS_RESET, IBV_QP_STATE));
	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
		/* No move leads to SQE, and mlx5 has no SQD. */
		if (from == IBV_QPS_SQE || (from == IBV_QPS_SQD && !has_sqd(&twins)))
			continue;
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++)
			compare_masks(&twins, from, to);
	}

	bool with_sqd = has_sqd(&twins);
	assert_in_range(twins.accepted, least_accepted + (with_sqd ? 20 : 0), UINT_MAX);
	assert_in_range(twins.refused, with_sqd ? 400 : 300, UINT_MAX);
}

TEST(accepts_exactly_what_the_kernel_accepts, NEEDS_VERBS)
{
	compare_type(IBV_QPT_RC, 30);
}

TEST(so_do_uc_and_ud_qps, NEEDS_VERBS | NEEDS_ONCE)
{
	compare_type(IBV_QPT_UC, 20);
	compare_type(IBV_QPT_UD, 20);
}
