/* Making, trimming and ending a pool. */
#include "lib/extras/pool.h"

#include <inttypes.h>

#include "proto/text.h"

#define DEFAULT_MAX_BYTES GIB
#define DEFAULT_SLAB_SIZE MIB
#define DEFAULT_IDLE_BYTES (64 * MIB)
/* A small pool has smaller slabs by default, to leave room for several classes. */
#define DEFAULT_SLABS_MIN 16

int pool_check(const struct rbk_pool *pool, struct error *error)
{
	if (!object_session(pool, OBJECT_POOL, error))
		return error_result(error);
	return *pool->original ? 0 : session_forked_error(error);
}

static void free_pool(struct object *object)
{
	struct rbk_pool *pool = container_of(object, struct rbk_pool, object);

	object_remove(object);
	caches_disown(pool);
	slabs_free(pool);
	pd_put(pool->opts.pd);
	free(pool);
}

static int check_power_of_two(uint64_t size, const char *field, struct error *error)
{
	if (size & (size - 1) || size > RBK_BUFFER_MAX)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, field, size, RBK_BUFFER_MAX,
				   "`%s` is %" PRIu64 ", not a power of two of at most 1 GiB",
				   field, size);
	return 0;
}

static int read_options(struct rbk_pool_opts *opts, const struct rbk_pool_opts *given,
			struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_reserved(opts->reserved, error) < 0 ||
	    device_check_name(opts->device, error) < 0 ||
	    api_check_number(opts->numa_node, "numa_node", error) < 0 ||
	    check_power_of_two(opts->slab_size, "slab_size", error) < 0 ||
	    check_power_of_two(opts->page_size, "page_size", error) < 0)
		return error_result(error);
	if (!opts->max_bytes)
		opts->max_bytes = DEFAULT_MAX_BYTES;
	if (!opts->idle_bytes)
		opts->idle_bytes = DEFAULT_IDLE_BYTES;
	if (opts->idle_bytes == RBK_ZERO)
		opts->idle_bytes = 0;
	if (opts->idle_bytes < 0)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "idle_bytes",
				 "idle_bytes is negative; give a size, or RBK_ZERO for none");
	if (opts->max_bytes == (uint64_t)RBK_ZERO)
		opts->max_bytes = 0;
	if (!opts->slab_size) {
		opts->slab_size = DEFAULT_SLAB_SIZE;
		while (opts->slab_size > opts->max_bytes / DEFAULT_SLABS_MIN)
			opts->slab_size /= 2;
	}
	opts->slab_size = MAX(opts->slab_size, MAX(opts->page_size, base_page_size()));
	if (opts->slab_size > opts->max_bytes)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "max_bytes", opts->max_bytes,
				   opts->slab_size,
				   "`max_bytes` is %" PRIu64 ", less than one slab of %s",
				   opts->max_bytes, size_format(opts->slab_size).text);
	return 0;
}

static int create(struct rbk_session *handle, uint32_t access, const struct rbk_pool_opts *given,
		  struct rbk_pool **created, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct rbk_pool_opts opts;

	if (!session || read_options(&opts, given, error) < 0)
		return error_result(error);
	if (!created)
		return api_null("pool", error);
	if (session->transport.lost)
		return transport_lost_error(&session->transport, error);

	struct pd *pd = NULL;
	if (pd_check(session, opts.pd, &pd, error) < 0)
		return error_result(error);

	struct rbk_pool *pool = calloc(1, sizeof(*pool));
	if (!pool)
		return error_no_memory(error);
	pool->object = (struct object){
		.handle = pool,
		.kind = OBJECT_POOL,
		.id = (uintptr_t)pool, /* the daemon knows only of its slabs */
		.session = session,
		.free = free_pool,
	};
	pool->original = session->original;
	pool->access = access;
	pool->opts = opts;
	copy_string(pool->device, sizeof(pool->device), api_text(opts.device));
	pool->opts.device = pool->device;
	pthread_mutex_init(&pool->resizing, NULL);
	pthread_mutex_init(&pool->lock, NULL);
	if (object_add(&pool->object, error) < 0) {
		free(pool);
		return error_result(error);
	}
	if (pd)
		pd_get(pd);
	*created = pool;
	return 0;
}

int rbk_pool_create(struct rbk_session *session, uint32_t access, const struct rbk_pool_opts *opts,
		    struct rbk_pool **pool)
{
	struct error error;

	return api_result(__func__, create(session, access, opts, pool, &error), &error);
}

static int trim(struct rbk_pool *pool, struct error *error)
{
	if (pool_check(pool, error) < 0)
		return error_result(error);
	pthread_mutex_lock(&pool->resizing);
	caches_reclaim(pool);
	int result = slabs_shrink(pool, 0, error);
	pthread_mutex_unlock(&pool->resizing);
	return result;
}

int rbk_pool_trim(struct rbk_pool *pool)
{
	struct error error;

	return api_result(__func__, trim(pool, &error), &error);
}

static int query(struct rbk_pool *pool, struct rbk_pool_info *wanted, struct error *error)
{
	struct rbk_pool_info info;

	if (pool_check(pool, error) < 0)
		return error_result(error);
	slabs_count(pool, &info);
	return api_write_info(wanted, &info, sizeof(info), error);
}

int rbk_pool_query(struct rbk_pool *pool, struct rbk_pool_info *info)
{
	struct error error;

	return api_result(__func__, query(pool, info, &error), &error);
}

static int destroy(struct rbk_pool *pool, struct error *error)
{
	struct rbk_pool_info info;

	if (pool_check(pool, error) < 0)
		return error_result(error);
	slabs_count(pool, &info);
	if (info.buffers_out)
		return error_limit(error, RBK_E_IN_USE, "pool", info.buffers_out, 0,
				   "the pool still has buffers out (%" PRIu64
				   "); put them back first",
				   info.buffers_out);

	int result = trim(pool, error);
	if (pool->slabs)
		return result;

	ENTERED struct rbk_session *session = session_enter(pool, OBJECT_POOL, error);
	if (!session)
		return error_result(error);
	free_pool(&pool->object);
	return result;
}

int rbk_pool_destroy(struct rbk_pool *pool)
{
	struct error error;

	return api_result(__func__, destroy(pool, &error), &error);
}
