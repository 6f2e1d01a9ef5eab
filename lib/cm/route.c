/* Asking which device leads to a peer. */
#include "lib/cm/address.h"
#include "lib/core/reply.h"
#include "lib/device/device.h"

struct route {
	char device[RBK_DEVICE_NAME_SIZE];
	char source[RBK_ADDRESS_SIZE];
};

static int take_route(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct route *route = call->data;

	(void)fds;
	if (!*reply->route->device)
		return reply_malformed(&call->error, "names no device");
	copy_string(route->device, sizeof(route->device), reply->route->device);
	copy_string(route->source, sizeof(route->source), reply->route->source);
	return 0;
}

static int describe(struct rbk_session *session, const struct route *route,
		    struct rbk_device_info *info, struct error *error)
{
	struct device *device = device_open(session, route->device, error);

	if (!device)
		return -error->errnum;

	struct rbk_device_info known = device->info;
	copy_string(known.address, sizeof(known.address), route->source);
	return api_write_info(info, &known, sizeof(known), error);
}

static int find_route(struct rbk_session *handle, const char *text, struct rbk_device_info *info,
		      struct error *error)
{
	Rbk__FindRoute find = RBK__FIND_ROUTE__INIT;
	struct wire_address wire_address;
	struct address address;
	struct route route;

	if (address_resolve(text, ADDRESS_TO_CONNECT, &address, error) < 0)
		return -error->errnum;

	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_ROUTE,
		.on_reply = take_route,
		.data = &route,
	};

	ADDRESS_PUT(&find, &address, &wire_address);
	if (!session || transport_call(&call, REQUEST(FIND_ROUTE, find_route, &find), error) < 0)
		return -error->errnum;
	return info ? describe(session, &route, info, error) : 0;
}

int rbk_route(struct rbk_session *session, const char *address, struct rbk_device_info *info)
{
	struct error error;

	return api_result(__func__, find_route(session, address, info, &error), &error);
}
