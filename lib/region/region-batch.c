/* Many regions at once: all the requests are sent before the first reply is awaited. */
#include "lib/core/destroy.h"
#include "lib/region/region.h"

struct release {
	struct call call;
	struct region *region; /* NULL for an entry that is passed over */
	struct mapping *mapping;
};

static int check_batch(size_t count, const void *mrs, struct error *error)
{
	if (count > RBK_BATCH_MAX)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "count", count, RBK_BATCH_MAX,
				   "a batch has at most %d regions, not %zu; split it",
				   RBK_BATCH_MAX, count);
	return count && !mrs ? api_null("mrs", error) : 0;
}

static int64_t add_patience(int64_t patience_ms, uint64_t length)
{
	return MIN(patience_ms + patience_for_ms(length), INT_MAX);
}

static int prepare_create(struct rbk_session *session, Rbk__CreateRegion *create, uint32_t access,
			  struct rbk_region_opts *opts, const struct rbk_region_opts *given,
			  struct error *error)
{
	if (region_prepare_create(session, create, 0, access, opts, given, error) < 0)
		return error_result(error);
	if (opts->name)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "name",
				 "the regions of a batch are anonymous; leave the name out");
	return 0;
}

static void discard_all(struct rbk_session *session, struct acquisition *batch, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (batch[i].region)
			region_discard(batch[i].region);
	transport_settle(session);
}

static int create_batch(struct rbk_session *handle, size_t count, const uint64_t *lengths,
			uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mrs,
			struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	uint64_t start = monotonic_ns();
	struct rbk_region_opts opts;
	int64_t patience_ms = 0;
	int result = 0;

	if (!session || check_batch(count, mrs, error) < 0 ||
	    prepare_create(session, &create, access, &opts, given, error) < 0)
		return error_result(error);
	if (!count)
		return 0;
	if (!lengths)
		return api_null("lengths", error);

	CLEANUP(free_pointer) struct acquisition *batch = calloc(count, sizeof(*batch));
	if (!batch)
		return error_no_memory(error);
	for (size_t i = 0; i < count; i++) {
		batch[i] = region_new_acquisition(session, &opts, lengths[i]);
		create.length = lengths[i];
		patience_ms = add_patience(patience_ms, lengths[i]);
		transport_begin(&batch[i].call, REQUEST(CREATE_REGION, create_region, &create));
	}
	for (size_t i = 0; i < count; i++) {
		batch[i].call.extra_ms = patience_ms;
		if (transport_await(&batch[i].call, start) < 0 && result == 0) {
			*error = batch[i].call.error;
			result = error_result(error);
		}
	}
	if (result < 0) {
		discard_all(session, batch, count);
		return result;
	}
	device_await(session, batch[0].region->device);
	for (size_t i = 0; i < count; i++)
		mrs[i] = &batch[i].region->mr;
	return 0;
}

int rbk_region_create_batch(struct rbk_session *session, size_t count, const uint64_t *lengths,
			    uint32_t access, const struct rbk_region_opts *opts,
			    struct ibv_mr **mrs)
{
	struct error error;

	return api_result(__func__,
			  create_batch(session, count, lengths, access, opts, mrs, &error), &error);
}

static int enrol(struct rbk_session *session, struct ibv_mr *mr, struct release *release,
		 struct error *error)
{
	if (object_check(session, mr, OBJECT_REGION, "mrs", error) < 0)
		return error_result(error);

	struct region *region = container_of(mr, struct region, mr);
	if (region_check_releasable(region, error) < 0)
		return error_result(error);
	if (region->in_batch)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "mrs",
				 "a region is in the batch twice; list each once");
	region->in_batch = true;
	release->region = region;
	return 0;
}

static int enrol_all(struct rbk_session *session, struct ibv_mr **mrs, struct release *batch,
		     size_t count, struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < count && result == 0; i++)
		if (mrs[i])
			result = enrol(session, mrs[i], &batch[i], error);
	for (size_t i = 0; i < count; i++)
		if (batch[i].region)
			batch[i].region->in_batch = false;
	return result;
}

/* Gives the first failure, and goes on past it. */
static int release_all(struct ibv_mr **mrs, struct release *batch, size_t count,
		       struct error *error)
{
	uint64_t start = monotonic_ns();
	int64_t patience_ms = 0;
	int first = 0;

	for (struct release *release = batch; release < batch + count; release++) {
		if (!release->region)
			continue;
		release->mapping = release->region->mapping;
		patience_ms = add_patience(patience_ms, release->region->mr.length);
		mapping_begin_release(release->mapping);
		session_destroy_begin(&release->region->object, &release->call);
	}
	for (size_t i = 0; i < count; i++) {
		struct region *region = batch[i].region;

		if (!region)
			continue;
		batch[i].call.extra_ms = patience_ms;

		int result = session_destroy_await(&batch[i].call, start);
		if (result < 0 && first == 0) {
			*error = batch[i].call.error;
			first = result;
		}
		if (object_is_gone(result, &batch[i].call.error)) {
			region->mapping = NULL;
			region->object.free(&region->object);
			mrs[i] = NULL;
		}
	}
	return first;
}

static int release_batch(struct ibv_mr **mrs, size_t count, struct error *error)
{
	if (check_batch(count, mrs, error) < 0)
		return error_result(error);
	for (; count && !*mrs; count--)
		mrs++;
	if (!count)
		return 0;

	ENTERED struct rbk_session *session = session_enter(*mrs, OBJECT_REGION, error);
	if (!session)
		return error_result(error);

	CLEANUP(free_pointer) struct release *batch = calloc(count, sizeof(*batch));
	if (!batch)
		return error_no_memory(error);
	if (enrol_all(session, mrs, batch, count, error) < 0)
		return error_result(error);

	int result = release_all(mrs, batch, count, error);
	session_leave(&session);
	for (size_t i = 0; i < count; i++)
		if (batch[i].mapping)
			mapping_end_release(batch[i].mapping, !mrs[i]);
	return result;
}

int rbk_region_release_batch(struct ibv_mr **mrs, size_t count)
{
	struct error error;

	return api_result(__func__, release_batch(mrs, count, &error), &error);
}
