/* Opening a device. */
#include "daemon/base/shortage.h"
#include "daemon/device/backend-wire.h"
#include "daemon/region/session-pd.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-device.h"

static int handle_open_device(struct call *call)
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

const struct handler open_device_handler = { .steps = { STEP(handle_open_device) } };
