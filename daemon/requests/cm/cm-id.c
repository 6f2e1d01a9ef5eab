/* The requests that make and destroy an rdma_cm id. */
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/session-cm.h"
#include "daemon/requests/handlers.h"

#define KNOWN_FLAGS (RBK_CM_DATAGRAM | RBK_CM_REUSE_ADDRESS | RBK_CM_IPV6_ONLY)

/* It waits if the request's device has yet to be opened. */
static int make(struct call *call)
{
	const Rbk__CreateCmId *create = call->request->create_cm_id;
	struct conn_request *request = NULL;
	struct session_device *device = NULL;

	if (create->flags & ~(uint32_t)KNOWN_FLAGS)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "flags", create->flags,
				   KNOWN_FLAGS, "the flags %#x are not all known", create->flags);
	if (create->request) {
		request = conn_request_find(call, create->request);
		if (!request || peer_check_accept(request, &call->error) < 0)
			return error_result(&call->error);

		int result = session_device_obtain(
			call, session_device_name(call->session, request->cm_id->device), &device);
		if (result)
			return result;
	}
	call->object = session_cm_new(call->session, 0, create->flags, &call->error);
	if (!call->object)
		return error_result(&call->error);

	bool is_abandoned = request && request->abandoned;
	if (request)
		session_cm_take_request(call->object, device, request);

	int result = object_created(call);
	/* The client has been told of the request, and so gets an id for it all the same. */
	if (result == 0 && is_abandoned)
		session_cm_end(call->object);
	return result;
}

static int create(struct call *call)
{
	struct cm_description description;
	int result = make(call);

	if (result < 0)
		conn_request_turn_away(call->session, call->request->create_cm_id->request);
	if (result)
		return result;
	return CALL_REPLY(call, -1, CM_ID, cm_id,
			  session_cm_describe(call->object, NULL, 0, &description));
}

const struct handler create_cm_id_handler = { .steps = { STEP(create) } };

static int destroy(struct call *call)
{
	return object_find_and_destroy(call, &session_cm_type, call->request->destroy_cm_id->id);
}

const struct handler destroy_cm_id_handler = { .steps = { STEP(destroy) } };
