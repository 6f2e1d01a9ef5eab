/* On `local` a poster copies to and from programs' own memory itself, where the kernel lets it. */
#include <fcntl.h>
#include <sys/personality.h>

#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/memory/own-helpers.h"
#include "tests/integration/rings/shortcut-helpers.h"
#include "tests/support/memory.h"

#define NEEDS (NEEDS_LOCAL | NEEDS_ONCE)
#define SECRET 0x5e
#define LARGE (300 * KIB)
/* Without randomisation, the stack of a new program on x86-64 has this page. */
#define IN_NEW_STACK ((void *)(uintptr_t)0x7ffffffe8000)

static void require_own_shortcut(void)
{
	if (!kernel_allows_own_shortcut())
		test_not_applicable("this needs a userfaultfd of Linux 6.7");
}

static struct end own_end_at(const struct end *end, uint8_t *bytes, size_t length)
{
	return end_with(end, register_own(end->qp->pd, bytes, length, ACCESS_ALL));
}

static struct end own_end(const struct end *end, size_t length)
{
	return own_end_at(end, map(NULL, length, MAP_PRIVATE, -1), length);
}

struct offer {
	uint8_t *bytes;
	size_t length;
	struct rbk_descriptor remote;
	_Atomic bool is_to_exec;
};

/* A child keeps the session's socket open, so the daemon sees no end of it at the exec. */
static void offer_memory(void *argument)
{
	struct offer *offer = argument;
	struct ibv_pd *pd = make_pd(open_session(), .name = SHARED_PD);
	uint64_t iova = PAGE + (uintptr_t)offer->bytes % PAGE;
	struct ibv_mr *mr;

	assert_ok(rbk_memory_register(pd, offer->bytes, offer->length, iova, ACCESS_ALL, &mr));
	offer->remote = describe(mr);
	dprintf(STDOUT_FILENO, "offered\n");
	wait_until(offer->is_to_exec);
	if (assert_sys(fork()) == 0)
		pause();
	execlp("sh", "sh", "-c", "echo replaced; sleep 1000", NULL);
}

static struct process *start_offering(struct offer *offer)
{
	daemon_use(start_daemon());
	share_one_pd();

	struct process *owner = start_with(.function = offer_memory, .argument = offer);
	process_await_output(owner, "offered");
	return owner;
}

static void assert_round_trip(const struct end *from, const struct rbk_descriptor *to,
			      uint32_t length, uint8_t seed)
{
	await_shortcut(IBV_WR_RDMA_WRITE, from, to);
	fill_pattern(from->bytes, length, seed);
	assert_true(takes_shortcut(from, make_request(IBV_WR_RDMA_WRITE, from, length, to)));
	memset(from->bytes, 0, length);
	assert_true(takes_shortcut(from, make_request(IBV_WR_RDMA_READ, from, length, to)));
	assert_pattern(from->bytes, length, seed);
}

TEST(reaches_another_process_and_regions, NEEDS)
{
	require_own_shortcut();

	struct offer *offer = allocate_shared(sizeof(*offer));
	offer->bytes = map(NULL, LARGE + 1, MAP_PRIVATE, -1) + 1;
	offer->length = LARGE;
	start_offering(offer);

	struct pair pair = make_pair(NULL);
	struct end own = own_end(&pair.a, LARGE);
	assert_round_trip(&own, &offer->remote, LARGE, 1);
	assert_round_trip(&pair.a, &offer->remote, 100, 2);
	assert_round_trip(&own, &pair.b.region, 100, 3);
	assert_pattern(pair.b.bytes, 100, 3);
	assert_true(is_zero(offer->bytes, LARGE));
	assert_denied(&pair, IBV_WR_RDMA_WRITE, at_offset(&offer->remote, LARGE - 1));
}

TEST(is_not_for_the_memory_of_another_user, NEEDS | NEEDS_ROOT)
{
	require_own_shortcut();
	use_policy(format("[domain both]\nusers = 0, %d\n", OTHER_UID));
	share_one_pd();

	struct offer *offer = allocate_shared(sizeof(*offer));
	offer->bytes = map(NULL, PAGE, MAP_PRIVATE, -1);
	offer->length = PAGE;
	process_await_output(
		start_with(.function = offer_memory, .argument = offer, .uid = OTHER_UID),
		"offered");

	struct pair pair = make_pair(NULL);
	assert_stays_relayed(&pair.a, &offer->remote);
}

TEST(reaches_nothing_after_an_exec, NEEDS)
{
	require_own_shortcut();

	struct offer *offer = allocate_shared(sizeof(*offer));
	offer->length = PAGE;
	offer->bytes = mmap(IN_NEW_STACK, PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	if (offer->bytes != IN_NEW_STACK || personality(ADDR_NO_RANDOMIZE) < 0)
		test_not_applicable("no address is sure to be mapped before and after an exec");

	struct process *owner = start_offering(offer);
	struct pair writer = make_pair(NULL);
	struct pair reader = make_pair(NULL);
	await_shortcut(IBV_WR_RDMA_WRITE, &writer.a, &offer->remote);
	await_shortcut(IBV_WR_RDMA_READ, &reader.a, &offer->remote);
	offer->is_to_exec = true;
	process_await_output(owner, "replaced");
	assert_denied(&writer, IBV_WR_RDMA_WRITE, &offer->remote);
	assert_denied(&reader, IBV_WR_RDMA_READ, &offer->remote);
}

static void try_replaced(bool is_reported, bool registers_again)
{
	struct pair pairs[] = { make_pair(NULL), {}, {} };
	struct rbk_session *session = pairs[0].a.session;
	uint8_t *bytes = attach_new_segment(NULL, PAGE);
	struct end stale = own_end_at(&pairs[0].a, bytes, PAGE);

	for (size_t i = 1; i < ARRAY_SIZE(pairs); i++) {
		pairs[i] = (struct pair){ make_end(session, NULL), make_end(session, NULL) };
		connect_ends(&pairs[i].a, &pairs[i].b);
	}
	await_shortcut(IBV_WR_RDMA_WRITE, &stale, &pairs[0].b.region);
	await_shortcut(IBV_WR_RDMA_WRITE, &pairs[1].a, &stale.region);
	await_shortcut(IBV_WR_RDMA_READ, &pairs[2].a, &stale.region);

	assert_sys(is_reported ? munmap(bytes, PAGE) : shmdt(bytes));
	memset(attach_new_segment(bytes, PAGE), SECRET, PAGE);
	if (registers_again)
		register_own(stale.qp->pd, bytes, PAGE, ACCESS_ALL);

	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &stale, &pairs[0].b.region),
			 IBV_WC_LOC_PROT_ERR);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pairs[1].a, &stale.region),
			 IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pairs[2].a, &stale.region),
			 IBV_WC_REM_ACCESS_ERR);
	assert_true(is_zero(pairs[0].b.bytes, 8) && is_zero(pairs[2].a.bytes, 8));
	assert_int_equal(bytes[0], SECRET);
}

TEST(does_not_reach_a_new_mapping, NEEDS)
{
	require_own_shortcut();
	try_replaced(true, true);
	try_replaced(false, true);
	try_replaced(false, false);
}

static void *unmap_page(void *page)
{
	assert_sys(munmap(page, PAGE));
	return NULL;
}

TEST(unmapping_waits_for_a_copy_and_spares_other_keys, NEEDS)
{
	require_own_shortcut();

	struct pair pair = make_pair(NULL);
	struct end doomed = own_end(&pair.b, PAGE);
	struct end spared = own_end(&pair.b, PAGE);
	struct ring_qp *ring = container_of(qp_of(pair.a.qp), struct relay_qp, base)->ring;
	pthread_t unmapper;

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &doomed.region);
	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &spared.region);

	uint32_t endings = ring_load(&ring->endings);
	assert_int_equal(pthread_mutex_lock(&ring->copying.mutex), 0);
	assert_int_equal(pthread_create(&unmapper, NULL, unmap_page, doomed.bytes), 0);
	wait_until(ring_load(&ring->endings) != endings);
	assert_ok(rbk_ping(pair.a.session));
	assert_int_equal(pthread_tryjoin_np(unmapper, NULL), EBUSY);
	pthread_mutex_unlock(&ring->copying.mutex);
	pthread_join(unmapper, NULL);
	assert_round_trip(&pair.a, &spared.region, 8, 1);
}

static void *write_while_cancelled(void *argument)
{
	struct pair *pair = argument;
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair->a, 8, &pair->b.region);

	pthread_cancel(pthread_self());
	post(&pair->a, request);
	return NULL;
}

TEST(a_post_that_lets_go_of_a_process_is_no_cancellation_point, NEEDS)
{
	require_own_shortcut();

	struct pair pair = make_pair(NULL);
	struct end target = own_end(&pair.b, PAGE);
	pthread_t poster;
	void *result;

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &target.region);
	assert_ok(rbk_region_release(target.mr));
	assert_int_equal(pthread_create(&poster, NULL, write_while_cancelled, &pair), 0);
	pthread_join(poster, &result);
	assert_null(result);
}

TEST(gives_way_to_the_relay_where_the_kernel_forbids_it, NEEDS)
{
	require_own_shortcut();

	struct pair pair = make_pair(NULL);
	struct end target = own_end(&pair.b, PAGE);

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &target.region);
	forbid_system_call(SYS_process_vm_writev);
	fill_pattern(pair.a.bytes, 8, 1);
	assert_false(takes_shortcut(&pair.a,
				    make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &target.region)));
	assert_pattern(target.bytes, 8, 1);
}
