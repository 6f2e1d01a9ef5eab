#include "daemon/requests/inspect/tables.h"

#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-device.h"

void gid_to_wire(const struct ibv_gid_entry *entry, Rbk__Gid *wire)
{
	rbk__gid__init(wire);
	wire->gid = (ProtobufCBinaryData){ sizeof(entry->gid), (uint8_t *)entry->gid.raw };
	wire->index = entry->gid_index;
	wire->port = entry->port_num;
	wire->type = entry->gid_type;
	wire->interface = entry->ndev_ifindex;
}

static int handle_query_gid(struct call *call)
{
	const Rbk__TableEntry *request = call->request->query_gid;
	struct ibv_gid_entry entry;
	struct device *device;
	Rbk__Gid reply;

	if (session_find_device(call->session, request->device, &device, &call->error) < 0 ||
	    device_query_gid(device, request->index, &entry, &call->error) < 0)
		return error_result(&call->error);
	gid_to_wire(&entry, &reply);
	CALL_REPLY(call, -1, GID, gid, &reply);
	return 0;
}

const struct handler query_gid_handler = { .steps = { STEP(handle_query_gid) } };

static int handle_query_pkey(struct call *call)
{
	const Rbk__TableEntry *request = call->request->query_pkey;
	Rbk__Pkey reply = RBK__PKEY__INIT;
	struct device *device;
	uint16_t pkey;

	if (session_find_device(call->session, request->device, &device, &call->error) < 0 ||
	    device_query_pkey(device, request->index, &pkey, &call->error) < 0)
		return error_result(&call->error);
	reply.pkey = pkey;
	CALL_REPLY(call, -1, PKEY, pkey, &reply);
	return 0;
}

const struct handler query_pkey_handler = { .steps = { STEP(handle_query_pkey) } };
