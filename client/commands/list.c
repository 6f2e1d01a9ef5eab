/* The commands that print one listing. */
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/output/table.h"
#include "client/output/view.h"
#include "client/query/listing.h"

struct printer {
	const struct listing *listing;
	const char *device;
	struct view view;
	struct table table;
	/* For --device on domains or clients: the set of those that have something on it. */
	json_object *users;
	const struct listing *searched;
};

static void printer_close(struct printer *printer)
{
	table_close(&printer->table);
	json_object_put(printer->users);
}

static struct cell cell_of(const struct listing *listing, const char *name,
			   const ProtobufCMessage *row)
{
	return column_text(column_named(listing->columns, name), row);
}

static int note_user(const ProtobufCMessage *row, void *argument)
{
	struct printer *printer = argument;
	const char *owner = printer->listing == &domain_listing ? "domain" : "session";

	if (strcmp(cell_of(printer->searched, "device", row).text, printer->device) != 0)
		return 0;
	printer->users = json_with(printer->users, cell_of(printer->searched, owner, row).text,
				   json_object_new_boolean(true));
	return printer->users ? 0 : fail_no_memory();
}

static int find_users(struct printer *printer, struct control *control)
{
	const struct listing *memory =
		printer->listing == &domain_listing ? &region_listing : &hold_listing;
	const struct listing *searched[] = { memory, &qp_listing };

	printer->users = json_object_new_object();

	int status = printer->users ? 0 : fail_no_memory();
	for (size_t i = 0; !status && i < ARRAY_SIZE(searched); i++) {
		printer->searched = searched[i];
		status = listing_each(control, (struct query){ .listing = searched[i] }, note_user,
				      printer);
	}
	return status;
}

static bool is_on_device(const struct printer *printer, const ProtobufCMessage *row)
{
	const struct listing *listing = printer->listing;

	/* One with no device listens on all. */
	if (listing == &listener_listing && !*cell_of(listing, "device", row).text)
		return true;
	if (printer->users)
		return json_object_object_get(
			printer->users,
			cell_of(listing, listing == &domain_listing ? "name" : "id", row).text);
	return strcmp(cell_of(listing, listing == &device_listing ? "name" : "device", row).text,
		      printer->device) == 0;
}

static int print_row(const ProtobufCMessage *row, void *argument)
{
	struct printer *printer = argument;

	if ((printer->device && !is_on_device(printer, row)) || !view_shows(&printer->view, row))
		return 0;
	return table_add(&printer->table, row);
}

int run_listing(const struct invocation *call)
{
	const struct listing *listing = call->command->listing;
	CLEANUP(control_close) struct control control = { 0 };
	CLEANUP(printer_close)
	struct printer printer = { .listing = listing, .device = call->option[OPTION_DEVICE] };
	int status = view_parse(&printer.view, call, listing->columns);

	if (!status && session_open_control(call, &control) < 0)
		return fail_library();
	if (!status && printer.device && (listing == &domain_listing || listing == &client_listing))
		status = find_users(&printer, &control);
	if (!status)
		status = table_open(&printer.table, printer.view.columns,
				    call->option[OPTION_JSON] ? listing->name : NULL);
	printer.table.no_headings = call->option[OPTION_NO_HEADINGS];
	if (!status)
		status = listing_each(&control, (struct query){ .listing = listing }, print_row,
				      &printer);
	return status ? status : table_print(&printer.table);
}
