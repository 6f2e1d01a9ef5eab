#include "daemon/tenant/session-device.h"

#include "daemon/base/shortage.h"
#include "daemon/device/backend-wire.h"
#include "daemon/region/session-pd.h"
#include "daemon/tenant/datapath.h"
#include "daemon/tenant/save.h"

struct session_device *session_device_new(struct session *session, struct context *context,
					  struct error *error)
{
	struct session_device *session_device = calloc(1, sizeof(*session_device));

	if (!session_device) {
		error_no_memory(error);
		return NULL;
	}
	session_device->dev.context = &context->dev;
	copy_string(session_device->name, sizeof(session_device->name), context->dev.device->name);

	int result = charge_take(&session_device->charge, context->domain, COST([RESOURCE_FDS] = 1),
				 error);
	if (result == 0 && (result = context->dev.backend->attach(&session_device->dev)) < 0)
		device_error(error, context->dev.device, result, "serve a session");
	if (result) {
		charge_refund(&session_device->charge);
		free(session_device);
		return NULL;
	}
	session_device->context = context_ref(context);
	list_append(&session->devices, &session_device->link);
	return session_device;
}

struct session_device *session_device_find(struct session *session, const struct device *device)
{
	list_for_each(struct session_device, session_device, &session->devices, link)
		if (session_device->context->dev.device == device)
			return session_device;
	return NULL;
}

int session_device_obtain(struct call *call, const char *name, struct session_device **result)
{
	struct session *session = call->session;
	const struct backend *backend;
	struct device *device;

	if (session_find_device(session, name, &device, &call->error) < 0)
		return error_result(&call->error);
	*result = session_device_find(session, device);
	if (*result)
		return 0;

	int chosen = datapath_choose(call, device, &backend);
	if (chosen)
		return chosen;

	struct context *context = context_find(session->domain, device, backend);
	if (!context)
		return context_open(call, device, backend);
	if (!context->ready)
		return call_wait(call, &context->waiters);
	*result = session_device_new(session, context, &call->error);
	if (!*result)
		return error_result(&call->error);
	save_session(session);
	return 0;
}

void session_device_destroy(struct session_device *session_device,
			    struct completion_counter *pending)
{
	session_device->context->dev.backend->detach(&session_device->dev);
	list_remove(&session_device->link);
	context_unref(session_device->context, pending);
	charge_refund(&session_device->charge);
	free(session_device);
}

void limits_to_wire(const struct device_limits *limits, Rbk__DeviceLimits *wire)
{
	rbk__device_limits__init(wire);
	wire->access = limits->access;
	wire->max_queue_depth = limits->max_queue_depth;
	wire->max_sge = limits->max_sge;
	wire->max_inline = limits->max_inline;
	wire->max_cq_entries = limits->max_cq_entries;
	wire->max_read_depth = limits->max_read_depth;
	wire->max_region_length = limits->max_region_length;
	wire->max_message_length = limits->max_message_length;
	wire->gid_count = limits->gid_count;
	wire->pkey_count = limits->pkey_count;
}

int handle_open_device(struct call *call)
{
	const char *name = call->request->open_device->device;
	struct session_device *session_device = NULL;
	struct device *device;
	union netaddr address;

	if (session_find_device(call->session, name, &device, &call->error) < 0)
		return error_result(&call->error);

	/* A device may well have no address. */
	int result = device->ops->query_address(device, AF_INET, &address);
	if (is_shortage(-result))
		return device_error(&call->error, device, result, "find its address");
	result = session_device_obtain(call, name, &session_device);
	if (result)
		return result;

	const struct dev_context *context = &session_device->context->dev;
	struct netaddr_text host = netaddr_format_host(&address);
	Rbk__Device reply = RBK__DEVICE__INIT;
	struct device_limits narrowed = context_limits(session_device->context);
	Rbk__DeviceLimits limits;

	reply.name = session_device->name;
	limits_to_wire(&narrowed, &limits);
	reply.backend = (char *)context->backend->name;
	reply.datapath = (Rbk__Datapath)context->backend->datapath;
	reply.port = device->port;
	reply.transport = device->transport;
	reply.address = host.text;
	reply.limits = &limits;
	if (session_device->pd && session_device->pd->pd && session_device->pd->pd->ready)
		reply.pd_handle = session_device->pd->pd->dev.handle;
	reply.driver = driver_info_to_wire(&context->info);
	CALL_REPLY(call, session_device->dev.fd, DEVICE, device, &reply);
	return 0;
}
