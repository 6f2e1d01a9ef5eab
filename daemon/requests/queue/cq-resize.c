/*
 * Resizing a CQ. It gets a new ring each time, even of the same size, so a client that has missed
 * the reply can simply ask again.
 */
#include "daemon/device/backend-wire.h"
#include "daemon/queue/cq.h"
#include "daemon/requests/handlers.h"

struct resizing {
	struct dev_cq next;   /* a copy, since the loop reads the CQ's own meanwhile */
	struct charge charge; /* for the new ring, and afterwards for the old one */
};

static int check_and_charge(struct call *call)
{
	const Rbk__ResizeCq *request = call->request->resize_cq;
	struct cq *cq = object_find(call, &cq_type, request->cq);
	struct resizing *resizing = call->state;
	struct error *error = &call->error;

	if (!cq)
		return error_result(error);

	const struct dev_context *context = &object_context(&cq->object)->dev;
	if (!context->backend->resize_cq)
		return error_set(error, RBK_E_UNSUPPORTED, "cq",
				 "a CQ cannot be resized on the direct path of %s; make a new one",
				 context->device->name);
	if (cq->resizing)
		return error_set(error, RBK_E_IN_USE, "cq",
				 "the CQ is being resized already; wait for that to end");
	if (cq_check_entries(context->device, request->entries, error) < 0 ||
	    charge_take(&resizing->charge, call->session->domain,
			COST([RESOURCE_QUEUE_MEMORY] = cq_memory(request->entries)), error) < 0)
		return error_result(error);
	resizing->next = cq->dev;
	resizing->next.entries = request->entries;
	cq->resizing = true;
	counter_add(&cq->object.work);
	call->object = cq;
	return STEP_NEXT;
}

static int resize(struct call *call)
{
	struct cq *cq = call->object;
	struct dev_cq *next = &((struct resizing *)call->state)->next;
	const struct dev_context *context = &object_context(&cq->object)->dev;
	uint32_t entries = next->entries;
	int result = context->backend->resize_cq(&cq->object.device->dev, next);

	if (result == -EINVAL)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "entries", entries, 0,
				   "the CQ holds more than %u completions; poll them first",
				   entries);
	return result < 0 ? queue_error(&call->error, cq_memory(entries), context->device, result,
					"resize a CQ")
			  : 0;
}

static void adopt(struct call *call, struct cq *cq, struct resizing *resizing)
{
	CLEANUP(close_fd) int ring_fd = resizing->next.ring_fd;
	struct cq_message message;

	cq->dev.entries = resizing->next.entries;
	cq->dev.ring = resizing->next.ring;
	charge_swap(&cq->object.charge, &resizing->charge);
	if (object_is_live(&cq->object))
		cq_type.save(&cq->object);
	CALL_REPLY(call, ring_fd, RESIZED_CQ, resized_cq, cq_to_wire(&cq->dev, &message));
}

static int finish(struct call *call)
{
	struct resizing *resizing = call->state;
	struct cq *cq = call->object;

	if (!call_failed(call))
		adopt(call, cq, resizing);
	charge_refund(&resizing->charge);
	cq->resizing = false;
	counter_done(&cq->object.work);
	return STEP_LAST;
}

const struct handler resize_cq_handler = {
	.steps = { STEP(check_and_charge), WORKER_STEP(resize, finish) },
	.state_size = sizeof(struct resizing),
};
