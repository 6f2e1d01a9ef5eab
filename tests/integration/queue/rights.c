/* What a peer may do: the QP's flags, the region's flags and its bounds. */
#include "tests/support/support.h"

static const struct {
	enum ibv_wr_opcode opcode;
	uint32_t right;
} operations[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static size_t operation_count(void)
{
	return ARRAY_SIZE(operations) - !device_has(IBV_ACCESS_REMOTE_ATOMIC);
}

enum role {
	ACCEPTS,
	CONNECTS,
	IS_PAIRED
};

/* Gives `b` a new QP with this access, connected to a new one of `a`. */
static void reconnect(struct pair *pair, enum role role, uint32_t access)
{
	const struct rbk_qp_opts *opts = RBK_OPTS(rbk_qp_opts, .access = access);

	assert_ok(rbk_qp_destroy(pair->a.qp));
	assert_ok(rbk_qp_destroy(pair->b.qp));
	if (role == IS_PAIRED) {
		assert_ok(rbk_qp_pair(pair->a.session, opts, &pair->a.qp, &pair->b.qp));
		return;
	}
	pair->a.qp = make_qp(pair->a.session, .access = REMOTE_ALL);
	pair->b.qp = make_qp_with(pair->b.session, opts);
	if (role == ACCEPTS)
		connect_ends(&pair->a, &pair->b);
	else
		connect_ends(&pair->b, &pair->a);
}

static void assert_each_flag_gates_its_operation(enum role role)
{
	require_qp_rights();

	struct pair pair = role == IS_PAIRED ? make_pair(NULL) : connect_pair(NULL);

	for (size_t denied = 0; denied < operation_count(); denied++) {
		uint32_t access = REMOTE_ALL & ~operations[denied].right;

		reconnect(&pair, role, access);
		assert_int_equal(qp_info(pair.b.qp).access, access);
		for (size_t i = 0; i < operation_count(); i++)
			if (i != denied)
				assert_int_equal(
					attempt(operations[i].opcode, &pair.a, &pair.b.region),
					IBV_WC_SUCCESS);
		fill_pattern(pair.a.bytes, 8, 1);
		fill_pattern(pair.b.bytes, 8, 2);
		assert_int_equal(attempt(operations[denied].opcode, &pair.a, &pair.b.region),
				 IBV_WC_REM_INV_REQ_ERR);
		assert_pattern(pair.a.bytes, 8, 1);
		assert_pattern(pair.b.bytes, 8, 2);
	}
}

TEST(an_accepting_qp_allows_exactly_its_flags)
{
	assert_each_flag_gates_its_operation(ACCEPTS);
}

TEST(a_connecting_qp_allows_exactly_its_flags)
{
	assert_each_flag_gates_its_operation(CONNECTS);
}

TEST(a_paired_qp_allows_exactly_its_flags)
{
	assert_each_flag_gates_its_operation(IS_PAIRED);
}

TEST(a_qp_allows_only_sends_by_default)
{
	struct pair pair = connect_pair(RBK_OPTS(rbk_qp_opts));

	assert_int_equal(qp_info(pair.b.qp).access, 0);
	post_receive(&pair.b, 1, 0, 8);
	assert_int_equal(attempt(IBV_WR_SEND, &pair.a, NULL), IBV_WC_SUCCESS);
	if (!device_is_iwarp())
		assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &pair.b.region),
				 IBV_WC_REM_INV_REQ_ERR);
}

TEST(a_region_allows_exactly_its_flags)
{
	struct pair pair = make_pair(NULL);

	for (size_t denied = 0; denied < operation_count(); denied++) {
		struct rbk_descriptor region = describe(
			make_region(pair.b.session, 4096, ACCESS_ALL & ~operations[denied].right));

		for (size_t i = 0; i < operation_count(); i++)
			if (i != denied)
				assert_int_equal(attempt(operations[i].opcode, &pair.a, &region),
						 IBV_WC_SUCCESS);
		assert_access_fails(operations[denied].opcode, &pair.a, &region);
		reconnect(&pair, IS_PAIRED, REMOTE_ALL);
	}
}

TEST(a_region_ends_at_its_length_and_not_at_its_page)
{
	struct pair pair = make_pair(NULL);
	struct rbk_descriptor region = describe(make_region(pair.b.session, 100, ACCESS_ALL));

	region.address += 92;
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &region), IBV_WC_SUCCESS);
	region.address++;
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &region);
	wait_until(qp_info(pair.a.qp).state == IBV_QPS_ERR);
}
