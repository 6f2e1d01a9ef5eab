/* A pool's slabs. Each is a region, cut into buffers of one class as they are first needed. */
#include <sys/mman.h>

#include "lib/core/lifecycle.h"
#include "lib/extras/pool.h"
#include "proto/text.h"

struct slab {
	struct ibv_mr *mr;
	unsigned int size_class;
	bool revoked; /* as of when it was put in its list */
	uint64_t length;
	uint64_t cut;	/* bytes, from the start, that have records */
	uint64_t taken; /* bytes that are out or cached */
	struct buffer *free;
	struct slab *prev, *next;
};

static struct slab **list_for(struct rbk_pool *pool, const struct slab *slab)
{
	if (slab->revoked)
		return slab->taken ? &pool->full : &pool->revoked;
	if (!slab->taken)
		return &pool->idle[slab->size_class];
	return slab->taken < slab->length ? &pool->partial[slab->size_class] : &pool->full;
}

static void add_to_list(struct rbk_pool *pool, struct slab *slab)
{
	slab->revoked = region_is_revoked(slab->mr);

	struct slab **list = list_for(pool, slab);
	DL_PREPEND(*list, slab);
	if (!slab->taken && !slab->revoked)
		pool->idle_bytes += slab->length;
}

static void remove_from_list(struct rbk_pool *pool, struct slab *slab)
{
	struct slab **list = list_for(pool, slab);

	DL_DELETE(*list, slab);
	if (!slab->taken && !slab->revoked)
		pool->idle_bytes -= slab->length;
}

static uint64_t records_in_chunk(unsigned int chunk)
{
	return (POOL_FIRST_CHUNK << chunk) / sizeof(struct buffer);
}

static struct buffer *new_record(struct rbk_pool *pool)
{
	struct buffer *buffer = pool->spare;
	unsigned int count = pool->chunk_count;

	if (buffer) {
		pool->spare = buffer->next;
		return buffer;
	}
	if (count && pool->last_chunk_used < records_in_chunk(count - 1))
		return &pool->chunks[count - 1][pool->last_chunk_used++];
	if (count == POOL_CHUNKS_MAX)
		return NULL;
	buffer = mmap(NULL, POOL_FIRST_CHUNK << count, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		return NULL;
	pool->chunks[count] = buffer;
	pool->last_chunk_used = 1;
	pool->chunk_count = count + 1;
	return buffer;
}

static int cut_buffer(struct rbk_pool *pool, struct slab *slab, struct error *error)
{
	struct buffer *buffer = new_record(pool);

	if (!buffer)
		return error_no_memory(error);
	buffer->public = (struct rbk_buffer){
		.addr = (char *)slab->mr->addr + slab->cut,
		.length = POOL_SMALLEST << slab->size_class,
		.mr = slab->mr,
	};
	buffer->slab = slab;
	buffer->size_class = slab->size_class;
	slab->cut += buffer->public.length;
	LL_PREPEND(slab->free, buffer);
	return 0;
}

static struct slab *slab_with_room(struct rbk_pool *pool, unsigned int size_class)
{
	for (;;) {
		/* Slabs in use come first, so that idle ones stay idle. */
		struct slab *slab = pool->partial[size_class] ? pool->partial[size_class]
							      : pool->idle[size_class];

		if (!slab || !region_is_revoked(slab->mr))
			return slab;
		remove_from_list(pool, slab);
		add_to_list(pool, slab);
	}
}

int slabs_take(struct rbk_pool *pool, unsigned int size_class, struct buffer **buffer,
	       struct error *error)
{
	struct slab *slab = slab_with_room(pool, size_class);

	*buffer = NULL;
	if (!slab)
		return 0;
	if (!slab->free && cut_buffer(pool, slab, error) < 0)
		return error_result(error);
	*buffer = slab->free;
	slab->free = slab->free->next;
	remove_from_list(pool, slab);
	slab->taken += (*buffer)->public.length;
	add_to_list(pool, slab);
	return 0;
}

void slabs_give(struct rbk_pool *pool, struct buffer *buffer)
{
	struct slab *slab = buffer->slab;

	LL_PREPEND(slab->free, buffer);
	remove_from_list(pool, slab);
	slab->taken -= buffer->public.length;
	add_to_list(pool, slab);
}

int slabs_grow(struct rbk_pool *pool, unsigned int size_class, struct error *error)
{
	const struct rbk_pool_opts *opts = &pool->opts;
	uint64_t length = MAX(POOL_SMALLEST << size_class, opts->slab_size);

	if (length > opts->max_bytes - pool->slab_bytes)
		return error_limit(error, RBK_E_POOL_FULL, "max_bytes", pool->slab_bytes + length,
				   opts->max_bytes,
				   "the pool has no free buffer of %s, and another slab would take "
				   "it past its limit of %s",
				   size_format(POOL_SMALLEST << size_class).text,
				   size_format(opts->max_bytes).text);

	struct slab *slab = calloc(1, sizeof(*slab));
	if (!slab)
		return error_no_memory(error);
	if (region_create(pool->object.session, pool, length, pool->access,
			  RBK_OPTS(rbk_region_opts, .device = pool->device, .pd = opts->pd,
				   .page_size = opts->page_size, .numa_node = opts->numa_node),
			  &slab->mr, error) < 0) {
		free(slab);
		return error_result(error);
	}
	slab->size_class = size_class;
	slab->length = length;
	pthread_mutex_lock(&pool->lock);
	add_to_list(pool, slab);
	pool->slabs++;
	pool->slab_bytes += length;
	pthread_mutex_unlock(&pool->lock);
	return 0;
}

/* The largest go first, and of those the one that has been idle for longest. */
static struct slab *take_surplus(struct rbk_pool *pool, uint64_t keep)
{
	pthread_mutex_lock(&pool->lock);
	struct slab *surplus = pool->revoked;
	pool->revoked = NULL;
	for (unsigned int i = POOL_CLASSES; i--;)
		while (pool->idle[i] && pool->idle_bytes > keep) {
			struct slab *slab = pool->idle[i]->prev;

			remove_from_list(pool, slab);
			LL_PREPEND(surplus, slab);
		}
	pthread_mutex_unlock(&pool->lock);
	return surplus;
}

static void free_slab(struct rbk_pool *pool, struct slab *slab)
{
	LL_CONCAT(slab->free, pool->spare);
	pool->spare = slab->free;
	pool->slabs--;
	pool->slab_bytes -= slab->length;
	free(slab);
}

int slabs_shrink(struct rbk_pool *pool, uint64_t keep, struct error *error)
{
	struct error failure;
	int result = 0;

	for (struct slab *slab = take_surplus(pool, keep), *next; slab; slab = next) {
		int released = region_release(slab->mr, pool, &failure);
		bool gone = object_is_gone(released, &failure);

		/* The daemon may yet release it, so its buffers are of no more use. */
		if (!gone && failure.code == RBK_E_TIMEOUT)
			region_set_revoked(slab->mr);
		next = slab->next;
		pthread_mutex_lock(&pool->lock);
		if (gone)
			free_slab(pool, slab);
		else
			add_to_list(pool, slab);
		pthread_mutex_unlock(&pool->lock);
		/* A slab that stays outranks a device failure, which would mean that all went. */
		if (released < 0 && (!gone || !result)) {
			result = released;
			*error = failure;
		}
	}
	return result;
}

void slabs_count(struct rbk_pool *pool, struct rbk_pool_info *info)
{
	*info = (struct rbk_pool_info){ .max_bytes = pool->opts.max_bytes };
	pthread_mutex_lock(&pool->lock);
	info->slabs = pool->slabs;
	info->slab_bytes = pool->slab_bytes;
	/* Counting here spares get and put a shared counter. */
	for (unsigned int chunk = 0; chunk < pool->chunk_count; chunk++)
		for (uint64_t i = 0; i < records_in_chunk(chunk); i++)
			if (pool->chunks[chunk][i].out) {
				info->buffers_out++;
				info->bytes_out += pool->chunks[chunk][i].public.length;
			}
	pthread_mutex_unlock(&pool->lock);
}

static void free_list(struct slab *slab)
{
	for (struct slab *next; slab; slab = next) {
		next = slab->next;
		free(slab);
	}
}

void slabs_free(struct rbk_pool *pool)
{
	/* This fails only in a child of fork(), whose copy of the lists may be half changed. */
	if (pthread_mutex_trylock(&pool->lock))
		return;
	for (unsigned int i = 0; i < POOL_CLASSES; i++) {
		free_list(pool->partial[i]);
		free_list(pool->idle[i]);
	}
	free_list(pool->full);
	free_list(pool->revoked);
	for (unsigned int i = 0; i < pool->chunk_count; i++)
		munmap(pool->chunks[i], POOL_FIRST_CHUNK << i);
	pthread_mutex_unlock(&pool->lock);
}
