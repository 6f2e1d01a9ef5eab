/* regions, qps and status: what each of them shows. */
#include "client/control.h"
#include "client/json-output.h"
#include "client/listing.h"
#include "client/table.h"
#include "proto/util.h"

static const struct column region_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "name", .type = COLUMN_TEXT },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "addr", "address", .type = COLUMN_ADDRESS },
	{ "length", .type = COLUMN_SIZE },
	{ "page_size", .type = COLUMN_SIZE, .detail = true },
	{ "handle", "keys.handle", .type = COLUMN_NUMBER, .detail = true },
	{ "lkey", "keys.lkey", .type = COLUMN_KEY, .detail = true },
	{ "rkey", "keys.rkey", .type = COLUMN_KEY },
	{ "generation", .type = COLUMN_NUMBER, .detail = true },
	{ "kept", .type = COLUMN_BOOLEAN },
	{ "holders", .type = COLUMN_NUMBER },
	{ "access", .type = COLUMN_ACCESS },
	{ 0 },
};

static const struct column qp_columns[] = {
	{ "id", .type = COLUMN_NUMBER },
	{ "qpn", .type = COLUMN_NUMBER },
	{ "state", .type = COLUMN_QP_STATE },
	{ "domain", .type = COLUMN_TEXT },
	{ "device", .type = COLUMN_TEXT },
	{ "datapath", .type = COLUMN_DATAPATH },
	{ "uid", .type = COLUMN_NUMBER, .detail = true },
	{ "pid", .type = COLUMN_NUMBER },
	{ "session", .type = COLUMN_NUMBER, .detail = true },
	{ "local", .type = COLUMN_TEXT, .detail = true },
	{ "peer", .type = COLUMN_TEXT },
	{ "peer_qpn", .type = COLUMN_NUMBER },
	{ "mtu", .type = COLUMN_NUMBER, .detail = true },
	{ "send_depth", "caps.send_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "recv_depth", "caps.recv_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "send_sge", "caps.send_sge", .type = COLUMN_NUMBER, .detail = true },
	{ "recv_sge", "caps.recv_sge", .type = COLUMN_NUMBER, .detail = true },
	{ "max_inline", "caps.max_inline", .type = COLUMN_NUMBER, .detail = true },
	{ "initiator_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "responder_depth", .type = COLUMN_NUMBER, .detail = true },
	{ "gid_index", .type = COLUMN_NUMBER, .detail = true },
	{ "traffic_class", .type = COLUMN_NUMBER, .detail = true },
	{ "service_level", .type = COLUMN_NUMBER, .detail = true },
	{ "ack_timeout", .type = COLUMN_NUMBER, .detail = true },
	{ "retry_count", .type = COLUMN_NUMBER, .detail = true },
	{ "rnr_retry", .type = COLUMN_NUMBER, .detail = true },
	{ "min_rnr_timer", .type = COLUMN_NUMBER, .detail = true },
	{ "access", .type = COLUMN_ACCESS },
	{ 0 },
};

static const struct column status_columns[] = {
	{ "version", .type = COLUMN_TEXT },
	{ "pid", .type = COLUMN_NUMBER },
	{ "uptime", "uptime_seconds", .type = COLUMN_SECONDS },
	{ "domain", .type = COLUMN_TEXT },
	{ "sessions", .type = COLUMN_NUMBER },
	{ "regions", .type = COLUMN_NUMBER },
	{ "pinned", "pinned_bytes", .type = COLUMN_SIZE },
	{ "cqs", .type = COLUMN_NUMBER },
	{ "qps", .type = COLUMN_NUMBER },
	{ "listeners", .type = COLUMN_NUMBER },
	{ 0 },
};

static const struct column device_columns[] = {
	{ "name", .type = COLUMN_TEXT },
	{ "driver", .type = COLUMN_TEXT },
	{ "port", .type = COLUMN_NUMBER },
	{ "state", .type = COLUMN_TEXT },
	{ "datapath", .type = COLUMN_DATAPATH },
	{ "address", .type = COLUMN_TEXT },
	{ "access", "limits.access", .type = COLUMN_ACCESS, .detail = true },
	{ 0 },
};

const struct listing region_listing = { "regions", RBK__LIST__KIND__REGIONS, region_columns };
static const struct listing qp_listing = { "qps", RBK__LIST__KIND__QPS, qp_columns };

int run_regions(const struct invocation *call)
{
	return listing_print(call, &region_listing);
}

int run_qps(const struct invocation *call)
{
	return listing_print(call, &qp_listing);
}

static int print_status_json(const Rbk__Status *daemon)
{
	json_object *object = columns_to_json(status_columns, &daemon->base);
	json_object *devices = json_object_new_array();

	for (size_t i = 0; i < daemon->n_devices; i++)
		devices = json_append(devices,
				      columns_to_json(device_columns, &daemon->devices[i]->base));
	return json_write(stdout, json_with(object, "devices", devices), "\n");
}

static int print_status_text(const Rbk__Status *daemon)
{
	CLEANUP(table_close) struct table devices;
	int status = table_open(&devices, device_columns, NULL);

	for (size_t i = 0; !status && i < daemon->n_devices; i++)
		status = table_add(&devices, &daemon->devices[i]->base);
	if (status)
		return status;
	record_print(status_columns, &daemon->base);
	putchar('\n');
	return table_print(&devices);
}

int run_status(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = CONTROL_INIT;
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Empty empty = RBK__EMPTY__INIT;
	int status = control_open(&control, call);

	request.body_case = RBK__REQUEST__BODY_GET_STATUS;
	request.get_status = &empty;
	if (!status)
		status = control_call(&control, &request, RBK__REPLY__BODY_STATUS);
	if (status)
		return status;
	return call->option[OPTION_JSON] ? print_status_json(control.reply->status)
					 : print_status_text(control.reply->status);
}
