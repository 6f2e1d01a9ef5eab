/* Making, trimming and ending a pool. */
#include "lib/extras/pool.h"

#include <inttypes.h>

#include "proto/text.h"

#define DEFAULT_MAX_BYTES GIB
#define DEFAULT_SLAB_SIZE MIB
#define DEFAULT_IDLE_BYTES (64 * MIB)
/* A small pool has smaller slabs by default, to leave room for several classes. */
#define DEFAULT_SLABS_MIN 16

static void release_pool(void *self)
{
	struct rbk_pool *pool = self;

	caches_detach(pool);
	slabs_free(pool);
	pd_put(pool->opts.pd);
}

const struct object_type pool_type = {
	.argument = "pool",
	.noun = "pool",
	.offset = offsetof(struct rbk_pool, object),
	.release = release_pool,
};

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

int rbk_pool_create(struct rbk_session *session, uint32_t access, const struct rbk_pool_opts *opts,
		    struct rbk_pool **pool)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_pool_opts options;

	if (!entered || read_options(&options, opts, &error) < 0 ||
	    api_require(pool, "pool", &error) < 0 || session_check_open(session, &error) < 0 ||
	    pd_check(session, options.pd, &error) < 0)
		return api_fail(__func__, &error);

	struct rbk_pool *created = object_new(session, &pool_type, sizeof(*created), &error);
	if (!created)
		return api_fail(__func__, &error);
	created->object.id = (uintptr_t)created; /* the daemon knows only of its slabs */
	created->unforked = session->unforked;
	created->access = access;
	created->opts = options;
	copy_string(created->device, sizeof(created->device), api_text(options.device));
	created->opts.device = created->device;
	pthread_mutex_init(&created->resizing, NULL);
	pthread_mutex_init(&created->lock, NULL);
	if (options.pd)
		pd_get(pd_of(options.pd));
	if (object_add(&created->object, &error) < 0) {
		object_free(&created->object);
		return api_fail(__func__, &error);
	}
	*pool = created;
	return 0;
}

static int trim(struct rbk_pool *pool, struct error *error)
{
	pthread_mutex_lock(&pool->resizing);
	caches_reclaim(pool);
	int result = slabs_shrink(pool, 0, error);
	pthread_mutex_unlock(&pool->resizing);
	return result;
}

int rbk_pool_trim(struct rbk_pool *pool)
{
	struct error error;

	if (!session_of(pool, &pool_type, &error) || trim(pool, &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

int rbk_pool_query(struct rbk_pool *pool, struct rbk_pool_info *info)
{
	struct rbk_pool_info known;
	struct error error;

	if (!session_of(pool, &pool_type, &error))
		return api_fail(__func__, &error);
	slabs_count(pool, &known);
	return api_result(__func__, api_write_info(info, &known, sizeof(known), &error), &error);
}

int rbk_pool_destroy(struct rbk_pool *pool)
{
	struct error error;
	struct rbk_session *session = session_of(pool, &pool_type, &error);
	struct rbk_pool_info info;

	if (!session)
		return api_fail(__func__, &error);
	slabs_count(pool, &info);
	if (info.buffers_out) {
		error_limit(&error, RBK_E_IN_USE, "pool", info.buffers_out, 0,
			    "the pool still has buffers out (%" PRIu64 "); put them back first",
			    info.buffers_out);
		return api_fail(__func__, &error);
	}

	int result = trim(pool, &error);
	if (!pool->slabs) {
		pthread_mutex_lock(&session->lock);
		object_free(&pool->object);
		pthread_mutex_unlock(&session->lock);
	}
	return api_result(__func__, result, &error);
}
