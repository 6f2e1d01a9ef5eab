/* status: the daemon, and its devices. */
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/output/table.h"
#include "client/query/listing.h"
#include "proto/text.h"

static const struct column status_columns[] = {
	{ "version", .type = COLUMN_TEXT },
	{ "pid", .type = COLUMN_NUMBER },
	{ "uptime", "uptime_seconds", .type = COLUMN_SECONDS },
	{ "domain", .type = COLUMN_TEXT },
	{ "sessions", .type = COLUMN_NUMBER },
	{ "regions", .type = COLUMN_NUMBER },
	{ "pinned", "pinned_bytes", .type = COLUMN_SIZE },
	{ "reserve", "reserve_bytes", .type = COLUMN_SIZE, .unless = "domain" },
	{ "cqs", .type = COLUMN_NUMBER },
	{ "qps", .type = COLUMN_NUMBER },
	{ "listeners", .type = COLUMN_NUMBER },
	{ "restarts", .type = COLUMN_NUMBER },
	{ "keeper_pid", .type = COLUMN_NUMBER },
	{ "fd_store_used", .type = COLUMN_NUMBER },
	{ "fd_store_capacity", .type = COLUMN_NUMBER },
	{ 0 },
};

/* `only` may be NULL. */
static bool is_shown(const Rbk__DeviceInfo *device, const char *only)
{
	return !only || strcmp(device->name, only) == 0;
}

static int print_status_json(const Rbk__Status *daemon, const char *only)
{
	json_object *object = columns_to_json(status_columns, &daemon->base);
	json_object *devices = json_object_new_array();

	for (size_t i = 0; i < daemon->n_devices; i++)
		if (is_shown(daemon->devices[i], only))
			devices = json_append(devices, columns_to_json(device_listing.columns,
								       &daemon->devices[i]->base));
	return json_write(stdout, json_with(object, "devices", devices), "\n");
}

static void print_relay_reason(const Rbk__DeviceInfo *device)
{
	char line[512];
	char shown[4 * sizeof(line)];

	snprintf(line, sizeof(line), "%s gets the relay, since %s", device->name,
		 device->relay_reason);
	printf("\n%s\n", text_escape(shown, sizeof(shown), line));
}

static int print_status_text(const Rbk__Status *daemon, const char *only)
{
	CLEANUP(table_close) struct table devices;
	int status = table_open(&devices, device_listing.columns, NULL);

	for (size_t i = 0; !status && i < daemon->n_devices; i++)
		if (is_shown(daemon->devices[i], only))
			status = table_add(&devices, &daemon->devices[i]->base);
	if (status)
		return status;
	record_print(status_columns, &daemon->base);
	putchar('\n');
	status = table_print(&devices);
	for (size_t i = 0; !status && i < daemon->n_devices; i++)
		if (is_shown(daemon->devices[i], only) && *daemon->devices[i]->relay_reason)
			print_relay_reason(daemon->devices[i]);
	return status;
}

int run_status(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	const char *only = call->option[OPTION_DEVICE];

	if (session_open_control(call, &control) < 0 || session_get_status(&control) < 0)
		return fail_library();
	return call->option[OPTION_JSON] ? print_status_json(control.reply->status, only)
					 : print_status_text(control.reply->status, only);
}
