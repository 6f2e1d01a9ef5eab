/* Creating regions without waiting for each: one that ends in an event, or a batch. */
#include "lib/core/wait.h"
#include "lib/region/region.h"

int rbk_region_create_async(struct rbk_session *session, uint64_t length, uint32_t access,
			    const struct rbk_region_opts *opts, void *user_data)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = length,
					    .access = access, .report_progress = true);
	struct region_request request;

	if (!entered || region_prepare_create(session, create, opts, &request, &error) < 0 ||
	    call_start(&request.call, sizeof(request),
		       REQUEST(CREATE_REGION, create_region, create),
		       EVENT(REGION_READY, .user_data = user_data), &error) < 0)
		return api_fail(__func__, &error);
	wait_until_sent(session);
	return 0;
}

int rbk_region_cancel(struct rbk_session *session, const void *user_data)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || session_check_open(session, &error) < 0)
		return api_fail(__func__, &error);
	for (struct call *call = session->transport.pending; call; call = call->hh.next)
		if (region_async_request(call) && call->event->public.user_data == user_data)
			call_post(CALL(session, DONE), REQUEST(CANCEL, cancel, TARGET(call->id)));
	wait_until_sent(session);
	return 0;
}

int region_check_batch(size_t count, const void *mrs, struct error *error)
{
	if (count > RBK_BATCH_MAX)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "count", count, RBK_BATCH_MAX,
				   "a batch has at most %d regions, not %zu; split it",
				   RBK_BATCH_MAX, count);
	return count && !mrs ? api_null("mrs", error) : 0;
}

static int create_all(const struct region_request *model, Rbk__CreateRegion *create,
		      const uint64_t *lengths, struct ibv_mr **mrs, size_t count,
		      struct error *error)
{
	CLEANUP(free_pointer) struct region_request *batch = calloc(count, sizeof(*batch));
	struct rbk_session *session = model->call.session;
	size_t sent = 0;
	int result = 0;

	if (!batch)
		return error_no_memory(error);
	for (size_t i = 0; i < (result == 0 ? count : sent); i++) {
		for (; result == 0 && sent < MIN(count, i + BATCH_UNDER_WAY); sent++) {
			batch[sent] = *model;
			batch[sent].length = create->length = lengths[sent];
			batch[sent].call.slow = true;
			call_submit(&batch[sent].call,
				    REQUEST(CREATE_REGION, create_region, create));
		}
		if (call_await(&batch[i].call) < 0 && result == 0) {
			*error = batch[i].call.error;
			result = error_result(error);
		}
	}
	for (size_t i = 0; i < count; i++)
		if (result == 0)
			mrs[i] = &batch[i].region->mr;
		else if (batch[i].region)
			region_discard(batch[i].region);
	if (result == 0)
		device_await(session, batch[0].region->device);
	else
		wait_for_background(session);
	return result;
}

int rbk_region_create_batch(struct rbk_session *session, size_t count, const uint64_t *lengths,
			    uint32_t access, const struct rbk_region_opts *opts,
			    struct ibv_mr **mrs)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .access = access);
	struct region_request model;

	if (!entered || region_check_batch(count, mrs, &error) < 0 ||
	    region_prepare_create(session, create, opts, &model, &error) < 0)
		return api_fail(__func__, &error);
	if (create->name) {
		error_set(&error, RBK_E_INVALID_ARGUMENT, "name",
			  "the regions of a batch are anonymous; leave the name out");
		return api_fail(__func__, &error);
	}
	if (count && (api_require(lengths, "lengths", &error) < 0 ||
		      create_all(&model, create, lengths, mrs, count, &error) < 0))
		return api_fail(__func__, &error);
	return 0;
}
