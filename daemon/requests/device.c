/* Opening a device, and reading its GID and P_Key tables. */
#include "daemon/base/shortage.h"
#include "daemon/device/backend-wire.h"
#include "daemon/region/session-pd.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-device.h"

struct open_state {
	union netaddr address;
	struct session_device *opened;
};

/* This comes first, so that its failure leaves no device open. */
static int find_address(struct call *call)
{
	struct open_state *state = call->state;
	struct device *device;

	if (session_find_device(call->session, call->request->open_device->device, &device,
				&call->error) < 0)
		return error_result(&call->error);

	/* A device may well have no address. */
	int result = device_best_address(device, AF_INET, &state->address);
	return is_shortage(-result) ? device_error(&call->error, device, result, "find its address")
				    : STEP_NEXT;
}

static int open_device(struct call *call)
{
	struct open_state *state = call->state;

	return session_device_obtain(call, call->request->open_device->device, &state->opened);
}

static int describe_device(struct call *call)
{
	const struct open_state *state = call->state;
	struct session_device *opened = state->opened;
	const struct device *device = opened->context->dev.device;
	const struct dev_context *context = &opened->context->dev;
	struct netaddr_text host = netaddr_format_host(&state->address);
	Rbk__Device reply = RBK__DEVICE__INIT;
	Rbk__DeviceLimits limits = context_limits(opened->context);

	reply.name = opened->name;
	reply.backend = (char *)context->backend->name;
	reply.datapath = (Rbk__Datapath)context->backend->datapath;
	reply.port = device->port;
	reply.transport = device->transport;
	reply.address = host.text;
	reply.limits = &limits;
	reply.vectors = context_vectors(opened->context);
	if (opened->pd && opened->pd->pd && opened->pd->pd->ready)
		reply.pd_handle = opened->pd->pd->dev.handle;
	reply.driver = driver_info_to_wire(&context->info);
	return CALL_REPLY(call, opened->dev.fd, DEVICE, device, &reply);
}

const struct handler open_device_handler = {
	.steps = { STEP(find_address), STEP(open_device), STEP(describe_device) },
	.state_size = sizeof(struct open_state),
};

static int query_gid(struct call *call)
{
	const Rbk__TableEntry *request = call->request->query_gid;
	struct ibv_gid_entry entry;
	struct device *device;
	Rbk__Gid reply;

	if (session_find_device(call->session, request->device, &device, &call->error) < 0 ||
	    device_query_gid(device, request->index, &entry, &call->error) < 0)
		return error_result(&call->error);
	gid_to_wire(&entry, &reply);
	return CALL_REPLY(call, -1, GID, gid, &reply);
}

const struct handler query_gid_handler = { .steps = { STEP(query_gid) } };

static int query_pkey(struct call *call)
{
	const Rbk__TableEntry *request = call->request->query_pkey;
	Rbk__Pkey reply = RBK__PKEY__INIT;
	struct device *device;
	uint16_t pkey;

	if (session_find_device(call->session, request->device, &device, &call->error) < 0 ||
	    device_query_pkey(device, request->index, &pkey, &call->error) < 0)
		return error_result(&call->error);
	reply.pkey = pkey;
	return CALL_REPLY(call, -1, PKEY, pkey, &reply);
}

const struct handler query_pkey_handler = { .steps = { STEP(query_pkey) } };
