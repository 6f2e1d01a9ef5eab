/* Devices as verbs sees them: their list, their contexts and their attributes. */
#include "proto/attributes.h"

#include <endian.h>

#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/device/device.h"

static int check_list(const void *entries, size_t capacity, const size_t *count,
		      struct error *error)
{
	if (capacity && !entries)
		return api_null("entries", error);
	return api_require(count, "count", error);
}

int rbk_device_list(struct rbk_session *session, struct rbk_device_entry *entries, size_t capacity,
		    size_t *count)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!entered || check_list(entries, capacity, count, &error) < 0 ||
	    call_run(CALL(session, DEVICE_LIST, .reply = &reply),
		     REQUEST(LIST_DEVICES, list_devices, EMPTY), &error) < 0)
		return api_fail(__func__, &error);
	*count = reply->device_list->n_devices;
	for (size_t i = 0; i < MIN(*count, capacity); i++) {
		const Rbk__DeviceEntry *wire = reply->device_list->devices[i];

		entries[i] = (struct rbk_device_entry){
			.node_guid = htobe64(wire->node_guid),
			.port = wire->port,
			.transport = (enum rbk_transport)wire->transport,
		};
		copy_string(entries[i].name, sizeof(entries[i].name), wire->name);
	}
	return 0;
}

int rbk_device_context(struct rbk_session *session, const char *device,
		       struct ibv_context **context)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || session_check_open(session, &error) < 0 ||
	    api_require(context, "context", &error) < 0)
		return api_fail(__func__, &error);

	struct device *opened = device_open(session, device, &error);
	if (!opened)
		return api_fail(__func__, &error);
	*context = &opened->context;
	return 0;
}

struct rbk_session *rbk_context_session(struct ibv_context *context)
{
	return object_is_live(__func__, context, &context_type) ? device_of(context)->session
								: NULL;
}

const char *rbk_context_device(struct ibv_context *context)
{
	return object_is_live(__func__, context, &context_type) ? device_of(context)->info.name
								: NULL;
}

#define NAME_OF(context) MESSAGE(OpenDevice, open_device, .device = device_of(context)->info.name)

int rbk_device_attributes(struct ibv_context *context, struct ibv_device_attr_ex *attr, size_t size)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(context, &context_type, &error);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!session || api_require(attr, "attr", &error) < 0 ||
	    call_run(CALL(session, DEVICE_ATTRIBUTES, .reply = &reply),
		     REQUEST(QUERY_DEVICE, query_device, NAME_OF(context)), &error) < 0)
		return api_fail(__func__, &error);

	struct ibv_device_attr_ex ours = device_attr_from_wire(reply->device_attributes);
	api_copy_out(attr, size, &ours, sizeof(ours));
	return 0;
}

int rbk_port_attributes(struct ibv_context *context, struct ibv_port_attr *attr)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(context, &context_type, &error);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!session || api_require(attr, "attr", &error) < 0 ||
	    call_run(CALL(session, PORT_ATTRIBUTES, .reply = &reply),
		     REQUEST(QUERY_PORT, query_port, NAME_OF(context)), &error) < 0)
		return api_fail(__func__, &error);
	*attr = port_attr_from_wire(reply->port_attributes);
	return 0;
}

int rbk_port_gids(struct ibv_context *context, struct ibv_gid_entry *entries, size_t capacity,
		  size_t *count)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(context, &context_type, &error);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!session || check_list(entries, capacity, count, &error) < 0 ||
	    call_run(CALL(session, GID_TABLE, .reply = &reply),
		     REQUEST(QUERY_GIDS, query_gids, NAME_OF(context)), &error) < 0)
		return api_fail(__func__, &error);
	for (size_t i = 0; i < MIN(reply->gid_table->n_gids, capacity); i++)
		if (reply_read_gid(&entries[i], reply->gid_table->gids[i], &error) < 0)
			return api_fail(__func__, &error);
	*count = reply->gid_table->n_gids;
	return 0;
}
