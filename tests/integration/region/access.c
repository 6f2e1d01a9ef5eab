/* Every set of access flags, alone and paired with a QP's. */
#include "tests/support/faulty.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define REGION_SETS 32
#define REMOTE_SETS 8
#define WRITING (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t right;
} operations[] = {
	{ "write", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ "read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ "fetch-and-add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static bool is_valid(uint32_t access)
{
	return access & IBV_ACCESS_LOCAL_WRITE || !(access & WRITING);
}

/* The three remote rights are neighbouring bits. */
static uint32_t remote_set(uint32_t index)
{
	return index * IBV_ACCESS_REMOTE_WRITE;
}

static const char *names_of(uint32_t access)
{
	return rbk_access_format(access, allocate(RBK_ACCESS_STRING_SIZE));
}

TEST(twenty_of_the_32_region_sets_are_granted_as_asked)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;
	unsigned lacking = 0;

	for (uint32_t access = 0; access < REGION_SETS; access++) {
		if (is_valid(access) && !device_has(access)) {
			assert_refused(rbk_region_create(session, 64, access, NULL, &mr),
				       EOPNOTSUPP, RBK_E_ACCESS_UNSUPPORTED, test_device());
			lacking++;
			continue;
		}
		if (is_valid(access)) {
			mr = make_region(session, 64, access);
			assert_int_equal(region_info(mr).access, access);
			assert_int_equal(describe(mr).access, access);
			continue;
		}
		assert_refused(rbk_region_create(session, 64, access, NULL, &mr), EINVAL,
			       RBK_E_ACCESS_NEEDS_LOCAL_WRITE, names_of(access & WRITING),
			       "add local-write");
	}
	assert_int_equal(daemon_status(shared_daemon())->regions, 20 - lacking);
}

TEST(every_other_bit_is_refused_by_its_value, NEEDS_ONCE)
{
	uint32_t known = (REGION_SETS - 1) | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_RELAXED_ORDERING;
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	for (uint32_t bit = 1; bit; bit <<= 1)
		if (!(bit & known))
			assert_refused(rbk_region_create(session, 64, ACCESS_ALL | bit, NULL, &mr),
				       EINVAL, RBK_E_ACCESS_UNKNOWN, format("%#x", bit));
}

/* Checks the status, and the word at both ends. Returns whether the QPs are still connected. */
static bool check_pairing(const struct pair *pair, uint32_t qp_access, const struct ibv_mr *mr,
			  const struct operation *operation)
{
	const uint64_t ours = 1000, theirs = 2000, added = 5;
	uint64_t *local = pair->a.mr->addr, *remote = mr->addr;
	struct rbk_descriptor region = describe(mr);
	struct ibv_send_wr *request = make_request(operation->opcode, &pair->a, 8, &region);
	uint32_t done = operation->right & qp_access & region.access;
	enum ibv_wc_status refusal =
		qp_access & operation->right ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR;
	struct ibv_wc wc;

	fprintf(stderr, "%s: QP %s, region %s\n", operation->name, names_of(qp_access),
		names_of(region.access));
	*local = ours;
	*remote = theirs;
	if (operation->right == IBV_ACCESS_REMOTE_ATOMIC)
		request->wr.atomic.compare_add = added;
	post(&pair->a, request);
	assert_ok(rbk_cq_wait(pair->a.qp->send_cq, WAIT_LIMIT_MS, &wc));

	enum ibv_wc_status status = wc.status ? wc.status : await_delivery(pair->a.qp);
	if (device_is_iwarp())
		assert_true(done ? status == IBV_WC_SUCCESS : is_access_error(status));
	else
		assert_int_equal(status, done ? IBV_WC_SUCCESS : refusal);
	assert_int_equal(*local, done & ~IBV_ACCESS_REMOTE_WRITE ? theirs : ours);
	if (done == IBV_ACCESS_REMOTE_ATOMIC)
		assert_int_equal(*remote, theirs + added);
	else
		assert_int_equal(*remote, done == IBV_ACCESS_REMOTE_WRITE ? ours : theirs);
	return done;
}

/* See require_qp_rights(). */
static bool can_be_tried(const struct operation *operation, uint32_t qp_access)
{
	return device_has(operation->right) && (!device_is_iwarp() || qp_access & operation->right);
}

static void check_region(struct pair *pair, uint32_t qp_access, const struct ibv_mr *mr)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (can_be_tried(&operations[i], qp_access) &&
		    !check_pairing(pair, qp_access, mr, &operations[i]))
			reset_pair(pair, qp_access);
}

TEST(an_operation_needs_the_right_on_both_the_qp_and_the_region)
{
	struct pair pair = make_pair(NULL);
	uint32_t sets = device_has(IBV_ACCESS_REMOTE_ATOMIC) ? REMOTE_SETS : REMOTE_SETS / 2;
	struct ibv_mr *regions[REMOTE_SETS];

	for (uint32_t i = 0; i < sets; i++)
		regions[i] =
			make_region(pair.b.session, 64, remote_set(i) | IBV_ACCESS_LOCAL_WRITE);
	for (uint32_t qp = 0; qp < sets; qp++) {
		reset_pair(&pair, remote_set(qp));
		for (uint32_t i = 0; i < sets; i++)
			check_region(&pair, remote_set(qp), regions[i]);
	}
}

TEST(local_write_and_mw_bind_make_no_difference_to_a_peer)
{
	const uint32_t sets[] = { 0, IBV_ACCESS_REMOTE_READ,
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND };
	struct pair pair = make_pair(NULL);

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		check_region(&pair, REMOTE_ALL,
			     make_region(pair.b.session, 64, sets[i] & device_traits()->access));
}

TEST(local_write_on_a_qp_is_accepted_and_ignored)
{
	uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .access = access));

	assert_int_equal(qp_info(pair.b.qp).access, IBV_ACCESS_REMOTE_READ);
	check_region(&pair, access, pair.b.mr);
}

TEST(a_read_into_a_region_without_local_write_changes_nothing)
{
	struct pair pair = make_pair(NULL);

	pair.a.mr = make_region(pair.a.session, 64, 0);
	pair.a.bytes = pair.a.mr->addr;
	fill_pattern(pair.b.bytes, 8, 1);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &pair.b.region), IBV_WC_LOC_PROT_ERR);
	assert_true(is_zero(pair.a.bytes, 64));
}

TEST(on_demand_paging_follows_the_device)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);
	uint32_t access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
	struct ibv_mr *mr;

	if (device_has(IBV_ACCESS_ON_DEMAND))
		assert_int_equal(region_info(make_region(session, 64, access)).access, access);
	else
		assert_refused(rbk_region_create(session, 64, access, NULL, &mr), EOPNOTSUPP,
			       RBK_E_ACCESS_UNSUPPORTED, "on-demand", device.name);
}

TEST(on_demand_paging_reaches_a_device_that_has_it, NEEDS_ONCE)
{
	struct daemon *daemon = use_faulty_daemon("on-demand");
	uint32_t access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
	struct rbk_region_info info = region_info(make_region(open_session(), 64, access));

	assert_int_equal(info.access, access);
	assert_int_equal(info.best_effort, 0);
	assert_contains(daemon_log(daemon), "asked for on-demand paging");
}

TEST(relaxed_ordering_is_reported_as_best_effort)
{
	struct pair pair = make_pair(NULL);
	uint32_t taken = device_info(pair.b.session).access & IBV_ACCESS_RELAXED_ORDERING;
	struct ibv_mr *mr =
		make_region(pair.b.session, 64, ACCESS_ALL | IBV_ACCESS_RELAXED_ORDERING);

	assert_int_equal(region_info(mr).best_effort, IBV_ACCESS_RELAXED_ORDERING);
	assert_int_equal(region_info(mr).access, ACCESS_ALL | taken);
	assert_int_equal(region_info(pair.b.mr).best_effort, 0);
	check_region(&pair, REMOTE_ALL, mr);
}

TEST(a_right_that_the_device_lacks_is_refused_by_name, NEEDS_ONCE)
{
	use_faulty_daemon("no-atomics");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	assert_false(device_info(session).access & IBV_ACCESS_REMOTE_ATOMIC);
	assert_refused(
		rbk_region_create(session, 64, ACCESS_ALL | IBV_ACCESS_REMOTE_ATOMIC, NULL, &mr),
		EOPNOTSUPP, RBK_E_ACCESS_UNSUPPORTED, "remote-atomic", test_device());
	assert_lacks(rbk_last_error()->message, "remote-write");
	assert_refused(rbk_qp_create(session,
				     RBK_OPTS(rbk_qp_opts,
					      .access = REMOTE_ALL | IBV_ACCESS_REMOTE_ATOMIC),
				     &qp),
		       EOPNOTSUPP, RBK_E_ACCESS_UNSUPPORTED, "remote-atomic", test_device());
	make_region(session, 64, ACCESS_ALL & ~IBV_ACCESS_REMOTE_ATOMIC);
}
