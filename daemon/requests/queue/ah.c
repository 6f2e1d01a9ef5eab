/* Creating and destroying address handles. */
#include "daemon/queue/ah.h"
#include "daemon/device/backend-wire.h"
#include "daemon/device/path.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/requests/handlers.h"
#include "proto/qp.h"

struct creation {
	struct session_device *device;
	struct ibv_ah_attr attr;
};

static int open_device(struct call *call)
{
	const Rbk__CreateAh *request = call->request->create_ah;
	struct creation *creation = call->state;

	return session_pd_open_device(call, request->pd, request->device, &creation->device);
}

static int check(struct call *call)
{
	struct creation *creation = call->state;
	const struct context *context = creation->device->context;
	struct error *error = &call->error;

	if (context_check_feature(context, RBK_FEATURE_UD, error) < 0)
		return error_result(error);
	if (!vector_from_wire(&creation->attr, call->request->create_ah->address))
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "address",
			"the address is missing, or has a value that does not fit its field");
	if (vector_check(&creation->attr, context->dev.device, error) < 0)
		return error_result(error);
	return peer_check_destination(call->session, context->dev.device, &creation->attr.grh.dgid,
				      error);
}

static int charge(struct call *call)
{
	const struct creation *creation = call->state;
	struct session_pd *pd;
	int result = session_pd_find(call, call->request->create_ah->pd, creation->device, &pd);

	if (result || (result = session_pd_prepare(call, pd, NULL)))
		return result;
	call->object = ah_new(pd, 0, &creation->attr, &call->error);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

static int create(struct call *call)
{
	struct ah *ah = call->object;
	const struct dev_context *context = &object_context(&ah->object)->dev;
	int result = context->backend->create_ah(&ah->object.device->dev, &ah->dev);

	return result < 0 ? path_error(&call->error, context->device, &ah->dev.attr, result,
				       "create an address handle")
			  : 0;
}

static int reply(struct call *call)
{
	const struct ah *ah = call->object;
	Rbk__Ah wire = RBK__AH__INIT;

	if (object_created(call) < 0)
		return error_result(&call->error);
	wire.id = ah->object.id;
	wire.handle = ah->dev.handle;
	wire.number = ah->dev.number;
	wire.driver = driver_info_to_wire(&ah->dev.info);
	wire.pd_handle = ah->dev.pd->handle;
	return CALL_REPLY(call, -1, AH, ah, &wire);
}

const struct handler create_ah_handler = {
	.steps = { STEP(open_device), STEP(check), STEP(charge), WORKER_STEP(create, reply) },
	.state_size = sizeof(struct creation),
};

static int destroy(struct call *call)
{
	return object_find_and_destroy(call, &ah_type, call->request->destroy_ah->id);
}

const struct handler destroy_ah_handler = { .steps = { STEP(destroy) } };
