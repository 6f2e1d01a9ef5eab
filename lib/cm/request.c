#include "lib/cm/request.h"

#include "lib/core/destroy.h"
#include "lib/core/reply.h"

void request_free(struct rbk_request *request)
{
	object_remove(&request->object);
	free(request);
}

static void free_request_object(struct object *object)
{
	request_free(container_of(object, struct rbk_request, object));
}

struct rbk_request *request_new(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_request *request = calloc(1, sizeof(*request));
	struct error ignored;

	if (!request)
		return NULL;
	request->object = (struct object){
		.handle = request,
		.kind = OBJECT_REQUEST,
		.id = wire->request,
		.session = session,
		.free = free_request_object,
	};
	copy_string(request->peer, sizeof(request->peer), wire->peer);
	copy_string(request->device, sizeof(request->device), wire->device);
	copy_string(request->domain, sizeof(request->domain), wire->peer_domain);
	request->by_loopback = wire->by_loopback;
	reply_read_private_data(&request->data, &wire->private_data);
	if (object_add(&request->object, &ignored) < 0) {
		free(request);
		return NULL;
	}
	return request;
}

void request_turn_away(struct rbk_session *session, uint64_t id)
{
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Reject reject = RBK__REJECT__INIT;

	reject.request = id;
	transport_chore(&call, REQUEST(REJECT, reject, &reject));
}

const char *rbk_request_device(const struct rbk_request *request)
{
	return object_is_live(__func__, request, OBJECT_REQUEST) ? request->device : NULL;
}

const char *rbk_request_peer(const struct rbk_request *request)
{
	return object_is_live(__func__, request, OBJECT_REQUEST) ? request->peer : NULL;
}

const struct rbk_private_data *rbk_request_data(const struct rbk_request *request)
{
	return object_is_live(__func__, request, OBJECT_REQUEST) ? &request->data : NULL;
}

const char *rbk_request_domain(const struct rbk_request *request)
{
	return object_is_live(__func__, request, OBJECT_REQUEST) ? request->domain : NULL;
}

int rbk_request_is_loopback(const struct rbk_request *request)
{
	return object_is_live(__func__, request, OBJECT_REQUEST) && request->by_loopback;
}

static int reject_peer(struct rbk_request *request, const void *data, size_t length,
		       struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(request, OBJECT_REQUEST, error);
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Reject reject = RBK__REJECT__INIT;

	if (!session)
		return -error->errnum;
	reject.request = request->object.id;
	if (api_check_private_data(data, length, RBK_REJECT_DATA_MAX, error) < 0) {
		request_free(request);
		request_turn_away(session, reject.request);
		transport_settle(session);
		return -error->errnum;
	}
	reject.private_data = (ProtobufCBinaryData){ length, (uint8_t *)data };

	int result = transport_call(&call, REQUEST(REJECT, reject, &reject), error);
	/* Last, since `data` may be the request's own. */
	request_free(request);
	/* The daemon forgets a request whose peer or listener has gone, which is as good. */
	return result < 0 && object_is_unknown(error) ? 0 : result;
}

int rbk_reject(struct rbk_request *request, const void *private_data, size_t length)
{
	struct error error;

	return api_result(__func__, reject_peer(request, private_data, length, &error), &error);
}
