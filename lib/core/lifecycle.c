#include "lib/core/lifecycle.h"

static int take_object(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct object *object = call->data;
	const struct object_type *type = object->type;

	object->id = reply_object_id(reply, type);
	if (type->init && type->init(object->self, reply, fds, &call->error) < 0)
		return error_result(&call->error);
	return object_add(object, &call->error);
}

int object_create_sending(struct object *object, Rbk__Request *request, int fd,
			  unsigned int expect_fds, struct error *error)
{
	struct call call = {
		.session = object->session,
		.expect = object->type->reply,
		.expect_fds = expect_fds,
		.on_reply = take_object,
		.data = object,
		.fds = { fd >= 0, { fd } },
		.slow = object->slow,
	};

	if (call_run(&call, request, error) == 0)
		return 0;
	object_free(object);
	return error_result(error);
}

int object_create(struct object *object, Rbk__Request *request, unsigned int expect_fds,
		  struct error *error)
{
	return object_create_sending(object, request, -1, expect_fds, error);
}

void object_end_submit(const struct object *object, struct call *call)
{
	Rbk__Request request;

	*call = *CALL(object->session, DONE, .slow = object->slow, .done = object->dead);
	if (!call->done)
		call_submit(call, destroy_request(object->type, &request, TARGET(object->id)));
}

int object_end_await(const struct object *object, struct call *call)
{
	int result = call_await(call);

	/* The daemon says this only once it has ended: by its deadline, or at an earlier try. */
	if (result == 0 || object_is_unknown(&call->error))
		return 0;
	if (!session_is_lost(call->session) || call->error.code == RBK_E_DEVICE_FAILURE)
		return result;
	return object->type->gives_access ? session_confirm_end(call->session, &call->error) : 0;
}

int object_end(struct object *object, struct error *error)
{
	struct call call;

	object_end_submit(object, &call);

	int result = object_end_await(object, &call);
	if (result < 0)
		*error = call.error;
	return result;
}

int object_destroy(struct object *object, struct error *error)
{
	if (object->type->check_unused && object->type->check_unused(object->self, error) < 0)
		return error_result(error);

	int result = object_end(object, error);
	if (object_is_gone(result, error))
		object_free(object);
	return result;
}

int object_destroy_call(const char *operation, void *self, const struct object_type *type)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(self, type, &error);

	if (!session || object_destroy((void *)((char *)self + type->offset), &error) < 0)
		return api_fail(operation, &error);
	return 0;
}

int object_dead_error(const struct object *object, const char *field, struct error *error)
{
	return error_set(
		error, RBK_E_RESTARTED, field,
		"the %s did not survive the daemon's restart; destroy it, and make another",
		object->type->noun);
}
