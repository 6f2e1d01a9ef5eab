/* A direct client that uses its context fd behind the daemon's back harms only its own domain. */
#include <rdma/rdma_user_rxe.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/integration/device/direct-helpers.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/memory.h"

struct objects {
	struct rbk_session *session;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

static struct objects make_objects(struct rbk_session *session)
{
	struct objects objects = { session, make_region(session, 4096, ACCESS_ALL), NULL, NULL,
				   NULL };

	objects.mw = ibv_alloc_mw(objects.mr->pd, IBV_MW_TYPE_1);
	assert_non_null(objects.mw);
	objects.cq = make_cq(session, 4);
	objects.qp = make_qp(session, .send_cq = objects.cq);
	return objects;
}

static void deregister(const struct ibv_mr *mr)
{
	struct ib_uverbs_dereg_mr in = { .mr_handle = mr->handle };

	command(mr->pd, DEREG_MR, UVERBS_IN(in));
}

/* It fails unless all four are still there. */
static void destroy_in_secret(const struct objects *objects)
{
	struct ib_uverbs_destroy_qp qp = { .qp_handle = objects->qp->handle };
	struct ib_uverbs_destroy_cq cq = { .cq_handle = objects->cq->handle };
	struct ib_uverbs_dealloc_mw mw = { .mw_handle = objects->mw->handle };
	struct ib_uverbs_destroy_qp_resp qp_out;
	struct ib_uverbs_destroy_cq_resp cq_out;

	command(objects->mr->pd, DESTROY_QP, UVERBS_IN(qp), UVERBS_OUT(qp_out));
	command(objects->mr->pd, DESTROY_CQ, UVERBS_IN(cq), UVERBS_OUT(cq_out));
	command(objects->mr->pd, DEALLOC_MW, UVERBS_IN(mw));
	deregister(objects->mr);
}

static uint32_t create_cq_in_secret(struct ibv_pd *pd, uint64_t id)
{
	struct ib_uverbs_create_cq in = { .user_handle = id, .cqe = 1, .comp_channel = -1 };
	struct ib_uverbs_create_cq_resp out;
	struct rxe_create_cq_resp ring;

	command(pd, CREATE_CQ, UVERBS_IN(in), UVERBS_OUT(out), UVERBS_DRIVER_OUT(ring));
	return out.cq_handle;
}

struct secret_qp {
	uint32_t handle;
	struct mminfo receives;
};

static struct secret_qp create_qp_in_secret(struct ibv_pd *pd, uint32_t send_cq, uint32_t recv_cq)
{
	struct ib_uverbs_create_qp in = { .pd_handle = pd->handle,
					  .send_cq_handle = send_cq,
					  .recv_cq_handle = recv_cq,
					  .max_send_wr = 1,
					  .max_recv_wr = 8,
					  .qp_type = IBV_QPT_RC };
	struct ib_uverbs_create_qp_resp out;
	struct rxe_create_qp_resp rings;

	command(pd, CREATE_QP, UVERBS_IN(in), UVERBS_OUT(out), UVERBS_DRIVER_OUT(rings));
	return (struct secret_qp){ out.qp_handle, rings.rq_mi };
}

TEST(what_it_destroyed_is_not_charged_for_after_its_session, NEEDS_DIRECT)
{
	add_bystander(shared_daemon());

	struct pair sibling = make_pair(NULL);
	struct footprint before = take_footprint(shared_daemon());
	struct objects objects = make_objects(open_session());

	destroy_in_secret(&objects);
	assert_int_equal(qp_info(objects.qp).state, IBV_QPS_ERR);
	close_session(objects.session);
	await_footprint(&before);
	assert_data_moves(&sibling);
}

TEST(its_stale_handles_do_not_reach_the_objects_that_now_have_them, NEEDS_DIRECT)
{
	share_one_pd();
	add_bystander(shared_daemon());

	struct objects stale = make_objects(open_session());
	struct ibv_qp *qp;

	destroy_in_secret(&stale);

	struct objects heirs = make_objects(open_session());
	assert_int_equal(heirs.mr->handle, stale.mr->handle);
	assert_int_equal(heirs.qp->handle, stale.qp->handle);
	assert_int_equal(qp_info(stale.qp).state, IBV_QPS_ERR);
	assert_refused(
		rbk_qp_create(stale.session, RBK_OPTS(rbk_qp_opts, .send_cq = stale.cq), &qp), EIO,
		RBK_E_DEVICE_FAILURE);
	close_session(stale.session);
	assert_int_equal(qp_info(heirs.qp).state, IBV_QPS_INIT);
	destroy_in_secret(&heirs);
}

TEST(nothing_goes_into_the_pd_that_now_has_the_handle_of_its_own, NEEDS_DIRECT)
{
	struct rbk_session *stale = open_session();
	struct ibv_mr *mr = make_region(stale, 4096, ACCESS_ALL);
	struct ibv_pd *pd = mr->pd;
	struct ib_uverbs_dealloc_pd in = { .pd_handle = pd->handle };
	struct ibv_qp *qp;

	assert_ok(rbk_region_release(mr));
	command(pd, DEALLOC_PD, UVERBS_IN(in));
	assert_int_equal(make_region(open_session(), 4096, ACCESS_ALL)->pd->handle, pd->handle);
	assert_refused(rbk_region_create(stale, 4096, ACCESS_ALL, NULL, &mr), EIO,
		       RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_qp_create(stale, NULL, &qp), EIO, RBK_E_DEVICE_FAILURE);
}

TEST(its_own_objects_under_the_daemons_handles_go_with_the_context, NEEDS_DIRECT)
{
	require_driver("rxe");

	const struct pair *bystander = add_bystander(shared_daemon());
	struct objects objects = make_objects(open_session());

	destroy_in_secret(&objects);
	assert_int_equal(create_cq_in_secret(objects.mr->pd, 0), objects.mr->handle);
	for (int i = 0; i < 3; i++)
		create_cq_in_secret(objects.mr->pd, 0);
	assert_int_equal(qp_info(objects.qp).state, IBV_QPS_ERR);
	assert_refused(rbk_region_release(objects.mr), EIO, RBK_E_DEVICE_FAILURE);
	assert_served(bystander);
}

TEST(a_guest_that_deregisters_a_share_does_not_fail_its_owner, NEEDS_DIRECT)
{
	struct pair owner = pair_with_session(open_other_domain(OTHER_UID));
	struct ibv_mr *own = make_region(owner.a.session, 4096, ACCESS_ALL, .name = "lent");
	struct rbk_descriptor region = describe(own);
	const char *guest = format("%u", geteuid());
	struct ibv_mr *lent;

	assert_ok(rbk_region_share(owner.a.session, "lent", guest, RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(open_session(), "lent",
				  RBK_OPTS(rbk_region_opts, .owner = format("%u", OTHER_UID)),
				  &lent));
	deregister(lent);
	assert_ok(rbk_region_unshare(owner.a.session, "lent", guest));
	assert_write_lands(&owner, &region, 0, own->addr);
}

TEST(without_its_pd_the_domain_is_refused_until_it_lets_go, NEEDS_DIRECT)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct ibv_pd *pd = mr->pd;
	struct ib_uverbs_dealloc_pd in = { .pd_handle = pd->handle };
	struct ibv_qp *qp;

	assert_ok(rbk_region_release(mr));
	command(pd, DEALLOC_PD, UVERBS_IN(in));
	assert_refused(rbk_region_create(session, 4096, ACCESS_ALL, NULL, &mr), EIO,
		       RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_qp_create(session, NULL, &qp), EIO, RBK_E_DEVICE_FAILURE);
	assert_served(bystander);
	close_session(session);
	make_region(open_session(), 4096, ACCESS_ALL);
}

/* A worker that waits for a busy CQ sleeps 200 times, and 8 of them work for a domain. */
TEST(cqs_that_it_keeps_busy_are_not_waited_for_one_by_one, NEEDS_DIRECT | NEEDS_ONCE)
{
	require_driver("rxe");

	const struct pair *bystander = add_bystander(shared_daemon());
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_region(session, 4096, ACCESS_ALL)->pd;
	pid_t daemon = shared_daemon()->process->pid;
	const uint64_t count = 32;

	for (uint64_t i = 0; i < count / 2; i++)
		create_qp_in_secret(pd, make_cq(session, 1)->handle, make_cq(session, 1)->handle);

	CLEANUP(close_fd) int kept = assert_sys(dup(context_fd(pd)));
	uint64_t sleeps = count_sleeps(daemon);
	assert_sys(shutdown(session->transport.socket, SHUT_WR));
	assert_served(bystander);
	expect_event(session, RBK_EVENT_SESSION_LOST);
	assert_in_range(count_sleeps(daemon) - sleeps, 200, 200 * count * 3 / 4);
	make_region(open_session(), 4096, ACCESS_ALL);
}

/* Flushes receives into a CQ of its own that has no room for them. */
static void forge_overrun(struct ibv_pd *pd, struct ibv_cq *named)
{
	uint32_t cq = create_cq_in_secret(pd, cq_of(named)->object.id);
	struct secret_qp qp = create_qp_in_secret(pd, cq, cq);
	struct ib_uverbs_modify_qp modify = { .qp_handle = qp.handle,
					      .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX |
							   IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
					      .qp_state = IBV_QPS_INIT,
					      .port_num = 1 };
	struct rxe_queue_buf *ring = mmap(NULL, qp.receives.size, PROT_READ | PROT_WRITE,
					  MAP_SHARED, context_fd(pd), (off_t)qp.receives.offset);

	assert_ptr_not_equal(ring, MAP_FAILED);
	command(pd, MODIFY_QP, UVERBS_IN(modify));
	ring->producer_index = 4;
	modify.attr_mask = IBV_QP_STATE;
	modify.qp_state = IBV_QPS_ERR;
	command(pd, MODIFY_QP, UVERBS_IN(modify));
	assert_sys(munmap(ring, qp.receives.size));
}

TEST(an_event_that_it_forges_reaches_only_its_own_domain, NEEDS_DIRECT)
{
	require_driver("rxe");

	const struct pair *bystander = add_bystander(shared_daemon());
	struct objects own = make_objects(open_session());

	forge_overrun(own.mr->pd, bystander->a.qp->send_cq);
	forge_overrun(own.mr->pd, own.cq);
	assert_ptr_equal(expect_event(own.session, RBK_EVENT_CQ_ERROR)->cq, own.cq);
	assert_served(bystander);
}
