/* A port's GID and P_Key tables. */
#include <string.h>

#include "lib/core/reply.h"
#include "lib/device/device.h"

static int take_gid(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct ibv_gid_entry *entry = call->data;
	const Rbk__Gid *wire = reply->gid;

	(void)fds;
	if (wire->gid.len != sizeof(entry->gid))
		return reply_malformed(&call->error, "has a GID of the wrong length");
	memcpy(entry->gid.raw, wire->gid.data, sizeof(entry->gid));
	entry->gid_index = wire->index;
	entry->port_num = wire->port;
	entry->gid_type = wire->type;
	entry->ndev_ifindex = wire->interface;
	return 0;
}

static int take_pkey(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	(void)fds;
	if (reply->pkey->pkey > UINT16_MAX)
		return reply_malformed(&call->error, "has a P_Key of more than 16 bits");
	*(uint16_t *)call->data = (uint16_t)reply->pkey->pkey;
	return 0;
}

static int query(struct rbk_session *handle, const char *device, uint32_t index, struct call *call,
		 struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	bool is_gid = call->expect == RBK__REPLY__BODY_GID;
	Rbk__TableEntry entry = RBK__TABLE_ENTRY__INIT;

	if (!session || device_check_name(device, error) < 0)
		return -error->errnum;
	if (!call->data)
		return api_null(is_gid ? "entry" : "pkey", error);
	entry.device = api_text(device);
	entry.index = index;
	call->session = session;
	return transport_call(call,
			      is_gid ? REQUEST(QUERY_GID, query_gid, &entry)
				     : REQUEST(QUERY_PKEY, query_pkey, &entry),
			      error);
}

int rbk_device_gid(struct rbk_session *session, const char *device, uint32_t index,
		   struct ibv_gid_entry *entry)
{
	struct call call = { .expect = RBK__REPLY__BODY_GID, .on_reply = take_gid, .data = entry };
	struct error error;

	return api_result(__func__, query(session, device, index, &call, &error), &error);
}

int rbk_device_pkey(struct rbk_session *session, const char *device, uint32_t index, uint16_t *pkey)
{
	struct call call = { .expect = RBK__REPLY__BODY_PKEY, .on_reply = take_pkey, .data = pkey };
	struct error error;

	return api_result(__func__, query(session, device, index, &call, &error), &error);
}
