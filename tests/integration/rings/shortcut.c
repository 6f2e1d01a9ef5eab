/* On `local` a poster carries out writes and reads itself, and only the speed shows it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/integration/region/kept-helpers.h"
#include "tests/integration/rings/shortcut-helpers.h"
#include "tests/support/memory.h"

#define NEEDS (NEEDS_LOCAL | NEEDS_ONCE)
#define LARGE_BYTES (600 * KIB)

static struct pair quick_pair(const struct rbk_qp_opts *opts)
{
	struct pair pair = connect_pair(opts);

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
	return pair;
}

static void post_numbered(const struct pair *pair, enum ibv_wr_opcode opcode, uint64_t id)
{
	struct ibv_send_wr *request = make_request(opcode, &pair->a, 8, &pair->b.region);

	request->wr_id = id;
	post(&pair->a, request);
}

static void expect_numbered(const struct pair *pair, uint64_t first, uint64_t last)
{
	for (uint64_t id = first; id <= last; id++) {
		struct ibv_wc wc = poll_next(pair->a.qp->send_cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, id);
	}
}

static void enlarge(struct end *end)
{
	end->mr = make_region(end->session, LARGE_BYTES, ACCESS_ALL);
	end->bytes = end->mr->addr;
	end->region = describe(end->mr);
}

TEST(writes_and_reads_complete_while_the_daemon_is_suspended, NEEDS)
{
	struct pair pair = connect_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .send_sge = 2));

	enlarge(&pair.a);
	enlarge(&pair.b);
	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
	daemon_pause(shared_daemon());
	for (unsigned is_read = 0; is_read < 2; is_read++) {
		struct ibv_sge parts[] = { sge_at(&pair.a, 0, 3),
					   sge_at(&pair.a, 3, LARGE_BYTES - 3) };
		struct ibv_send_wr *request = make_request(
			is_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &pair.a, 0, &pair.b.region);

		request->wr_id = 7;
		request->sg_list = parts;
		request->num_sge = 2;
		fill_pattern(is_read ? pair.b.bytes : pair.a.bytes, LARGE_BYTES, 1 + is_read);
		post(&pair.a, request);

		struct ibv_wc wc = poll_next(pair.a.qp->send_cq);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.opcode, is_read ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE);
		assert_int_equal(wc.wr_id, 7);
		assert_int_equal(wc.byte_len, LARGE_BYTES);
		assert_int_equal(wc.qp_num, pair.a.qp->qp_num);
		assert_pattern(is_read ? pair.a.bytes : pair.b.bytes, LARGE_BYTES, 1 + is_read);
	}
	daemon_resume(shared_daemon());
}

TEST(keeps_its_place_among_relayed_requests, NEEDS)
{
	struct pair pair = quick_pair(NULL);

	/* The send waits for a receive, and the write for the send. */
	post_numbered(&pair, IBV_WR_RDMA_WRITE, 1);
	post_numbered(&pair, IBV_WR_SEND, 2);
	fill_pattern(pair.a.bytes, 8, 1);
	post_numbered(&pair, IBV_WR_RDMA_WRITE, 3);
	assert_true(is_zero(pair.b.bytes, 8));
	post_receive(&pair.b, 0, 64, 8);
	wait_until(!relay_unretired(&container_of(qp_of(pair.a.qp), struct relay_qp, base)->send));

	uint32_t relayed = count_relayed(&pair.a);
	post_numbered(&pair, IBV_WR_RDMA_WRITE, 4);
	assert_int_equal(count_relayed(&pair.a), relayed);
	assert_ok(rbk_cq_resize(pair.a.qp->send_cq, 1000));
	post_numbered(&pair, IBV_WR_RDMA_WRITE, 5);
	expect_numbered(&pair, 1, 5);
}

TEST(an_armed_cq_gets_its_event_and_a_full_one_overruns, NEEDS)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 4);
	struct pair pair = { make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq)),
			     make_end(open_session(), NULL) };
	struct ibv_wc wc[8];
	int fd;

	connect_ends(&pair.a, &pair.b);
	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
	assert_ok(rbk_cq_fd(cq, &fd));
	assert_ok(ibv_req_notify_cq(cq, 0));
	daemon_pause(shared_daemon());
	fill_pattern(pair.a.bytes, 8, 1);
	post_numbered(&pair, IBV_WR_RDMA_WRITE, 1);
	assert_pattern(pair.b.bytes, 8, 1);
	memset(pair.b.bytes, 0, 8);
	daemon_resume(shared_daemon());
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	expect_numbered(&pair, 1, 1);
	/* The relay has not copied it again. */
	assert_true(is_zero(pair.b.bytes, 8));

	for (int i = 0; i <= cq->cqe; i++)
		post_numbered(&pair, IBV_WR_RDMA_WRITE, 0);
	expect_event(session, RBK_EVENT_CQ_ERROR);
	assert_int_equal(ibv_poll_cq(cq, ARRAY_SIZE(wc), wc), cq->cqe);
}

TEST(a_granted_key_keeps_its_bounds_and_rights, NEEDS)
{
	enum {
		PAST_REMOTE,
		BEFORE_REMOTE,
		PAST_LOCAL,
		KEY_RIGHT,
		QP_RIGHT,
		OTHER_PD,
		CASES
	};

	for (int fault = 0; fault < CASES; fault++) {
		struct pair pair = connect_pair(
			RBK_OPTS(rbk_qp_opts, .access = fault == QP_RIGHT ? IBV_ACCESS_REMOTE_READ
									  : REMOTE_ALL));
		struct ibv_mr *mr =
			make_region(pair.b.session, 100,
				    fault == KEY_RIGHT ? IBV_ACCESS_REMOTE_READ : ACCESS_ALL);
		struct rbk_descriptor to = fault == OTHER_PD ? pair.a.region : describe(mr);

		await_shortcut(IBV_WR_RDMA_READ, &pair.a, fault == OTHER_PD ? &pair.b.region : &to);
		fill_pattern(pair.a.bytes, END_BYTES, 1);
		to.address += fault == PAST_REMOTE ? 93 : fault == BEFORE_REMOTE ? -1ULL : 0;

		struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &to);
		request->sg_list->addr += fault == PAST_LOCAL ? END_BYTES - 7 : 8;
		post(&pair.a, request);
		expect_completion(pair.a.qp->send_cq, fault == PAST_LOCAL ? IBV_WC_LOC_QP_OP_ERR
						      : fault == QP_RIGHT ? IBV_WC_REM_INV_REQ_ERR
									  : IBV_WC_REM_ACCESS_ERR);
		assert_true(is_zero(mr->addr, 100));
		/* A QP that has failed carries out nothing more. */
		assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &to), IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(is_not_for_other_domains_or_their_regions, NEEDS)
{
	use_policy(three_domains());

	struct end owner = make_end(open_session(), NULL);
	struct end guest = make_end(open_session(.domain = "guest"), NULL);
	struct pair guests = pair_in(guest.session);

	connect_ends(&guest, &owner);
	assert_stays_relayed(&guest, &owner.region);

	make_region(owner.session, 4096, ACCESS_ALL, .name = "cache", .flags = RBK_REGION_KEEP);
	assert_ok(rbk_region_share(owner.session, "cache", "guest", RBK_SHARE_WRITABLE));
	struct rbk_descriptor lent = describe(open_shared(guest.session, "cache"));
	assert_stays_relayed(&guests.a, &lent);
	/* Refusals only put off the next grant. */
	await_shortcut(IBV_WR_RDMA_WRITE, &guests.a, &guests.b.region);
}

static struct ibv_mr *import_of(const struct pair *pair, off_t size, int seals, mode_t mode)
{
	CLEANUP(close_fd) int fd = make_memfd((uint64_t)size, F_SEAL_SHRINK | seals);

	assert_sys(fchmod(fd, mode));
	return import_region(pair->a.session, fd, 0, 100, ACCESS_ALL);
}

TEST(is_for_an_import_only_if_its_memfd_is_dedicated, NEEDS)
{
	static const struct {
		off_t size;
		int seals;
		mode_t mode;
	} others[] = { { 101, F_SEAL_GROW, 0644 },
		       { 100, 0, 0644 },
		       { 100, F_SEAL_GROW, 0600 },
		       { 100, F_SEAL_GROW, 0646 } };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct pair pair = make_pair(NULL);
		struct rbk_descriptor refused =
			describe(import_of(&pair, others[i].size, others[i].seals, others[i].mode));
		struct rbk_descriptor granted = describe(import_of(&pair, 100, F_SEAL_GROW, 0644));

		await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &granted);
		assert_stays_relayed(&pair.a, &refused);
	}
}

TEST(an_idle_qp_keeps_no_page_of_a_released_import, NEEDS)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = import_of(&pair, 100, F_SEAL_GROW, 0644);
	struct rbk_descriptor imported = describe(mr);

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &imported);
	assert_non_null(strstr(read_file("/proc/self/maps", NULL), "memfd:imported"));
	assert_ok(rbk_region_release(mr));
	assert_null(strstr(read_file("/proc/self/maps", NULL), "memfd:imported"));
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &imported);
}

TEST(is_not_for_a_domain_with_datapath_relay, NEEDS)
{
	daemon_use(start_daemon(.datapath = "relay"));

	struct pair pair = make_pair(NULL);
	assert_stays_relayed(&pair.a, &pair.b.region);
}

TEST(its_requests_are_in_the_metrics, NEEDS)
{
	daemon_use(start_daemon());

	struct pair pair = quick_pair(NULL);
	const char *line = format("\nrdmabroker_relay_bytes_total{operation=\"read\"} %d\n", 300);

	assert_true(takes_shortcut(&pair.a,
				   make_request(IBV_WR_RDMA_READ, &pair.a, 300, &pair.b.region)));
	assert_contains(run_ok("rdmabrokerctl", "metrics")->out, line);
	assert_ok(rbk_qp_destroy(pair.a.qp));
	assert_contains(run_ok("rdmabrokerctl", "metrics")->out, line);
}

TEST(a_poster_unmaps_a_region_that_has_ended, NEEDS)
{
	struct pair pair = quick_pair(NULL);
	unsigned mappings = count_shared_mappings(getpid());

	for (int i = 0; i <= RING_GRANTS; i++) {
		struct ibv_mr *mr = make_region(pair.b.session, 4096, ACCESS_ALL);
		struct rbk_descriptor to = describe(mr);

		await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &to);
		assert_ok(rbk_region_release(mr));
	}
	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
	assert_int_equal(count_shared_mappings(getpid()), mappings);
}
