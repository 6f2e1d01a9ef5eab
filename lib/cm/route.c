/* Asking which device leads to a peer. */
#include "lib/cm/address.h"
#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/device/device.h"

static int describe(struct rbk_session *session, const Rbk__Route *route,
		    struct rbk_device_info *info, struct error *error)
{
	if (!*route->device)
		return reply_malformed(error, "names no device");
	if (!info)
		return 0;

	struct device *device = device_open(session, route->device, error);
	if (!device)
		return error_result(error);

	struct rbk_device_info known = device->info;
	copy_string(known.address, sizeof(known.address), route->source);
	return api_write_info(info, &known, sizeof(known), error);
}

int rbk_route(struct rbk_session *session, const char *address, struct rbk_device_info *info)
{
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;
	Rbk__FindRoute find = RBK__FIND_ROUTE__INIT;
	struct address resolved;
	struct error error;

	if (address_resolve(address, ADDRESS_TO_CONNECT, &resolved, &error) < 0)
		return api_fail(__func__, &error);
	ADDRESS_PUT(&find, &resolved);

	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	if (!entered || call_run(CALL(session, ROUTE, .reply = &reply),
				 REQUEST(FIND_ROUTE, find_route, &find), &error) < 0)
		return api_fail(__func__, &error);
	return api_result(__func__, describe(session, reply->route, info, &error), &error);
}
