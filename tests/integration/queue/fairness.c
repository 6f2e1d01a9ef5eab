/* The relay's time goes to domains, not to QPs. These look at the order of service, not at a clock.
 */
#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/memory.h"

#define CROWD 48
#define DEPTH 32

struct domain {
	struct rbk_session *session;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
};

static struct ibv_qp *add_qp(const struct domain *domain)
{
	struct ibv_qp *qp, *responder;

	assert_ok(rbk_qp_pair(domain->session,
			      RBK_OPTS(rbk_qp_opts, .send_cq = domain->cq, .access = REMOTE_ALL,
				       .send_depth = DEPTH, .recv_depth = 1),
			      &qp, &responder));
	return qp;
}

/* The first word counts the requests so far, and each leaves what it found in word `result`. */
static void post_count(struct ibv_qp *qp, const struct ibv_mr *mr, size_t result, bool signalled)
{
	struct ibv_sge sge = { (uintptr_t)((uint64_t *)mr->addr + result), 8, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.send_flags = signalled ? IBV_SEND_SIGNALED : 0,
		.wr.atomic = { .remote_addr = (uintptr_t)mr->addr,
			       .compare_add = 1,
			       .rkey = mr->rkey },
	};

	assert_int_equal(ibv_post_send(qp, &wr, &bad), 0);
}

TEST(a_quiet_domain_does_not_wait_for_each_of_anothers_qps, NEEDS_RELAY)
{
	require_access(IBV_ACCESS_REMOTE_ATOMIC);
	/* An adapter takes all QPs' requests at once, and chooses among them itself. */
	if (test_offers() & NEEDS_VERBS)
		require_driver("rxe");

	struct daemon *daemon = use_policy("");
	struct domain busy = { .session = open_session() };
	struct domain quiet = { .session = open_other_domain(OTHER_UID) };
	struct ibv_qp *crowd[CROWD];

	busy.mr = make_region(busy.session, PAGE, ACCESS_ALL, .name = "count");
	assert_ok(rbk_region_share(busy.session, "count", format("%u", OTHER_UID),
				   RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(quiet.session, "count",
				  RBK_OPTS(rbk_region_opts, .owner = domain_of(NULL, "")),
				  &quiet.mr));
	busy.cq = make_cq(busy.session, CROWD);
	quiet.cq = make_cq(quiet.session, 1);
	for (size_t i = 0; i < CROWD; i++)
		crowd[i] = add_qp(&busy);

	struct ibv_qp *qp = add_qp(&quiet);
	await_quiet(daemon->process->pid);
	daemon_pause(daemon);
	for (size_t i = 0; i < CROWD * DEPTH; i++)
		post_count(crowd[i / DEPTH], busy.mr, 1, i % DEPTH == DEPTH - 1);
	post_count(qp, quiet.mr, 2, true);
	daemon_resume(daemon);

	expect_success(quiet.cq);
	for (size_t i = 0; i < CROWD; i++)
		expect_success(busy.cq);

	const uint64_t *words = busy.mr->addr;
	assert_int_equal(words[0], CROWD * DEPTH + 1);
	assert_in_range(words[2], 0, CROWD * DEPTH / 2);
}

TEST(qps_that_wait_for_their_peers_do_not_hold_up_their_domain, NEEDS_RELAY)
{
	require_driver("rxe");
	add_bystander(shared_daemon());

	struct rbk_session *session = open_session();
	struct domain domain = { session, make_region(session, PAGE, ACCESS_ALL),
				 make_cq(session, CROWD) };
	struct ibv_send_wr *bad, send = { .opcode = IBV_WR_SEND };

	/* More than it has slots in the device, and nobody posts a receive. */
	for (long i = 0; i < MAX(4, sysconf(_SC_NPROCESSORS_ONLN)); i++)
		assert_int_equal(ibv_post_send(add_qp(&domain), &send, &bad), 0);
	post_count(add_qp(&domain), domain.mr, 1, true);
	expect_success(domain.cq);
}
