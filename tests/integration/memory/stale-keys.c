/* The keys of a program's own memory never reach what is mapped at its address later. */
#include <fcntl.h>

#include "tests/integration/memory/own-helpers.h"

#define LENGTH (4 * PAGE)
#define SECRET 0x5e

/* A device reaches the pages that it pinned, and `local` fails the request. */
static void assert_out_of_reach(struct pair *pair, struct ibv_mr *stale, size_t offset)
{
	struct end own = end_with(&pair->b, stale);
	const struct rbk_descriptor *remote = at_offset(&own.region, (int64_t)offset);
	enum ibv_wc_status expected = is_local() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS;
	uint8_t *fresh = own.bytes + offset;

	memset(fresh, SECRET, 8);
	memset(pair->a.bytes, 1, 8);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair->a, remote), expected);
	assert_int_equal(fresh[0], SECRET);
	reset_pair(pair, REMOTE_ALL);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair->a, remote), expected);
	assert_int_equal(pair->a.bytes[0], 1);
	reset_pair(pair, REMOTE_ALL);
	own.bytes = fresh;
	own.qp = pair->b.qp;
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &own, &pair->a.region),
			 is_local() ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
	assert_int_equal(pair->a.bytes[0], 1);
	reset_pair(pair, REMOTE_ALL);
}

static struct ibv_mr *register_all(const struct pair *pair, uint8_t *bytes)
{
	return register_own(pair->b.qp->pd, bytes, LENGTH, ACCESS_ALL);
}

static void assert_within_reach(const struct pair *pair, const struct ibv_mr *mr, size_t offset)
{
	struct rbk_descriptor remote = describe(mr);

	assert_write_lands(pair, &remote, (int64_t)offset, mr->addr);
}

/* The new mapping is registered before the old key is tried, as a registration cache may do. */
static void try_after_registering_again(struct pair *pair, struct ibv_mr *stale)
{
	struct ibv_mr *fresh = register_all(pair, stale->addr);

	assert_out_of_reach(pair, stale, PAGE);
	assert_ok(rbk_region_release(stale));
	assert_within_reach(pair, fresh, PAGE);
}

static void try_each_way_to_replace(void)
{
	struct pair pair = make_pair(NULL);
	uint8_t *bytes = map(NULL, LENGTH, MAP_PRIVATE, -1);
	struct ibv_mr *mr = register_all(&pair, bytes);

	/* The pages that stay go on working, also when an MR that overlaps them ends. */
	assert_ok(rbk_region_release(register_own(mr->pd, bytes + PAGE, 2 * PAGE, 0)));
	map(bytes + 2 * PAGE, PAGE, MAP_PRIVATE, -1);
	assert_out_of_reach(&pair, mr, 2 * PAGE);
	assert_within_reach(&pair, mr, PAGE);
	assert_within_reach(&pair, mr, 3 * PAGE);
	assert_sys(syscall(SYS_munmap, bytes, LENGTH));
	map(bytes, LENGTH, MAP_PRIVATE, -1);
	try_after_registering_again(&pair, mr);

	int file = make_memfd(LENGTH, 0);
	mr = register_all(&pair, map(NULL, LENGTH, MAP_PRIVATE, file));
	map(mr->addr, LENGTH, MAP_PRIVATE, file);
	assert_out_of_reach(&pair, mr, 0);

	mr = register_all(&pair, attach_new_segment(NULL, LENGTH));
	assert_sys(shmdt(mr->addr));
	attach_new_segment(mr->addr, LENGTH);
	assert_out_of_reach(&pair, mr, 0);
	try_after_registering_again(&pair, mr);

	/* As realloc() does, a registered mapping grows over the place of another. */
	bytes = map(NULL, 2 * LENGTH, MAP_PRIVATE, -1);
	mr = register_all(&pair, bytes + LENGTH);
	register_all(&pair, bytes);
	assert_sys(munmap(mr->addr, LENGTH));
	if (mremap(bytes, LENGTH, 2 * LENGTH, 0) == MAP_FAILED)
		map(mr->addr, LENGTH, MAP_PRIVATE, -1);
	assert_out_of_reach(&pair, mr, 0);
}

TEST(do_not_reach_a_new_mapping)
{
	require_own_memory();
	try_each_way_to_replace();
}

TEST(do_not_reach_a_new_mapping_without_userfaultfd, NEEDS_LOCAL)
{
	forbid_system_call(SYS_userfaultfd);
	try_each_way_to_replace();
}

/* As when a test has both its ends in one process, with buffers from malloc(). */
TEST(are_not_revived_by_another_session_that_may_share_their_pages, NEEDS_LOCAL)
{
	forbid_system_call(SYS_userfaultfd);

	struct pair one = make_pair(NULL);
	struct pair other = make_pair(NULL);
	uint8_t *bytes = map(NULL, LENGTH, MAP_PRIVATE, -1);
	struct ibv_mr *first = register_all(&one, bytes);
	struct ibv_mr *second = register_all(&other, bytes);

	assert_within_reach(&other, second, 0);
	assert_ok(rbk_region_release(second));
	assert_within_reach(&one, first, 0);

	map(bytes + PAGE, PAGE, MAP_PRIVATE, -1);
	assert_refused(
		rbk_memory_register(other.b.qp->pd, bytes, LENGTH, (uintptr_t)bytes, 0, &second),
		EBUSY, RBK_E_IN_USE, "another session");
	assert_out_of_reach(&one, first, PAGE);
	assert_ok(rbk_region_release(first));
	assert_within_reach(&other, register_all(&other, bytes), PAGE);
}

/* A child keeps the session's socket open, so the daemon sees no end of it. */
static void register_and_exec(void *argument)
{
	struct rbk_descriptor *remote = argument;
	struct ibv_pd *pd = make_pd(open_session(), .name = SHARED_PD);

	*remote = describe(register_own(pd, map(NULL, PAGE, MAP_PRIVATE, -1), PAGE, ACCESS_ALL));
	if (assert_sys(fork()) == 0)
		pause();
	execlp("sh", "sh", "-c", "echo replaced; sleep 1000", NULL);
}

TEST(reach_nothing_after_an_exec, NEEDS_LOCAL)
{
	daemon_use(start_daemon());
	share_one_pd();

	struct rbk_descriptor *remote = allocate_shared(sizeof(*remote));
	struct pair pair = make_pair(NULL);

	process_await_output(start_with(.function = register_and_exec, .argument = remote),
			     "replaced");
	assert_ok(rbk_descriptor_check(pair.a.session, remote));
	assert_denied(&pair, IBV_WR_RDMA_READ, remote);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, remote);
}
