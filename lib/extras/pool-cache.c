/* The life of the threads' caches. A cache's memory is its thread's, whichever ends first. */
#include "lib/extras/pool.h"

/* What one thread may keep of one class, though always one buffer. */
#define BIN_BYTES (4 * MIB)

_Thread_local struct cache *pool_thread_caches;

pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool has_exit_key;

static void empty(struct rbk_pool *pool, struct cache *cache)
{
	pthread_mutex_lock(&pool->lock);
	for (struct bin *bin = cache->bins; bin < cache->bins + POOL_CLASSES; bin++)
		for (unsigned int i = 0; i < bin->depth; i++) {
			struct buffer *buffer =
				bin->slots[i] ? atomic_exchange(&bin->slots[i], NULL) : NULL;

			if (buffer)
				slabs_give(pool, buffer);
		}
	pthread_mutex_unlock(&pool->lock);
}

static void on_thread_exit(void *unused)
{
	pthread_mutex_lock(&caches_lock);
	while (pool_thread_caches) {
		struct cache *cache = pool_thread_caches;
		struct rbk_pool *pool = cache->pool;

		/* After a fork, the pool's lock may be held by a thread that is not there. */
		if (pool && *pool->unforked)
			empty(pool, cache);
		if (pool)
			DL_DELETE(pool->caches, cache);
		pool_thread_caches = cache->thread_next;
		free(cache);
	}
	pthread_mutex_unlock(&caches_lock);
}

static void make_exit_key(void)
{
	has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void free_detached(void)
{
	for (struct cache **at = &pool_thread_caches; *at;) {
		struct cache *cache = *at;

		if (cache->pool) {
			at = &cache->thread_next;
			continue;
		}
		*at = cache->thread_next;
		free(cache);
	}
}

static unsigned int depth_for(const struct rbk_pool *pool, uint64_t size)
{
	if (size > (uint64_t)pool->opts.idle_bytes)
		return 0;
	return (unsigned int)MIN(MAX(BIN_BYTES / size, 1), POOL_CACHE_DEPTH);
}

struct cache *cache_create(struct rbk_pool *pool)
{
	pthread_once(&exit_key_once, make_exit_key);
	if (!has_exit_key || pthread_setspecific(exit_key, &exit_key))
		return NULL;

	struct cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->pool = pool;
	for (unsigned int i = 0; i < POOL_CLASSES; i++)
		cache->bins[i].depth = depth_for(pool, POOL_SMALLEST << i);
	pthread_mutex_lock(&caches_lock);
	free_detached();
	DL_APPEND(pool->caches, cache);
	cache->thread_next = pool_thread_caches;
	pool_thread_caches = cache;
	pthread_mutex_unlock(&caches_lock);
	return cache;
}

void caches_reclaim(struct rbk_pool *pool)
{
	pthread_mutex_lock(&caches_lock);
	for (struct cache *cache = pool->caches; cache; cache = cache->next)
		empty(pool, cache);
	pthread_mutex_unlock(&caches_lock);
}

void caches_detach(struct rbk_pool *pool)
{
	pthread_mutex_lock(&caches_lock);
	for (struct cache *cache = pool->caches; cache; cache = cache->next)
		cache->pool = NULL;
	pool->caches = NULL;
	free_detached();
	pthread_mutex_unlock(&caches_lock);
}
