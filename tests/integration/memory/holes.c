/* Clients that punch holes in memory that they share with the daemon. No seal can prevent it. */
#include <sys/mman.h>

#include "lib/queue/relay.h"
#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/server/bystander.h"

#define ROUNDS 20

static void punch(void *start, size_t length)
{
	assert_sys(madvise(start, length, MADV_REMOVE));
}

TEST(in_a_region_under_traffic_cost_only_its_bytes)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct pair pair = make_pair(NULL);

	for (int round = 0; round < ROUNDS; round++) {
		post(&pair.a, make_request(round % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
					   &pair.a, END_BYTES, &pair.b.region));
		punch(pair.a.bytes, END_BYTES);
		punch(pair.b.bytes, END_BYTES);
		expect_success(pair.a.qp->send_cq);
	}
	assert_served(bystander);
}

/* The device keeps the old pages, so each further registration would pin a fresh set. */
TEST(are_not_filled_with_pages_that_no_quota_counts, NEEDS_VERBS)
{
	delete_at_end("holed");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, END_BYTES, ACCESS_ALL, .name = "holed",
					.flags = RBK_REGION_KEEP);
	struct rbk_session *guest = open_other_domain(OTHER_UID);
	const struct rbk_region_opts *owner =
		RBK_OPTS(rbk_region_opts, .owner = domain_of(NULL, ""));
	struct rbk_window *window;
	struct ibv_mr *lent;

	assert_ok(rbk_region_share(session, "holed", format("%u", OTHER_UID), RBK_SHARE_WRITABLE));
	punch((char *)mr->addr + END_BYTES - 4096, 4096);
	assert_refused(rbk_window_create(mr, 0, END_BYTES, REMOTE_ALL, NULL, &window), EINVAL,
		       RBK_E_BAD_MEMFD, "hole");
	assert_refused(rbk_region_open(guest, "holed", owner, &lent), EINVAL, RBK_E_BAD_MEMFD,
		       "hole");

	/* New keys take the place of the old, and so of the old pages. */
	assert_ok(rbk_region_release(mr));
	assert_ok(rbk_region_open(session, "holed",
				  RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_FRESH_RKEY), &mr));
	assert_ok(rbk_window_create(mr, 0, END_BYTES, REMOTE_ALL, NULL, &window));
}

TEST(in_the_rings_fail_only_their_qp, NEEDS_RELAY)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct pair pair = make_pair(NULL);
	struct relay_qp *qp = container_of(qp_of(pair.a.qp), struct relay_qp, base);
	struct relay_cq *cq = relay_cq_of(cq_of(pair.a.qp->send_cq));
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	struct ibv_send_wr *bad;
	struct ibv_wc wc[8];

	assert_data_moves(&pair);
	/* Any of these calls may fail, and none may hang. */
	for (int round = 0; round < ROUNDS; round++) {
		ibv_post_send(pair.a.qp, request, &bad);
		ibv_req_notify_cq(pair.a.qp->send_cq, 0);
		punch(cq->ring, cq->size);
		if (round >= ROUNDS / 2)
			punch(qp->ring, qp->size);
		assert_data_moves(bystander);
		ibv_poll_cq(pair.a.qp->send_cq, ARRAY_SIZE(wc), wc);
	}
	await_quiet(shared_daemon()->process->pid);
	assert_data_moves(&(struct pair){ pair.b, pair.a });
}

TEST(a_ring_cannot_be_cut_short, NEEDS_RELAY | NEEDS_ONCE)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateCq *create = MESSAGE(CreateCq, create_cq, .entries = 4);

	assert_reply(raw_call(raw, REQUEST(CREATE_CQ, create_cq, create)), CQ);
	assert_int_equal(ftruncate(raw->fds.fd[1], 0), -1);
	assert_int_equal(errno, EPERM);
}
