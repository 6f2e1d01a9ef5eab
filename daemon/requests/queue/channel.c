/* Creating and destroying completion channels. */
#include "daemon/queue/channel.h"

#include "daemon/requests/handlers.h"

static int open_device(struct call *call)
{
	return session_device_obtain(call, call->request->create_channel->device, call->state);
}

static int charge(struct call *call)
{
	call->object =
		channel_new(call->session, *(struct session_device **)call->state, 0, &call->error);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

static int create(struct call *call)
{
	return channel_create(call->object, &call->error);
}

static int reply(struct call *call)
{
	struct channel *channel = call->object;
	CLEANUP(close_fd) int fd = take_fd(&channel->dev.fd);
	Rbk__Channel wire = RBK__CHANNEL__INIT;

	wire.id = channel->object.id;
	if (object_created(call) == 0 && CALL_REPLY(call, fd, CHANNEL, channel, &wire) < 0)
		object_destroy(&channel->object, &call->pending);
	return STEP_LAST;
}

const struct handler create_channel_handler = {
	.steps = { STEP(open_device), STEP(charge), WORKER_STEP(create, reply) },
	.state_size = sizeof(struct session_device *),
};

static int find(struct call *call)
{
	return object_find_to_destroy(call, &channel_type, call->request->destroy_channel->id);
}

static int destroy(struct call *call)
{
	struct channel *channel = call->object;

	if (channel->users)
		return error_limit(&call->error, RBK_E_IN_USE, "channel", channel->users, 0,
				   "the completion channel has %u CQs; destroy them first",
				   channel->users);
	object_destroy(&channel->object, &call->pending);
	return STEP_NEXT;
}

const struct handler destroy_channel_handler = { .steps = { STEP(find), STEP(destroy) } };
