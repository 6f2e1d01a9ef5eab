/* A read-only share, against a client that sends its own commands to the kernel. */
#include <sys/mman.h>

#include "lib/region/region.h"
#include "tests/integration/device/direct-helpers.h"
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/device/network-helpers.h"
#include "tests/integration/region/kept-helpers.h"

#define MODEL_WIDENS "/sys/module/mlx5_model/parameters/widens"

/* Whether the kernel takes it or not. */
#define try_command(pd, name, ...)                                                                 \
	({                                                                                         \
		CLEANUP(close_fd) int fd_ = copy_context_fd(pd);                                   \
		uverbs_invoke(fd_, driver_is("rxe") ? RDMA_DRIVER_RXE : RDMA_DRIVER_MLX5,          \
			      &(struct uverbs_call){ IB_USER_VERBS_CMD_##name, __VA_ARGS__ });     \
	})

static struct ibv_mr *share_read_only(void)
{
	use_policy(three_domains());

	struct rbk_session *owner = open_session();
	struct ibv_mr *own = keep(owner, "cache");

	fill_pattern(own->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_share(owner, "cache", "guest", RBK_SHARE_READ_ONLY));
	return own;
}

static void assert_cannot_write_with(struct pair *pair, const struct ibv_mr *lent, uint32_t rkey)
{
	struct rbk_descriptor target = { .address = (uintptr_t)lent->addr, .rkey = rkey };

	fill_pattern(pair->a.bytes, 8, 2);
	assert_denied(pair, IBV_WR_RDMA_WRITE, &target);
}

static void assert_cannot_widen(struct pair *pair, const struct ibv_mr *lent, uint32_t flags)
{
	struct ib_uverbs_rereg_mr in = { .mr_handle = lent->handle,
					 .flags = IBV_REREG_MR_CHANGE_ACCESS | flags,
					 .start = (uintptr_t)lent->addr,
					 .length = lent->length,
					 .hca_va = (uintptr_t)lent->addr,
					 .pd_handle = lent->pd->handle,
					 .access_flags = ACCESS_ALL };
	struct ib_uverbs_rereg_mr_resp out;

	assert_int_not_equal(try_command(lent->pd, REREG_MR, UVERBS_IN(in), UVERBS_OUT(out)), 0);
	assert_cannot_write_with(pair, lent, lent->rkey);
}

TEST(it_cannot_add_rights_register_it_again_or_bind_a_window, NEEDS_DIRECT)
{
	struct ibv_mr *own = share_read_only(), *lent;
	struct rbk_session *guest = open_session(.domain = "guest");

	if (try_shared(guest, "cache", &lent) < 0) {
		assert_contains(rbk_last_error()->message, "this kernel would let");
		test_not_applicable(
			"this kernel lets an MR gain write rights, so there are no keys");
	}

	struct pair pair = pair_in(guest);
	assert_cannot_widen(&pair, lent, 0);
	assert_cannot_widen(&pair, lent, IBV_REREG_MR_CHANGE_PD);
	assert_cannot_widen(&pair, lent, IBV_REREG_MR_CHANGE_TRANSLATION);

	struct ib_uverbs_reg_mr again = { .start = (uintptr_t)lent->addr,
					  .length = lent->length,
					  .hca_va = (uintptr_t)lent->addr,
					  .pd_handle = lent->pd->handle,
					  .access_flags = ACCESS_ALL };
	struct ib_uverbs_reg_mr_resp made;
	assert_int_equal(try_command(lent->pd, REG_MR, UVERBS_IN(again), UVERBS_OUT(made)),
			 -EFAULT);
	assert_int_equal(mprotect(lent->addr, lent->length, PROT_READ | PROT_WRITE), -1);

	/* The library would refuse this bind, so it is told that the region allows it. */
	struct ibv_mw *mw = ibv_alloc_mw(lent->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { lent, (uintptr_t)lent->addr, 64,
						   IBV_ACCESS_REMOTE_WRITE } };
	struct ibv_wc wc;
	container_of(lent, struct region, mr)->descriptor.access = ACCESS_ALL | IBV_ACCESS_MW_BIND;
	assert_non_null(mw);
	assert_int_equal(ibv_bind_mw(pair.b.qp, mw, &bind), 0);
	assert_ok(rbk_cq_wait(pair.b.qp->send_cq, WAIT_LIMIT_MS, &wc));
	reset_pair(&pair, REMOTE_ALL);
	assert_cannot_write_with(&pair, lent, mw->rkey);
	assert_pattern(own->addr, KEPT_BYTES, 1);
}

static void stop_widening(void *unused)
{
	(void)unused;
	shell("echo 0 >" MODEL_WIDENS);
}

TEST(a_kernel_that_would_add_rights_gives_it_no_keys, NEEDS_DIRECT | NEEDS_GUEST)
{
	require_model();
	defer(stop_widening, NULL);
	shell("echo 1 >" MODEL_WIDENS);
	share_read_only();

	struct rbk_session *guest = open_session(.domain = "guest");
	struct ibv_mr *lent;

	assert_refused(try_shared(guest, "cache", &lent), EOPNOTSUPP, RBK_E_UNSUPPORTED,
		       "datapath = relay");
	assert_ok(rbk_region_open(
		guest, "cache",
		RBK_OPTS(rbk_region_opts, .owner = "owner", .flags = RBK_REGION_NO_KEYS), &lent));
	assert_pattern(lent->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_share(open_session(), "cache", "guest", RBK_SHARE_WRITABLE));
	open_shared(guest, "cache");
}
