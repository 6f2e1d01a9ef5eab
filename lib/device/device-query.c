/* What a program can learn of a device: its limits, and its port's GID and P_Key tables. */
#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/device/device.h"

int rbk_device_query(struct rbk_session *session, const char *device, struct rbk_device_info *info)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || session_check_open(session, &error) < 0)
		return api_fail(__func__, &error);

	struct device *opened = device_open(session, device, &error);
	if (!opened || api_write_info(info, &opened->info, sizeof(opened->info), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

int rbk_device_gid(struct rbk_session *session, const char *device, uint32_t index,
		   struct ibv_gid_entry *entry)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__TableEntry *wire =
		MESSAGE(TableEntry, table_entry, .device = api_text(device), .index = index);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!entered || device_check_name(device, &error) < 0 ||
	    api_require(entry, "entry", &error) < 0 ||
	    call_run(CALL(session, GID, .reply = &reply), REQUEST(QUERY_GID, query_gid, wire),
		     &error) < 0)
		return api_fail(__func__, &error);
	return api_result(__func__, reply_read_gid(entry, reply->gid, &error), &error);
}

int rbk_device_pkey(struct rbk_session *session, const char *device, uint32_t index, uint16_t *pkey)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__TableEntry *wire =
		MESSAGE(TableEntry, table_entry, .device = api_text(device), .index = index);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!entered || device_check_name(device, &error) < 0 ||
	    api_require(pkey, "pkey", &error) < 0 ||
	    call_run(CALL(session, PKEY, .reply = &reply), REQUEST(QUERY_PKEY, query_pkey, wire),
		     &error) < 0)
		return api_fail(__func__, &error);
	if (reply->pkey->pkey > UINT16_MAX)
		return api_result(__func__,
				  reply_malformed(&error, "has a P_Key of more than 16 bits"),
				  &error);
	*pkey = (uint16_t)reply->pkey->pkey;
	return 0;
}
