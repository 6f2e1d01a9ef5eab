/* Registering the program's own memory. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/memory/own-helpers.h"
#include "tests/support/broker.h"

#define LENGTH 5000

static uint8_t in_bss[LENGTH];
static uint8_t in_data[LENGTH] = { 1 };
static const char read_only[] = "constant";

static void transfer(enum ibv_wr_opcode opcode, const struct end *from, uint32_t length,
		     const struct rbk_descriptor *to)
{
	post(from, make_request(opcode, from, length, to));
	expect_success(from->qp->send_cq);
}

static void assert_usable(const struct pair *pair, uint8_t *bytes, unsigned seed)
{
	struct ibv_mr *mr = register_own(pair->b.qp->pd, bytes, LENGTH, ACCESS_ALL);
	struct end own = end_with(&pair->b, mr);

	fill_pattern(pair->a.bytes, LENGTH, seed);
	transfer(IBV_WR_RDMA_WRITE, &pair->a, LENGTH, &own.region);
	assert_pattern(bytes, LENGTH, seed);
	fill_pattern(bytes, LENGTH, seed + 100);
	transfer(IBV_WR_RDMA_WRITE, &own, LENGTH, &pair->a.region);
	assert_ok(rbk_region_release(mr));
	assert_pattern(pair->a.bytes, LENGTH, seed + 100);
	assert_pattern(bytes, LENGTH, seed + 100);
}

TEST(may_be_of_any_kind)
{
	require_own_memory();

	struct pair pair = make_pair(NULL);
	int file = make_memfd(LENGTH, 0);
	int segment = assert_sys(shmget(IPC_PRIVATE, LENGTH, 0600));
	uint8_t on_stack[LENGTH];
	uint8_t *const places[] = {
		on_stack,
		in_bss,
		in_data,
		allocate(LENGTH),
		map(NULL, LENGTH, MAP_SHARED, -1),
		map(NULL, LENGTH, MAP_PRIVATE, file),
		map(NULL, LENGTH, MAP_SHARED, file),
		shmat(segment, NULL, 0),
	};

	assert_sys(shmctl(segment, IPC_RMID, NULL));
	for (unsigned i = 0; i < ARRAY_SIZE(places); i++)
		assert_usable(&pair, places[i], i + 2);

	struct rbk_descriptor constant = describe(
		register_own(pair.b.qp->pd, read_only, sizeof(read_only), IBV_ACCESS_REMOTE_READ));
	transfer(IBV_WR_RDMA_READ, &pair.a, sizeof(read_only), &constant);
	assert_string_equal((char *)pair.a.bytes, read_only);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &constant);
}

TEST(takes_every_operation_on_both_sides)
{
	require_own_memory();

	/* More than `local` copies at a time. */
	const uint32_t length = 600 * KIB;
	struct pair pair = make_pair(NULL);
	struct ibv_pd *pd = pair.a.qp->pd;
	struct end a = end_with(&pair.a, register_own(pd, allocate(length), length, ACCESS_ALL));
	struct end b = end_with(&pair.b, register_own(pd, allocate(length), length, ACCESS_ALL));

	fill_pattern(a.bytes, length, 1);
	post_receive(&b, 1, 0, length);
	transfer(IBV_WR_SEND, &a, length, &b.region);
	assert_int_equal(expect_success(b.qp->recv_cq).byte_len, length);
	assert_pattern(b.bytes, length, 1);
	fill_pattern(b.bytes, length, 2);
	transfer(IBV_WR_RDMA_READ, &a, length, &b.region);
	assert_pattern(a.bytes, length, 2);

	struct ibv_send_wr *add = make_request(IBV_WR_ATOMIC_FETCH_AND_ADD, &a, 8, &b.region);
	add->wr.atomic = (typeof(add->wr.atomic)){ b.region.address, 2, .rkey = b.region.rkey };
	memcpy(b.bytes, &(uint64_t){ 40 }, 8);
	post(&a, add);
	expect_success(a.qp->send_cq);
	assert_memory_equal(a.bytes, &(uint64_t){ 40 }, 8);
	assert_memory_equal(b.bytes, &(uint64_t){ 42 }, 8);
}

TEST(is_reached_at_its_iova_and_through_memory_windows)
{
	require_own_memory();

	struct pair pair = make_pair(NULL);
	uint8_t *bytes = map(NULL, PAGE, MAP_PRIVATE, -1) + 64;
	uint32_t hints = IBV_ACCESS_RELAXED_ORDERING | 1U << 25;
	struct ibv_mr *mr;

	assert_ok(
		rbk_memory_register(pair.b.qp->pd, bytes, 200, GIB + 64, ACCESS_ALL | hints, &mr));

	struct rbk_descriptor remote = describe(mr);
	assert_int_equal(remote.address, GIB + 64);
	assert_exposes_exactly(&pair, &remote, bytes, 200);
	assert_ok(rbk_descriptor_check(pair.a.session, &remote));
	assert_ok(rbk_region_release(mr));
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &remote);
	assert_refused(rbk_descriptor_check(pair.a.session, &remote), ESTALE, RBK_E_STALE);

	mr = register_own(pair.b.qp->pd, bytes, 200, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	struct ibv_mw *mw = ibv_alloc_mw(mr->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { mr, (uintptr_t)bytes + 100, 8,
						   IBV_ACCESS_REMOTE_WRITE } };
	assert_int_equal(ibv_bind_mw(pair.b.qp, mw, &bind), 0);
	expect_success(pair.b.qp->send_cq);
	remote = (struct rbk_descriptor){ bind.bind_info.addr, 8, .rkey = mw->rkey };
	assert_write_lands(&pair, &remote, 0, bytes + 100);
	assert_refused(rbk_region_release(mr), EBUSY, RBK_E_IN_USE, "ibv_dealloc_mw");
}

#define try_register(pd, bytes, length, access)                                                    \
	rbk_memory_register(pd, (void *)(bytes), length, (uintptr_t)(bytes), access, &mr)

TEST(is_checked_for_its_range_and_rights)
{
	require_own_memory();

	struct ibv_pd *pd = make_pd(open_session());
	uint8_t *bytes = map(NULL, 3 * PAGE, MAP_PRIVATE, -1);
	struct ibv_mr *mr;
	int fd;

	assert_sys(mprotect(bytes + PAGE, PAGE, PROT_READ));
	assert_refused(try_register(pd, bytes, 2 * PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT,
		       RBK_E_READ_ONLY, "local-write");
	assert_sys(munmap(bytes + PAGE, PAGE));
	assert_refused(try_register(pd, bytes, 3 * PAGE, 0), EFAULT, RBK_E_BAD_RANGE, "mapped");
	assert_refused(try_register(pd, bytes, 0, 0), EINVAL, RBK_E_BAD_RANGE);
	assert_refused(try_register(pd, bytes, UINT64_MAX, 0), EINVAL, RBK_E_BAD_RANGE);
	assert_refused(try_register(pd, bytes, 1, IBV_ACCESS_REMOTE_WRITE), EINVAL,
		       RBK_E_ACCESS_NEEDS_LOCAL_WRITE);
	assert_refused(try_register(pd, bytes, 1, 1U << 15), EINVAL, RBK_E_ACCESS_UNKNOWN);
	assert_refused(rbk_memory_register(pd, bytes, 1, 1, 0, &mr), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "offset in the page");
	assert_refused(try_register(NULL, bytes, 1, 0), EINVAL, RBK_E_INVALID_ARGUMENT);
	assert_refused(try_register(allocate(sizeof(*pd)), bytes, 1, 0), EINVAL, RBK_E_BAD_HANDLE);

	mr = register_own(pd, bytes, 1, 0);
	assert_refused(rbk_region_fd(mr, &fd), EOPNOTSUPP, RBK_E_UNSUPPORTED, "own memory");
	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_region_release(mr));
	assert_ok(rbk_pd_destroy(pd));
}

TEST(is_limited_listed_and_revoked)
{
	require_own_memory();
	daemon_use(start_daemon(.config = "[default]\nmax-pinned = 1M\n"
					  "allow-access = local-write, remote-write, remote-read, "
					  "remote-atomic\n"));

	struct pair pair = make_pair(NULL);
	struct ibv_pd *pd = pair.b.qp->pd;
	uint8_t *bytes = map(NULL, MIB, MAP_PRIVATE, -1);
	struct ibv_mr *first = register_own(pd, bytes, 600 * KIB, ACCESS_ALL);
	struct rbk_descriptor remote = describe(first);
	const char *id = format("%" PRIu64, region_info(first).id);
	struct ibv_mr *mr;

	assert_refused(try_register(pd, bytes, 600 * KIB, 0), EDQUOT, RBK_E_QUOTA, "max-pinned");
	assert_refused(try_register(pd, bytes, 1, IBV_ACCESS_MW_BIND), EACCES, RBK_E_POLICY);
	assert_contains(tool_ok("memory")->out, id, format("%" PRIxPTR, (uintptr_t)bytes));
	assert_write_lands(&pair, &remote, 0, bytes);
	tool_ok("revoke", id);
	assert_ptr_equal(expect_event(pair.b.session, RBK_EVENT_REGION_REVOKED)->mr, first);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &remote);
	assert_ok(rbk_region_release(first));
	register_own(pd, bytes, 600 * KIB, IBV_ACCESS_RELAXED_ORDERING);
}

static void register_past_memlock(void *unused)
{
	struct ibv_mr *mr;

	assert_sys(prctl(PR_SET_DUMPABLE, 1));

	struct pair pair = make_pair(NULL);
	uint8_t *bytes = map(NULL, 2 * MIB, MAP_PRIVATE, -1);
	if (is_local())
		register_own(pair.b.qp->pd, bytes, 2 * MIB, ACCESS_ALL);
	else
		assert_refused(try_register(pair.b.qp->pd, bytes, 2 * MIB, ACCESS_ALL), ENOMEM,
			       RBK_E_MEMLOCK, "1 MiB", "ulimit -l");
	assert_usable(&pair, bytes, 1);
}

TEST(of_another_user_needs_memlock_only_on_a_device, NEEDS_ROOT)
{
	require_own_memory();
	assert_status(run_with(.uid = OTHER_UID, .function = register_past_memlock,
			       .limits = { LIMIT(RLIMIT_MEMLOCK, MIB) }),
		      0);
}

TEST(outlasts_a_restart_and_ends_with_the_session, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct pair pair = make_pair(NULL);
	uint64_t before = count_kernel_objects(test_device(), "mr");
	struct rbk_session *session = open_session();

	register_own(make_pd(session), in_data, LENGTH, ACCESS_ALL);

	struct rbk_descriptor remote =
		describe(register_own(pair.b.qp->pd, in_bss, LENGTH, ACCESS_ALL));
	broker_restart(broker, SIGKILL);
	expect_event(pair.b.session, RBK_EVENT_RESTARTED);
	assert_ok(rbk_descriptor_check(pair.b.session, &remote));
	assert_write_lands(&pair, &remote, 0, in_bss);
	assert_int_equal(count_kernel_objects(test_device(), "mr"), before + 2);
	close_session(session);
	assert_int_equal(count_kernel_objects(test_device(), "mr"), before + 1);
}

TEST(on_local_ends_with_the_daemon, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_pd(session);
	uint8_t *bytes = map(NULL, PAGE, MAP_PRIVATE, -1);
	struct ibv_mr *mr = register_own(pd, bytes, PAGE, ACCESS_ALL);

	broker_end(broker, SIGKILL);
	/* This would wait for ever if anything still held the userfaultfd. */
	assert_sys(munmap(bytes, PAGE));
	broker_start(broker);
	expect_event(session, RBK_EVENT_RESTARTED);
	assert_int_equal(expect_event(session, RBK_EVENT_REGION_REVOKED)->error->code,
			 RBK_E_RESTARTED);
	assert_ok(rbk_region_release(mr));

	struct pair pair = { make_end(open_session(), NULL), make_end(session, NULL) };
	connect_ends(&pair.a, &pair.b);
	assert_usable(&pair, in_bss, 1);
}

TEST(on_a_relayed_device_must_lie_in_a_region, NEEDS_VERBS | NEEDS_RELAY)
{
	struct pair pair = make_pair(NULL);
	struct ibv_pd *pd = pair.b.qp->pd;
	struct ibv_mr *mr;

	assert_refused(try_register(pd, in_bss, LENGTH, ACCESS_ALL), EOPNOTSUPP, RBK_E_UNSUPPORTED,
		       "rbk_region_create()");
	assert_refused(try_register(pd, pair.b.bytes + 1, END_BYTES, 0), EOPNOTSUPP,
		       RBK_E_UNSUPPORTED);
	mr = register_own(pd, pair.b.bytes + 104, 200, ACCESS_ALL);

	struct end own = end_with(&pair.b, mr);
	fill_pattern(own.bytes, 200, 3);
	transfer(IBV_WR_RDMA_WRITE, &own, 200, &pair.a.region);
	assert_int_equal(await_delivery(own.qp), IBV_WC_SUCCESS);
	assert_pattern(pair.a.bytes, 200, 3);
	assert_exposes_exactly(&pair, &own.region, own.bytes, 200);
	assert_refused(rbk_region_release(pair.b.mr), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_region_release(mr));
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &own.region);
}

TEST(on_a_relayed_device_gets_new_keys_at_a_restart, NEEDS_VERBS | NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_mr *whole = make_region(session, PAGE, ACCESS_ALL);
	struct ibv_mr *mr = register_own(whole->pd, whole->addr, 8, ACCESS_ALL);

	broker_restart(broker, SIGKILL);
	expect_event(session, RBK_EVENT_RESTARTED);
	assert_ptr_equal(expect_event(session, RBK_EVENT_REGION_REKEYED)->mr, whole);
	assert_ptr_equal(expect_event(session, RBK_EVENT_REGION_REKEYED)->mr, mr);

	struct rbk_descriptor remote = describe(mr);
	assert_ok(rbk_descriptor_check(session, &remote));
	assert_ok(rbk_region_release(mr));
}
