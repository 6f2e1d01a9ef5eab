/* Unreliable-connected QPs. */
#include "tests/integration/queue/qp-helpers.h"
#include "tests/integration/region/kept-helpers.h"

#define UC_OPTS RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE)

/* Nothing is acknowledged, so only a later send shows that a write has been dealt with. */
static void write_and_send(const struct pair *pair, const struct rbk_descriptor *target)
{
	fill_pattern(pair->a.bytes, 3000, 1);
	post_receive(&pair->b, 1, 8192, 8);
	post(&pair->a, make_request(IBV_WR_RDMA_WRITE, &pair->a, 3000, target));
	expect_success(pair->a.qp->send_cq);
	post(&pair->a, make_request(IBV_WR_SEND, &pair->a, 8, target));
	expect_success(pair->a.qp->send_cq);
	assert_int_equal(expect_success(pair->b.qp->recv_cq).byte_len, 8);
}

TEST(it_writes_and_sends_but_does_not_read)
{
	require_ib_transport("UC QPs");

	struct pair pair = make_pair(UC_OPTS);

	write_and_send(&pair, &pair.b.region);
	assert_pattern(pair.b.bytes, 3000, 1);
	assert_refused(rbk_post_read(pair.a.qp, 1, pair.a.mr, pair.a.bytes, 8, &pair.b.region, 0),
		       EINVAL, RBK_E_BAD_WORK_REQUEST, "UC QP");
	assert_refused(
		rbk_connect(make_qp_with(pair.a.session, UC_OPTS), free_address(), NULL, NULL),
		EINVAL, RBK_E_INVALID_ARGUMENT, "rbk_qp_connect");
}

TEST(its_peer_does_not_reach_a_released_region)
{
	require_ib_transport("UC QPs");
	delete_at_end("cache");

	struct pair pair = { make_end(open_session(), UC_OPTS), make_end(open_session(), UC_OPTS) };
	struct ibv_mr *mr = keep(pair.b.session, "cache");
	struct rbk_descriptor released = describe(mr);

	assert_ok(rbk_region_release(mr));
	join_by_hand(&pair, NULL, NULL);
	write_and_send(&pair, &released);
	assert_true(is_zero(keep(pair.a.session, "cache")->addr, 3000));
}
