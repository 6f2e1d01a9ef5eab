#include "lib/cm/request.h"

#include "lib/core/lifecycle.h"

const struct object_type request_type = { .argument = "request", .noun = "connection request" };

struct rbk_request *request_new(struct rbk_session *session, const Rbk__Event *wire)
{
	struct error ignored;
	struct rbk_request *request =
		object_new(session, &request_type, sizeof(*request), &ignored);

	if (!request)
		return NULL;
	request->object.id = wire->request;
	copy_string(request->peer, sizeof(request->peer), wire->peer);
	copy_string(request->device, sizeof(request->device), wire->device);
	copy_string(request->domain, sizeof(request->domain), wire->peer_domain);
	request->by_loopback = wire->by_loopback;
	reply_read_private_data(&request->data, &wire->private_data);
	if (object_add(&request->object, &ignored) < 0) {
		object_free(&request->object);
		return NULL;
	}
	return request;
}

void request_post_reject(struct rbk_session *session, uint64_t id)
{
	call_post(CALL(session, DONE),
		  REQUEST(REJECT, reject, MESSAGE(Reject, reject, .request = id)));
}

const char *rbk_request_device(const struct rbk_request *request)
{
	return object_is_live(__func__, request, &request_type) ? request->device : NULL;
}

const char *rbk_request_peer(const struct rbk_request *request)
{
	return object_is_live(__func__, request, &request_type) ? request->peer : NULL;
}

const struct rbk_private_data *rbk_request_data(const struct rbk_request *request)
{
	return object_is_live(__func__, request, &request_type) ? &request->data : NULL;
}

const char *rbk_request_domain(const struct rbk_request *request)
{
	return object_is_live(__func__, request, &request_type) ? request->domain : NULL;
}

int rbk_request_is_loopback(const struct rbk_request *request)
{
	return object_is_live(__func__, request, &request_type) && request->by_loopback;
}

int rbk_reject(struct rbk_request *request, const void *private_data, size_t length)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(request, &request_type, &error);
	Rbk__Reject *reject =
		MESSAGE(Reject, reject, .private_data = { length, (uint8_t *)private_data });

	if (!session)
		return api_fail(__func__, &error);
	reject->request = request->object.id;

	int result = api_check_private_data(private_data, length, RBK_REJECT_DATA_MAX, &error);
	if (result == 0) {
		result = call_run(CALL(session, DONE), REQUEST(REJECT, reject, reject), &error);
	} else {
		request_post_reject(session, reject->request);
		wait_for_background(session);
	}
	/* Last, since `data` may be the request's own. */
	object_free(&request->object);
	/* The daemon forgets a request whose peer or listener has gone, which is as good. */
	return result == 0 || object_is_unknown(&error) ? 0 : api_fail(__func__, &error);
}
