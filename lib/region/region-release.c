/* Releasing regions, singly or in a batch. */
#include "lib/core/lifecycle.h"
#include "lib/region/mw.h"

struct release {
	struct call call;
	struct region *region; /* NULL for an entry that is passed over */
	struct mapping *mapping;
};

static int check_releasable(const struct region *region, const struct rbk_pool *pool,
			    struct error *error)
{
	if (region->pool != pool)
		return error_set(
			error, RBK_E_IN_USE, "mr",
			"the region is a slab of a pool; put its buffers back, and trim the pool");
	return mw_check_unbound(&region->object, false, error);
}

/* The time counts from the batch's start, so that a stopped daemon costs one timeout in all. */
static void begin_release(struct release *release, bool in_batch, uint64_t start_ns)
{
	if (!release->region)
		return;
	release->mapping = release->region->mapping;
	if (release->mapping)
		mapping_begin_release(release->mapping);
	object_end_submit(&release->region->object, &release->call);
	release->call.slow |= in_batch;
	release->call.start_ns = start_ns;
}

/* Gives the first failure, and goes on past it. It leaves the session. */
static int release_all(struct rbk_session **session, struct ibv_mr **mrs, struct release *batch,
		       size_t count, struct error *error)
{
	uint64_t start_ns = monotonic_ns();
	int first = 0;

	for (size_t i = 0, sent = 0; i < count; i++) {
		while (sent < MIN(count, i + BATCH_UNDER_WAY))
			begin_release(&batch[sent++], count > 1, start_ns);

		struct region *region = batch[i].region;
		int result = region ? object_end_await(&region->object, &batch[i].call) : 0;

		if (result < 0 && first == 0) {
			*error = batch[i].call.error;
			first = result;
		}
		if (region && object_is_gone(result, &batch[i].call.error)) {
			if (region->device && region->device->on_release)
				region->device->on_release(region->device);
			region->mapping = NULL;
			object_free(&region->object);
			mrs[i] = NULL;
		}
	}
	/* Unmapping can be slow, and need not hold up the session's other threads. */
	session_leave(session);
	for (size_t i = 0; i < count; i++)
		if (batch[i].mapping)
			mapping_end_release(batch[i].mapping, !mrs[i]);
	return first;
}

int region_release(struct ibv_mr *mr, const struct rbk_pool *pool, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, &region_type, error);
	struct release release = { .region = (struct region *)mr };

	if (!session || check_releasable(release.region, pool, error) < 0)
		return error_result(error);
	return release_all(&session, &mr, &release, 1, error);
}

int rbk_region_release(struct ibv_mr *mr)
{
	struct error error;

	return api_result(__func__, region_release(mr, NULL, &error), &error);
}

static int add_to_batch(struct rbk_session *session, struct ibv_mr *mr, struct release *release,
			struct error *error)
{
	if (object_check(session, mr, &region_type, "mrs", error) < 0)
		return error_result(error);

	struct region *region = container_of(mr, struct region, mr);
	if (check_releasable(region, NULL, error) < 0)
		return error_result(error);
	if (region->in_batch)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "mrs",
				 "a region is in the batch twice; list each once");
	region->in_batch = true;
	release->region = region;
	return 0;
}

static int fill_batch(struct rbk_session *session, struct ibv_mr **mrs, struct release *batch,
		      size_t count, struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < count && result == 0; i++)
		if (mrs[i])
			result = add_to_batch(session, mrs[i], &batch[i], error);
	for (size_t i = 0; i < count; i++)
		if (batch[i].region)
			batch[i].region->in_batch = false;
	return result;
}

int rbk_region_release_batch(struct ibv_mr **mrs, size_t count)
{
	struct error error;

	if (region_check_batch(count, mrs, &error) < 0)
		return api_fail(__func__, &error);
	for (; count && !*mrs; count--)
		mrs++;
	if (!count)
		return 0;

	ENTERED struct rbk_session *session = session_enter(*mrs, &region_type, &error);
	if (!session)
		return api_fail(__func__, &error);

	CLEANUP(free_pointer) struct release *batch = calloc(count, sizeof(*batch));
	if (!batch)
		return api_result(__func__, error_no_memory(&error), &error);
	if (fill_batch(session, mrs, batch, count, &error) < 0)
		return api_fail(__func__, &error);
	return api_result(__func__, release_all(&session, mrs, batch, count, &error), &error);
}
