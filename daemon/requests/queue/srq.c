/* The requests about shared receive queues. */
#include <stdatomic.h>

#include "daemon/device/backend-wire.h"
#include "daemon/queue/srq.h"
#include "daemon/requests/handlers.h"

static int open_device(struct call *call)
{
	const Rbk__CreateSrq *request = call->request->create_srq;

	return session_pd_open_device(call, request->pd, request->device, call->state);
}

static int check_size(const struct device *device, const char *field, uint32_t asked,
		      uint32_t limit, struct error *error)
{
	if (asked && asked <= limit)
		return 0;
	return error_limit(error, asked ? RBK_E_DEVICE_LIMIT : RBK_E_INVALID_ARGUMENT, field, asked,
			   limit, "%s is %u, and for an SRQ on %s it is from 1 to %u", field, asked,
			   device->name, limit);
}

static int check(struct call *call)
{
	const Rbk__CreateSrq *request = call->request->create_srq;
	const struct context *context = (*(struct session_device **)call->state)->context;
	const struct device *device = context->dev.device;
	struct error *error = &call->error;

	if (context_check_feature(context, RBK_FEATURE_SRQ, error) < 0 ||
	    check_size(device, "depth", request->depth, device->limits.max_srq_depth, error) < 0)
		return error_result(error);
	return check_size(device, "sge", request->sge, device->limits.max_srq_sge, error);
}

static int charge(struct call *call)
{
	const Rbk__CreateSrq *request = call->request->create_srq;
	struct session_pd *pd;
	int result =
		session_pd_find(call, request->pd, *(struct session_device **)call->state, &pd);

	if (result || (result = session_pd_prepare(call, pd, NULL)))
		return result;
	call->object = srq_new(pd, 0, request->depth, request->sge, &call->error);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

static int create(struct call *call)
{
	return srq_create(call->object, &call->error);
}

static int reply_with_srq(struct call *call)
{
	struct srq *srq = call->object;
	CLEANUP(close_fd) int ring_fd = take_fd(&srq->dev.ring_fd);
	struct srq_message message;

	if (object_created(call) < 0)
		return error_result(&call->error);

	Rbk__Srq *reply = srq_to_wire(&srq->dev, &message);
	reply->pd_handle = srq->dev.pd->handle;
	if (CALL_REPLY(call, ring_fd, SRQ, srq, reply) < 0)
		object_destroy(&srq->object, &call->pending);
	return STEP_LAST;
}

const struct handler create_srq_handler = {
	.steps = { STEP(open_device), STEP(check), STEP(charge),
		   WORKER_STEP(create, reply_with_srq) },
	.state_size = sizeof(struct session_device *),
};

/* It stays until let_go(). */
static int hold(struct call *call, struct srq *srq)
{
	if (!srq)
		return error_result(&call->error);
	call->object = srq;
	counter_add(&srq->object.work);
	return STEP_NEXT;
}

static int let_go(struct call *call)
{
	counter_done(&((struct srq *)call->object)->object.work);
	return STEP_LAST;
}

static int check_limit(struct call *call)
{
	const Rbk__ArmSrq *request = call->request->arm_srq;
	struct srq *srq = object_find(call, &srq_type, request->srq);

	if (srq && request->limit > srq->dev.depth)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "srq_limit",
				   request->limit, srq->dev.depth,
				   "srq_limit is %u, and the SRQ's depth is %u", request->limit,
				   srq->dev.depth);
	return hold(call, srq);
}

static int arm(struct call *call)
{
	struct srq *srq = call->object;
	const struct dev_context *context = &object_context(&srq->object)->dev;
	uint32_t limit = call->request->arm_srq->limit;
	/* First, since the event may come at once. */
	uint32_t former = atomic_exchange(&srq->limit, limit);
	int result = context->backend->arm_srq(&srq->object.device->dev, &srq->dev, limit);

	if (result == 0)
		return 0;
	srq->limit = former;
	return device_error(&call->error, context->device, result, "arm an SRQ");
}

const struct handler arm_srq_handler = { .steps = { STEP(check_limit), WORKER_STEP(arm, let_go) } };

static int find_to_query(struct call *call)
{
	return hold(call, object_find(call, &srq_type, call->request->query_srq->id));
}

static int query(struct call *call)
{
	struct srq *srq = call->object;
	const struct dev_context *context = &object_context(&srq->object)->dev;
	int result =
		context->backend->query_srq_limit(&srq->object.device->dev, &srq->dev, call->state);

	/* siw's provider cannot be asked. */
	if (result == -EOPNOTSUPP)
		*(uint32_t *)call->state = srq->limit;
	else if (result < 0)
		return device_error(&call->error, context->device, result, "query an SRQ");
	return 0;
}

static int reply_with_info(struct call *call)
{
	Rbk__SrqInfo info;

	if (!call_failed(call)) {
		srq_describe(call->object, &info);
		info.limit = *(uint32_t *)call->state;
		CALL_REPLY(call, -1, SRQ_INFO, srq_info, &info);
	}
	return let_go(call);
}

const struct handler query_srq_handler = {
	.steps = { STEP(find_to_query), WORKER_STEP(query, reply_with_info) },
	.state_size = sizeof(uint32_t),
};

static int destroy(struct call *call)
{
	int result = object_find_to_destroy(call, &srq_type, call->request->destroy_srq->id);
	struct srq *srq = call->object;

	if (result)
		return result;
	if (srq->users)
		return error_limit(&call->error, RBK_E_IN_USE, "srq", srq->users, 0,
				   "the SRQ is used by %u QPs; destroy those first", srq->users);
	object_destroy(&srq->object, &call->pending);
	return STEP_NEXT;
}

const struct handler destroy_srq_handler = { .steps = { STEP(destroy) } };
