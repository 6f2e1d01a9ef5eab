/* Getting and putting buffers. Each takes one atomic exchange when the thread's cache serves. */
#include "lib/extras/pool.h"
#include "proto/text.h"

/* Keeps the large frames of the slow paths out of the fast ones. */
#define SLOW_PATH __attribute__((noinline))

_Static_assert(POOL_SMALLEST << (POOL_CLASSES - 1) == RBK_BUFFER_MAX,
	       "the classes cover all sizes");

static unsigned int class_of(size_t size)
{
	return (unsigned int)(ULLONG_WIDTH - __builtin_clzll((size - 1) | (POOL_SMALLEST - 1)) -
			      POOL_SMALLEST_ORDER);
}

static struct bin *bin_of(struct rbk_pool *pool, unsigned int size_class)
{
	struct cache *cache = cache_find(pool);

	if (!cache)
		cache = cache_create(pool);
	return cache ? &cache->bins[size_class] : NULL;
}

static struct rbk_buffer *hand_out(struct buffer *buffer)
{
	atomic_store_explicit(&buffer->out, true, memory_order_release);
	return &buffer->public;
}

/* Takes one buffer if there is one, and half fills the bin while it has the lock. */
static int refill(struct rbk_pool *pool, unsigned int size_class, struct buffer **buffer,
		  struct error *error)
{
	struct bin *bin = bin_of(pool, size_class);
	struct buffer *extra;

	pthread_mutex_lock(&pool->lock);
	int result = slabs_take(pool, size_class, buffer, error);
	while (*buffer && bin && bin->count + 1 < bin->depth / 2 &&
	       slabs_take(pool, size_class, &extra, error) == 0 && extra)
		bin_push(bin, extra);
	pthread_mutex_unlock(&pool->lock);
	return result;
}

static bool is_shortage(enum rbk_code code)
{
	return code == RBK_E_POOL_FULL || code == RBK_E_QUOTA || code == RBK_E_MEMLOCK ||
	       code == RBK_E_HUGE_PAGES;
}

/* Before it gives up, it tries the other threads' caches and the other classes' idle slabs. */
static int grow_and_refill(struct rbk_pool *pool, unsigned int size_class, struct buffer **buffer,
			   struct error *error)
{
	for (unsigned int shortages = 0;;) {
		if (refill(pool, size_class, buffer, error) < 0)
			return error_result(error);
		if (*buffer)
			return 0;
		/* A slab that cannot go stays in the pool, and the growth says what is short. */
		slabs_shrink(pool, shortages ? 0 : UINT64_MAX, error);
		if (slabs_grow(pool, size_class, error) == 0)
			continue;
		if (shortages++ || !is_shortage(error->code))
			return error_result(error);
		caches_reclaim(pool);
	}
}

static int get(struct rbk_pool *pool, size_t size, struct rbk_buffer **wanted, struct error *error)
{
	struct buffer *buffer;

	if (!(cache_find(pool) && *pool->unforked) && !session_of(pool, &pool_type, error))
		return error_result(error);
	if (!wanted)
		return api_null("buffer", error);

	uint64_t limit = MIN(1ULL << (63 - __builtin_clzll(pool->opts.max_bytes)), RBK_BUFFER_MAX);
	if (!size || size > limit)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "size", size, limit,
				   "a buffer of this pool has from 1 byte to %s, not %zu bytes",
				   size_format(limit).text, size);

	int result = refill(pool, class_of(size), &buffer, error);
	if (result == 0 && !buffer) {
		pthread_mutex_lock(&pool->resizing);
		result = grow_and_refill(pool, class_of(size), &buffer, error);
		pthread_mutex_unlock(&pool->resizing);
	}
	if (result == 0)
		*wanted = hand_out(buffer);
	return result;
}

SLOW_PATH static int get_slowly(struct rbk_pool *pool, size_t size, struct rbk_buffer **buffer)
{
	struct error error;

	return api_result("rbk_pool_get", get(pool, size, buffer, &error), &error);
}

/* Gives the buffer and half of a full bin to the slabs. */
SLOW_PATH static int give_back(struct rbk_pool *pool, struct bin *bin, struct buffer *buffer)
{
	struct error ignored;

	pthread_mutex_lock(&pool->lock);
	do
		slabs_give(pool, buffer);
	while (bin && bin->count > (bin->depth + 1) / 2 && (buffer = bin_pop(bin)));
	bool surplus = pool->revoked || pool->idle_bytes > (uint64_t)pool->opts.idle_bytes;
	pthread_mutex_unlock(&pool->lock);

	/* The put has succeeded. What cannot be released now waits for a later one, or a trim. */
	if (surplus && pthread_mutex_trylock(&pool->resizing) == 0) {
		slabs_shrink(pool, (uint64_t)pool->opts.idle_bytes, &ignored);
		pthread_mutex_unlock(&pool->resizing);
	}
	return 0;
}

/* The cache gave a buffer of a revoked slab, which can end once no cache holds any. */
SLOW_PATH static void discard(struct rbk_pool *pool, struct buffer *buffer)
{
	caches_reclaim(pool);
	give_back(pool, NULL, buffer);
}

int rbk_pool_get(struct rbk_pool *pool, size_t size, struct rbk_buffer **buffer)
{
	struct cache *cache = cache_find(pool);

	if (cache && *pool->unforked && buffer && size - 1 < RBK_BUFFER_MAX) {
		struct buffer *cached = bin_pop(&cache->bins[class_of(size)]);

		if (cached && !region_is_revoked(cached->public.mr)) {
			*buffer = hand_out(cached);
			return 0;
		}
		if (cached)
			discard(pool, cached);
	}
	return get_slowly(pool, size, buffer);
}

static int refuse_buffer(const struct rbk_pool *pool, const struct rbk_buffer *buffer,
			 struct error *error)
{
	if (!buffer)
		return api_null("buffer", error);
	if (pool_find_buffer(pool, buffer))
		return error_set(error, RBK_E_BAD_HANDLE, "buffer",
				 "the buffer is already back in the pool; put each buffer once, "
				 "and do not use it afterwards");
	return error_set(error, RBK_E_BAD_HANDLE, "buffer",
			 "`buffer` is not a buffer of this pool; pass the pointer that "
			 "rbk_pool_get() gave, not its address or a copy");
}

/* Of two puts of one buffer, even at the same moment, only one gets it. */
static struct buffer *take_back(const struct rbk_pool *pool, const struct rbk_buffer *given)
{
	struct buffer *buffer = pool_find_buffer(pool, given);

	return buffer && atomic_exchange_explicit(&buffer->out, false, memory_order_acquire)
		       ? buffer
		       : NULL;
}

static int put_in_bin(struct rbk_pool *pool, struct bin *bin, struct buffer *buffer)
{
	if (!bin || bin->count == bin->depth)
		return give_back(pool, bin, buffer);
	bin_push(bin, buffer);
	return 0;
}

SLOW_PATH static int put_slowly(struct rbk_pool *pool, struct rbk_buffer *given)
{
	struct error error;

	if (!session_of(pool, &pool_type, &error))
		return api_fail("rbk_pool_put", &error);

	struct buffer *buffer = take_back(pool, given);
	if (!buffer)
		return api_result("rbk_pool_put", refuse_buffer(pool, given, &error), &error);
	return put_in_bin(pool, bin_of(pool, buffer->size_class), buffer);
}

int rbk_pool_put(struct rbk_pool *pool, struct rbk_buffer *buffer)
{
	struct cache *cache = cache_find(pool);
	struct buffer *record = cache && *pool->unforked ? take_back(pool, buffer) : NULL;

	if (!record)
		return put_slowly(pool, buffer);
	return put_in_bin(pool, &cache->bins[record->size_class], record);
}

/* Gives the offset in its slab of a buffer that is out. */
static int locate(const struct rbk_pool *pool, const struct rbk_buffer *given, uint64_t *offset,
		  struct error *error)
{
	if (!session_of(pool, &pool_type, error))
		return error_result(error);

	const struct buffer *buffer = pool_find_buffer(pool, given);
	if (!buffer || !buffer->out)
		return refuse_buffer(pool, given, error);
	*offset = (uintptr_t)given->addr - (uintptr_t)given->mr->addr;
	return 0;
}

int rbk_buffer_describe(struct rbk_pool *pool, const struct rbk_buffer *buffer,
			struct rbk_descriptor *descriptor)
{
	struct error error;
	uint64_t offset = 0;

	if (locate(pool, buffer, &offset, &error) < 0)
		return api_fail(__func__, &error);
	if (rbk_region_describe(buffer->mr, descriptor) < 0)
		return api_result(__func__, api_last_failure(&error), &error);
	descriptor->address += offset;
	descriptor->length = buffer->length;
	return 0;
}

int rbk_buffer_window(struct rbk_pool *pool, const struct rbk_buffer *buffer, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window)
{
	struct error error;
	uint64_t offset = 0;

	if (locate(pool, buffer, &offset, &error) < 0)
		return api_fail(__func__, &error);
	if (rbk_window_create(buffer->mr, offset, buffer->length, access, opts, window) < 0)
		return api_result(__func__, api_last_failure(&error), &error);
	return 0;
}
