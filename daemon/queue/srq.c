#include "daemon/queue/srq.h"

#include "daemon/queue/cq.h"

struct registry srqs;

struct srq *srq_new(struct session_pd *pd, uint64_t id, uint32_t depth, uint32_t sge,
		    struct error *error)
{
	const struct backend *backend = object_context(&pd->object)->dev.backend;
	struct srq *srq = object_new(
		&srq_type, pd->object.session, pd->object.device, id,
		COST([RESOURCE_SRQS] = 1, [RESOURCE_MAPPINGS] = backend->mappings_per_srq,
		     [RESOURCE_QUEUE_MEMORY] = receive_queue_memory(depth, sge)),
		error);

	if (!srq)
		return NULL;
	srq->dev = (struct dev_srq){
		.id = srq->object.id, .pd = &pd->pd->dev, .depth = depth, .sge = sge, .ring_fd = -1
	};
	srq->pd = pd;
	pd->users++;
	return srq;
}

int srq_create(struct srq *srq, struct error *error)
{
	const struct dev_context *context = &object_context(&srq->object)->dev;
	int result = context->backend->create_srq(&srq->object.device->dev, &srq->dev);

	return result < 0 ? queue_error(error, receive_queue_memory(srq->dev.depth, srq->dev.sge),
					context->device, result, "create an SRQ")
			  : 0;
}

void srq_describe(const struct srq *srq, Rbk__SrqInfo *info)
{
	const struct session *session = srq->object.session;

	rbk__srq_info__init(info);
	info->id = srq->object.id;
	info->device = object_context(&srq->object)->dev.device->name;
	info->domain = session->domain->name;
	info->session = session->id;
	info->uid = session->identity.credentials.uid;
	info->pid = (uint32_t)session->identity.credentials.pid;
	info->pd = srq->pd->pd->id;
	info->depth = srq->dev.depth;
	info->sge = srq->dev.sge;
	info->qps = srq->users;
}

static int destroy(struct object *object)
{
	struct srq *srq = (struct srq *)object;

	return object_context(object)->dev.backend->destroy_srq(&object->device->dev, &srq->dev);
}

static void release(struct object *object)
{
	struct session_pd *pd = ((struct srq *)object)->pd;

	pd->users--;
	pd->pd->has_stuck_object |= object->work.failure < 0;
}

static void on_event(struct object *object, const struct dev_event *event)
{
	if (event->type == IBV_EVENT_SRQ_LIMIT_REACHED)
		((struct srq *)object)->limit = 0;
}

static bool is_used(const struct object *object)
{
	return ((const struct srq *)object)->users;
}

static void save(struct object *object)
{
	const struct srq *srq = (struct srq *)object;
	State__Srq state = STATE__SRQ__INIT;

	state.handle = srq->dev.handle;
	state.number = srq->dev.number;
	state.depth = srq->dev.depth;
	state.sge = srq->dev.sge;
	if (object_context(object)->dev.backend->survives_restart)
		object_save(object, ENTRY(SRQ, srq, &state, .pd = session_pd_wire_id(srq->pd)));
}

/* If it is lost, so are its QPs, and the client hears of those. */
static bool restore(const struct restoring *restoring)
{
	const State__Srq *state = restoring->entry->srq;
	struct session_pd *pd = restored_session_pd(restoring);
	struct srq *srq = NULL;
	struct error unused;

	if (pd && handles_can_claim(restoring->handles, HANDLE_SRQ, state->handle))
		srq = srq_new(pd, restoring->entry->id, state->depth, state->sge, &unused);
	if (!srq)
		return false;
	handles_claim(restoring->handles, HANDLE_SRQ, state->handle);
	srq->dev.handle = state->handle;
	srq->dev.number = state->number;
	object_restored(&srq->object, restoring);
	return true;
}

const struct object_type srq_type = {
	.name = "SRQ",
	.size = sizeof(struct srq),
	.registry = &srqs,
	.end_stage = END_MEMORY,
	.entry = STATE__ENTRY__OBJECT_SRQ,
	.save = save,
	.restore = restore,
	.on_event = on_event,
	.is_used = is_used,
	.destroy = destroy,
	.release = release,
};
