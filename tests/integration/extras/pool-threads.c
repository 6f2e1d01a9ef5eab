/* Buffer pools, from many threads. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/integration/extras/pool-helpers.h"

#define SLAB (64 * KIB)
#define THREADS 6
#define ROUNDS 3000

struct crew {
	struct rbk_pool *pool;
	pthread_t threads[THREADS];
	unsigned count;
	pthread_barrier_t meeting; /* of the threads and the test's own */
	atomic_uint tally;
	struct rbk_buffer *_Atomic mailboxes[97];
};

static struct crew *start_crew(struct rbk_pool *pool, unsigned count, void *(*body)(void *))
{
	struct crew *crew = allocate(sizeof(*crew));

	crew->pool = pool;
	crew->count = count;
	pthread_barrier_init(&crew->meeting, NULL, count + 1);
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(pthread_create(&crew->threads[i], NULL, body, crew), 0);
	return crew;
}

static void join_crew(struct crew *crew)
{
	for (unsigned i = 0; i < crew->count; i++)
		pthread_join(crew->threads[i], NULL);
}

static void check_and_put(struct rbk_pool *pool, struct rbk_buffer *buffer)
{
	if (!buffer)
		return;

	uint64_t *words = buffer->addr;
	assert_int_equal(words[0], (uintptr_t)buffer);
	words[0] = 0;
	assert_ok(rbk_pool_put(pool, buffer));
}

/* A buffer's first word is 0 exactly while nobody has it. */
static void *swap_buffers(void *argument)
{
	struct crew *crew = argument;

	for (unsigned round = 0; round < ROUNDS; round++) {
		struct rbk_buffer *buffer = get_buffer(crew->pool, 512U << round % 4);
		uint64_t *words = buffer->addr;

		assert_int_equal(words[0], 0);
		words[0] = (uintptr_t)buffer;
		check_and_put(crew->pool,
			      atomic_exchange(&crew->mailboxes[round % ARRAY_SIZE(crew->mailboxes)],
					      buffer));
	}
	crew->tally++;
	return NULL;
}

TEST(no_buffer_is_lost_or_given_twice_while_another_thread_trims, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB, .idle_bytes = SLAB);
	struct crew *crew = start_crew(pool, THREADS, swap_buffers);

	while (crew->tally < THREADS) {
		assert_ok(rbk_pool_trim(pool));
		assert_true(pool_info(pool).slab_bytes <= 8 * MIB);
	}
	join_crew(crew);
	assert_int_equal(pool_info(pool).buffers_out, ARRAY_SIZE(crew->mailboxes));
	for (size_t i = 0; i < ARRAY_SIZE(crew->mailboxes); i++)
		check_and_put(pool, crew->mailboxes[i]);
	assert_ok(rbk_pool_trim(pool));
	assert_int_equal(pool_info(pool).slabs, 0);
}

static void *cache_one(void *argument)
{
	struct crew *crew = argument;

	assert_ok(rbk_pool_put(crew->pool, get_buffer(crew->pool, SLAB)));
	return NULL;
}

static void *cache_one_and_stay(void *argument)
{
	struct crew *crew = argument;

	cache_one(crew);
	pthread_barrier_wait(&crew->meeting);
	pthread_barrier_wait(&crew->meeting);
	return NULL;
}

TEST(a_thread_that_exits_returns_its_cache, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);

	for (unsigned i = 0; i < 3; i++)
		join_crew(start_crew(pool, 1, cache_one));
	assert_int_equal(pool_info(pool).slabs, 1);
}

TEST(a_full_pool_takes_from_a_sleeping_threads_cache, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB, .max_bytes = SLAB);
	struct crew *crew = start_crew(pool, 1, cache_one_and_stay);

	pthread_barrier_wait(&crew->meeting);
	assert_int_equal(get_buffer(pool, SLAB)->length, SLAB);
	pthread_barrier_wait(&crew->meeting);
	join_crew(crew);
}

TEST(it_can_be_destroyed_before_its_threads_exit, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct crew *crew = start_crew(pool, THREADS, cache_one_and_stay);

	pthread_barrier_wait(&crew->meeting);
	assert_ok(rbk_pool_destroy(pool));
	assert_int_equal(daemon_status(shared_daemon())->regions, 0);
	pthread_barrier_wait(&crew->meeting);
	join_crew(crew);
}

static void *put_the_same(void *argument)
{
	struct crew *crew = argument;

	pthread_barrier_wait(&crew->meeting);
	if (rbk_pool_put(crew->pool, crew->mailboxes[0]) == 0)
		crew->tally++;
	return NULL;
}

TEST(of_simultaneous_puts_of_a_buffer_one_succeeds, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct crew *crew = start_crew(pool, THREADS, put_the_same);

	crew->mailboxes[0] = get_buffer(pool, 64);
	pthread_barrier_wait(&crew->meeting);
	join_crew(crew);
	assert_int_equal(crew->tally, 1);
	assert_ok(rbk_pool_destroy(pool));
}
