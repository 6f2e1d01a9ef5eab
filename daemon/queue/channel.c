#include "daemon/queue/channel.h"

struct registry channels;

struct channel *channel_new(struct session *session, struct session_device *device, uint64_t id,
			    struct error *error)
{
	struct channel *channel =
		object_new(&channel_type, session, device, id,
			   COST([RESOURCE_CHANNELS] = 1, [RESOURCE_FDS] = 1), error);

	if (channel)
		channel->dev.fd = -1;
	return channel;
}

int channel_create(struct channel *channel, struct error *error)
{
	const struct dev_context *context = &object_context(&channel->object)->dev;
	int result = context->backend->create_channel
			     ? context->backend->create_channel(&channel->object.device->dev,
								&channel->dev)
			     : -EOPNOTSUPP;

	return result < 0
		       ? device_error(error, context->device, result, "create a completion channel")
		       : 0;
}

static int destroy(struct object *object)
{
	const struct backend *backend = object_context(object)->dev.backend;

	if (backend->destroy_channel)
		backend->destroy_channel(&object->device->dev, &((struct channel *)object)->dev);
	return 0;
}

static bool is_used(const struct object *object)
{
	return ((const struct channel *)object)->users;
}

/* On a direct path only the client holds the kernel's channel, so there is nothing to say of it. */
static void save(struct object *object)
{
	State__Channel state = STATE__CHANNEL__INIT;

	if (object_context(object)->dev.backend->survives_restart)
		object_save(object, ENTRY(CHANNEL, channel, &state));
}

static bool restore(const struct restoring *restoring)
{
	struct session_device *device = restoring->session_device;
	struct channel *channel = NULL;
	struct error unused;

	if (device && device->context->dev.backend->survives_restart)
		channel = channel_new(restoring->session, device, restoring->entry->id, &unused);
	if (channel)
		object_restored(&channel->object, restoring);
	return channel;
}

const struct object_type channel_type = {
	.name = "completion channel",
	.size = sizeof(struct channel),
	.registry = &channels,
	.end_stage = END_PDS,
	.entry = STATE__ENTRY__OBJECT_CHANNEL,
	.save = save,
	.restore = restore,
	.is_used = is_used,
	.destroy = destroy,
};
