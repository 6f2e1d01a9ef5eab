/* What mlx5_ib or an adapter does, and the model only when it is told to. */
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/device/network-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

#define PARAMETERS "/sys/module/mlx5_model/parameters/"
#define REMEMBERED_KEYS 8

static void switch_off(void *parameter)
{
	shell("echo 0 >" PARAMETERS "%s", (const char *)parameter);
}

static void switch_on(const char *parameter)
{
	require_model();
	defer(switch_off, (void *)parameter);
	shell("echo 1 >" PARAMETERS "%s", parameter);
}

TEST(a_new_window_gets_no_key_that_was_lately_revoked)
{
	struct rbk_descriptor remotes[REMEMBERED_KEYS + 3];

	switch_on("reuses_keys");

	struct pair pair = make_pair(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(remotes); i++) {
		struct rbk_window *window;

		assert_ok(rbk_window_create(pair.b.mr, 0, 4096, IBV_ACCESS_REMOTE_WRITE, NULL,
					    &window));
		assert_ok(rbk_window_describe(window, &remotes[i]));
		for (size_t back = 1; back <= MIN(i, REMEMBERED_KEYS); back++)
			assert_int_not_equal(remotes[i].rkey, remotes[i - back].rkey);
		if (i == 1) {
			assert_denied(&pair, IBV_WR_RDMA_WRITE, &remotes[0]);
			assert_write_lands(&pair, &remotes[1], 0, pair.b.bytes);
		}
		assert_ok(rbk_window_revoke(window));
	}
	/* An older one does return, so the model has been offering them. */
	assert_int_equal(remotes[REMEMBERED_KEYS + 1].rkey, remotes[0].rkey);
}

TEST(a_fresh_rkey_is_none_of_the_earlier_ones)
{
	switch_on("reuses_keys");
	delete_at_end("cache");

	struct rbk_session *session = open_session();
	struct rbk_descriptor first = leave_kept(session, "cache");
	struct ibv_mr *mr = keep(session, "cache", .flags = RBK_REGION_FRESH_RKEY);
	struct rbk_descriptor second = describe(mr);

	assert_ok(rbk_region_release(mr));
	mr = keep(session, "cache", .flags = RBK_REGION_FRESH_RKEY);

	struct rbk_descriptor third = describe(mr);
	struct pair pair = pair_in(session);
	assert_int_not_equal(second.rkey, first.rkey);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &first);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &second);
	assert_write_lands(&pair, &third, 0, mr->addr);
}

TEST(an_adapter_that_reports_no_atomics_is_given_none, NEEDS_DIRECT)
{
	/* The shared daemon has asked the device by the time that it answers. */
	daemon_status(shared_daemon());
	switch_on("swaps_atomics");
	start_broker();

	struct rbk_session *session = open_session();
	struct ibv_mr *mr;
	struct ibv_qp *qps[2];

	assert_ok(rbk_region_create(session, 8, IBV_ACCESS_LOCAL_WRITE, NULL, &mr));
	assert_ok(rbk_qp_pair(session, NULL, &qps[0], &qps[1]));

	struct ibv_sge sge = { (uintptr_t)mr->addr, 8, mr->lkey };
	struct ibv_send_wr add = { .sg_list = &sge,
				   .num_sge = 1,
				   .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD };
	assert_refused(rbk_post_send_list(qps[0], &add, NULL), EINVAL, RBK_E_BAD_WORK_REQUEST,
		       "has no atomics");
}
