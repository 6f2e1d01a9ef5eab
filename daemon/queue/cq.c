#include "daemon/queue/cq.h"

#include "daemon/device/memlock.h"

#define CQ_ENTRY_SIZE 64
#define RECV_ENTRY_HEADER 64

struct registry cqs;

uint64_t queue_memory(uint32_t entries, uint32_t entry_size)
{
	return power_of_two_from((uint64_t)entries + 1) * power_of_two_from(entry_size) +
	       base_page_size();
}

uint64_t cq_memory(uint32_t entries)
{
	return queue_memory(entries, CQ_ENTRY_SIZE);
}

uint64_t receive_queue_memory(uint32_t entries, uint32_t sge)
{
	return queue_memory(entries, RECV_ENTRY_HEADER + sge * (uint32_t)sizeof(struct ibv_sge));
}

int queue_error(struct error *error, uint64_t bytes, const struct device *device, int result,
		const char *action)
{
	/* An adapter's rings are pinned. */
	if (memlock_explain(result, bytes, error) < 0)
		return error_result(error);
	return device_error(error, device, result, action);
}

struct cq *cq_new(struct session *session, struct session_device *device, uint64_t id,
		  uint32_t entries, struct error *error)
{
	struct cq *cq =
		object_new(&cq_type, session, device, id,
			   COST([RESOURCE_CQS] = 1, [RESOURCE_FDS] = 1,
				[RESOURCE_MAPPINGS] = device->context->dev.backend->mappings_per_cq,
				[RESOURCE_QUEUE_MEMORY] = cq_memory(entries)),
			   error);

	if (cq)
		cq->dev = (struct dev_cq){
			.id = cq->object.id, .entries = entries, .notify_fd = -1, .ring_fd = -1
		};
	return cq;
}

void cq_use_channel(struct cq *cq, struct channel *channel)
{
	cq->channel = channel;
	cq->dev.channel = &channel->dev;
	channel->users++;
}

int cq_check_entries(const struct device *device, uint32_t entries, struct error *error)
{
	uint32_t limit = device->limits.max_cq_entries;

	if (entries && entries <= limit)
		return 0;
	return error_limit(error, entries ? RBK_E_DEVICE_LIMIT : RBK_E_INVALID_ARGUMENT, "entries",
			   entries, limit, "entries is %u, and a CQ on %s has from 1 to %u",
			   entries, device->name, limit);
}

int cq_create(struct cq *cq, struct error *error)
{
	const struct dev_context *context = &object_context(&cq->object)->dev;
	int result = context->backend->create_cq(&cq->object.device->dev, &cq->dev);

	return result < 0 ? queue_error(error, cq_memory(cq->dev.entries), context->device, result,
					"create a CQ")
			  : 0;
}

static int destroy(struct object *object)
{
	struct cq *cq = (struct cq *)object;

	return object_context(object)->dev.backend->destroy_cq(&object->device->dev, &cq->dev);
}

static void release(struct object *object)
{
	struct channel *channel = ((struct cq *)object)->channel;

	if (channel)
		channel->users--;
}

static bool is_used(const struct object *object)
{
	return ((const struct cq *)object)->users;
}

static void on_event(struct object *object, const struct dev_event *event)
{
	struct cq *cq = (struct cq *)object;
	struct error error;

	/* The device reports each lost completion. Once is enough, and bounds the outbox. */
	if (event->type != IBV_EVENT_CQ_ERR || cq->overrun)
		return;
	cq->overrun = true;
	error_limit(&error, RBK_E_CQ_OVERRUN, "entries", 0, cq->dev.entries,
		    "a CQ of %u entries overran, and completions were lost", cq->dev.entries);
	session_notify(object->session, RBK__EVENT__KIND__CQ_ERROR, object->id, &error);
}

static void save(struct object *object)
{
	const struct cq *cq = (struct cq *)object;
	State__Cq state = STATE__CQ__INIT;

	state.handle = cq->dev.handle;
	state.entries = cq->dev.entries;
	state.channel = cq->channel ? cq->channel->object.id : 0;
	if (object_context(object)->dev.backend->survives_restart)
		object_save(object, ENTRY(CQ, cq, &state));
}

static bool restore(const struct restoring *restoring)
{
	const State__Cq *state = restoring->entry->cq;
	struct error unused;
	struct cq *cq = NULL;

	if (restoring->session_device &&
	    handles_can_claim(restoring->handles, HANDLE_CQ, state->handle))
		cq = cq_new(restoring->session, restoring->session_device, restoring->entry->id,
			    state->entries, &unused);
	if (!cq)
		return object_lost(restoring, &cq_type, RBK__EVENT__KIND__CQ_ERROR);
	/* Only now, so that a failure leaves the kernel's CQ to the sweep. */
	handles_claim(restoring->handles, HANDLE_CQ, state->handle);
	cq->dev.handle = state->handle;

	struct channel *channel = registry_find(&channels, state->channel);
	if (channel && channel->object.device == cq->object.device)
		cq_use_channel(cq, channel);
	object_restored(&cq->object, restoring);
	return true;
}

const struct object_type cq_type = {
	.name = "CQ",
	.size = sizeof(struct cq),
	.registry = &cqs,
	.end_stage = END_MEMORY,
	.entry = STATE__ENTRY__OBJECT_CQ,
	.save = save,
	.restore = restore,
	.on_event = on_event,
	.is_used = is_used,
	.destroy = destroy,
	.release = release,
};
