/*
 * A pool has two levels: a cache for each thread, and behind them the slabs, under a lock.
 *
 * The order of locks is: the pool's `resizing`, the session's, the caches', the pool's `lock`.
 */
#pragma once

#include <stdatomic.h>

#include "lib/region/region.h"

/* A buffer of class n has POOL_SMALLEST << n bytes. */
#define POOL_SMALLEST_ORDER 6
#define POOL_SMALLEST (1ULL << POOL_SMALLEST_ORDER)
#define POOL_CLASSES 25
#define POOL_FIRST_CHUNK 4096ULL
#define POOL_CHUNKS_MAX 32
#define POOL_CACHE_DEPTH 64
#define POOL_CACHE_LINE 64

/* It lies in private memory, on a cache line of its own, and lasts as long as the pool. */
struct buffer {
	_Alignas(POOL_CACHE_LINE) struct rbk_buffer public;
	struct slab *slab;
	struct buffer *next;
	unsigned int size_class;
	atomic_bool out;
};

struct rbk_pool {
	const bool *unforked; /* the session's */
	/* The buffers' records. Chunk n has POOL_FIRST_CHUNK << n bytes. */
	atomic_uint chunk_count;
	struct buffer *chunks[POOL_CHUNKS_MAX];

	struct object object;
	struct rbk_pool_opts opts;
	char device[RBK_DEVICE_NAME_SIZE];
	uint32_t access;
	struct cache *caches;	  /* guarded by the caches' lock */
	pthread_mutex_t resizing; /* held while the daemon makes or ends a slab */

	pthread_mutex_t lock; /* guards the rest, and is never held across a request */
	struct slab *partial[POOL_CLASSES];
	struct slab *idle[POOL_CLASSES];
	struct slab *full;    /* or revoked, with buffers still to come back */
	struct slab *revoked; /* empty, and waiting to be released */
	struct buffer *spare; /* records that released slabs left */
	uint64_t last_chunk_used;
	uint64_t slabs;
	uint64_t slab_bytes;
	uint64_t idle_bytes;
};

/*
 * Only its thread fills a slot or uses `count`. Any thread may empty a slot, by an exchange, so
 * trimming needs no help from the owner, and the owner no lock.
 */
struct bin {
	unsigned int count;
	unsigned int depth;
	struct buffer *_Atomic slots[POOL_CACHE_DEPTH];
};

struct cache {
	struct rbk_pool *_Atomic pool; /* NULL once that is destroyed */
	struct cache *thread_next;
	struct cache *prev, *next; /* among the pool's */
	struct bin bins[POOL_CLASSES];
};

extern const struct object_type pool_type;

/* pool-cache.c */

extern _Thread_local struct cache *pool_thread_caches;
extern pthread_mutex_t caches_lock; /* guards all pools' lists of caches */

/* The calling thread's, or NULL. It does not read `pool`, and finding one proves that pool live. */
static inline struct cache *cache_find(const struct rbk_pool *pool)
{
	struct cache *cache = pool ? pool_thread_caches : NULL;

	while (cache && atomic_load_explicit(&cache->pool, memory_order_relaxed) != pool)
		cache = cache->thread_next;
	return cache;
}

static inline void bin_push(struct bin *bin, struct buffer *buffer)
{
	atomic_store_explicit(&bin->slots[bin->count++], buffer, memory_order_release);
}

static inline struct buffer *bin_pop(struct bin *bin)
{
	struct buffer *buffer = NULL;

	while (!buffer && bin->count)
		buffer = atomic_exchange_explicit(&bin->slots[--bin->count], NULL,
						  memory_order_acquire);
	return buffer;
}

/* For the calling thread. NULL if memory is short: the pool works without, more slowly. */
struct cache *cache_create(struct rbk_pool *pool);
/* Gives what all threads have cached back to the slabs. */
void caches_reclaim(struct rbk_pool *pool);
void caches_detach(struct rbk_pool *pool);

/* pool-slab.c */

/* These two need the pool's lock. `*buffer` is NULL if no slab of the class has room. */
int slabs_take(struct rbk_pool *pool, unsigned int size_class, struct buffer **buffer,
	       struct error *error);
void slabs_give(struct rbk_pool *pool, struct buffer *buffer);
/* These two need `resizing`. Shrinking releases revoked slabs, and idle ones past `keep` bytes. */
int slabs_grow(struct rbk_pool *pool, unsigned int size_class, struct error *error);
int slabs_shrink(struct rbk_pool *pool, uint64_t keep, struct error *error);
void slabs_count(struct rbk_pool *pool, struct rbk_pool_info *info);
/* Frees the bookkeeping. The regions stay the session's. */
void slabs_free(struct rbk_pool *pool);

/* The record at `pointer`, or NULL. It does not read through a foreign pointer. */
static inline struct buffer *pool_find_buffer(const struct rbk_pool *pool, const void *pointer)
{
	for (unsigned int i = atomic_load_explicit(&pool->chunk_count, memory_order_acquire);
	     i--;) {
		uintptr_t offset = (uintptr_t)pointer - (uintptr_t)pool->chunks[i];

		if (offset < POOL_FIRST_CHUNK << i)
			return offset % sizeof(struct buffer) ? NULL : (struct buffer *)pointer;
	}
	return NULL;
}
