/* The device's own memory windows, through the verbs. */
#include "tests/integration/region/mw-helpers.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define REGION_BYTES 4096
#define OFFSET 1000
#define LENGTH 500

struct bound {
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	uint8_t *bytes;
	struct rbk_descriptor remote;
};

/* Binds through `b`, for writes, to a new region that itself allows peers nothing. */
static struct bound bind_window(const struct pair *pair, enum ibv_mw_type type)
{
	struct ibv_mr *mr = make_region(pair->b.session, REGION_BYTES,
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(mr->pd, type);
	uint8_t *bytes = (uint8_t *)mr->addr + OFFSET;
	struct ibv_mw_bind_info info = { mr, (uintptr_t)bytes, LENGTH, IBV_ACCESS_REMOTE_WRITE };
	struct rbk_descriptor remote = { .address = info.addr, .length = LENGTH };

	assert_non_null(mw);
	if (type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };

		assert_int_equal(ibv_bind_mw(pair->b.qp, mw, &bind), 0);
		remote.rkey = mw->rkey;
	} else {
		remote.rkey = ibv_inc_rkey(mw->rkey);
		post(&pair->b, &(struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW,
						      .send_flags = IBV_SEND_SIGNALED,
						      .bind_mw = { mw, remote.rkey, info } });
	}
	expect_success(pair->b.qp->send_cq);
	return (struct bound){ mr, mw, bytes, remote };
}

TEST(type_1_allows_its_rights_until_deallocated)
{
	require_access(IBV_ACCESS_MW_BIND);

	struct pair pair = make_pair(NULL);
	struct bound bound = bind_window(&pair, IBV_MW_TYPE_1);

	assert_write_lands(&pair, &bound.remote, 0, bound.bytes);
	assert_denied(&pair, IBV_WR_RDMA_WRITE,
		      at_offset(&bound.remote, REGION_BYTES - OFFSET - 7));
	/*
	 * Linux's rxe checks an access against the region's bounds, and not against the window's.
	 */
	if (!driver_is("rxe"))
		assert_exposes_exactly(&pair, &bound.remote, bound.bytes, LENGTH);
	assert_denied(&pair, IBV_WR_RDMA_READ, &bound.remote);
	assert_int_equal(ibv_dealloc_mw(bound.mw), 0);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &bound.remote);
	assert_ok(rbk_region_release(bound.mr));
}

TEST(type_2_allows_writes_until_invalidated)
{
	require_type_2_windows();

	struct pair pair = make_pair(NULL);

	if (type_2_is_refused(pair.b.session, pair.b.mr->pd))
		return;

	struct bound bound = bind_window(&pair, IBV_MW_TYPE_2);

	assert_write_lands(&pair, &bound.remote, LENGTH - 8, bound.bytes);
	post(&pair.b, &(struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV,
					     .send_flags = IBV_SEND_SIGNALED,
					     .invalidate_rkey = bound.remote.rkey });
	expect_success(pair.b.qp->send_cq);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &bound.remote);
	assert_int_equal(ibv_dealloc_mw(bound.mw), 0);
	assert_ok(rbk_region_release(bound.mr));
}

TEST(type_2_serves_only_the_qp_that_bound_it)
{
	require_type_2_windows();

	struct pair pair = make_pair(NULL), other = make_pair(NULL);

	if (type_2_is_refused(pair.b.session, pair.b.mr->pd))
		return;

	struct bound bound = bind_window(&pair, IBV_MW_TYPE_2);

	assert_denied(&other, IBV_WR_RDMA_WRITE, &bound.remote);
	assert_write_lands(&pair, &bound.remote, 0, bound.bytes);
}

TEST(a_region_without_mw_bind_takes_none)
{
	require_access(IBV_ACCESS_MW_BIND);

	struct pair pair = make_pair(NULL);
	struct ibv_mw *mw = ibv_alloc_mw(pair.b.mr->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .bind_info = { pair.b.mr, (uintptr_t)pair.b.bytes, LENGTH,
						   IBV_ACCESS_REMOTE_WRITE } };

	assert_non_null(mw);
	assert_int_equal(ibv_bind_mw(pair.b.qp, mw, &bind), EINVAL);
	assert_contains(rbk_last_error()->message, "mw-bind");
	assert_data_moves(&pair);
}

TEST(a_bound_one_keeps_its_region_from_being_released)
{
	require_access(IBV_ACCESS_MW_BIND);

	struct pair pair = make_pair(NULL);
	struct bound bound = bind_window(&pair, IBV_MW_TYPE_1);

	assert_refused(rbk_region_release(bound.mr), EBUSY, RBK_E_IN_USE, "window");
	assert_write_lands(&pair, &bound.remote, 0, bound.bytes);
	assert_int_equal(ibv_dealloc_mw(bound.mw), 0);
	assert_ok(rbk_region_release(bound.mr));
}

TEST(a_bound_one_ends_with_its_session)
{
	require_access(IBV_ACCESS_MW_BIND);
	share_one_pd();

	struct pair pair = make_pair(NULL), other = make_pair(NULL);
	struct bound bound = bind_window(&pair, IBV_MW_TYPE_1);

	assert_write_lands(&other, &bound.remote, 0, bound.bytes);
	close_session(pair.b.session);
	assert_denied(&other, IBV_WR_RDMA_WRITE, &bound.remote);
	assert_int_equal(daemon_status(shared_daemon())->regions, 2);
}
