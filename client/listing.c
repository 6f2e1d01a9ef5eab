#include "client/listing.h"

#include <inttypes.h>
#include <string.h>

#include "client/control.h"
#include "client/json-output.h"
#include "client/report.h"
#include "client/table.h"

struct cursor {
	const struct listing *listing;
	const struct invocation *call;
	struct control control;
	ProtobufCMessage *const *rows; /* what is left of the current page */
	size_t count;
	uint64_t after;
	bool last_page;
};

static int cursor_open(struct cursor *cursor, const struct invocation *call,
		       const struct listing *listing)
{
	*cursor = (struct cursor){ .listing = listing, .call = call, .control = CONTROL_INIT };
	return control_open(&cursor->control, call);
}

static void cursor_close(struct cursor *cursor)
{
	control_close(&cursor->control);
}

static int fetch_page(struct cursor *cursor)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
		&rbk__listing__descriptor, cursor->listing->name);
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__List list = RBK__LIST__INIT;

	list.kind = cursor->listing->kind;
	list.after = cursor->after;
	if (cursor->call->option[OPTION_DOMAIN])
		list.domain = (char *)cursor->call->option[OPTION_DOMAIN];
	request.body_case = RBK__REQUEST__BODY_LIST;
	request.list = &list;

	int status = control_call(&cursor->control, &request, RBK__REPLY__BODY_LISTING);
	if (status)
		return status;

	const Rbk__Listing *page = cursor->control.reply->listing;
	memcpy(&cursor->rows, (const char *)page + field->offset, sizeof(cursor->rows));
	memcpy(&cursor->count, (const char *)page + field->quantifier_offset, sizeof(size_t));
	cursor->after = page->next;
	cursor->last_page = !page->next;
	return 0;
}

/* `row` lasts until the next call, and is NULL after the last. */
static int cursor_next(struct cursor *cursor, const ProtobufCMessage **row)
{
	*row = NULL;
	while (!cursor->count && !cursor->last_page) {
		int status = fetch_page(cursor);

		if (status)
			return status;
	}
	if (cursor->count) {
		*row = *cursor->rows++;
		cursor->count--;
	}
	return 0;
}

/* A filter passes every row if it has no value, or the listing has no such column. */
static bool row_matches(const struct listing *listing, const ProtobufCMessage *row,
			const char *name, const char *value)
{
	for (const struct column *column = listing->columns; value && column->name; column++)
		if (strcmp(column->name, name) == 0)
			return strcmp(column_text(column, row).text, value) == 0;
	return true;
}

int listing_print(const struct invocation *call, const struct listing *listing)
{
	CLEANUP(table_close) struct table table = { 0 };
	CLEANUP(cursor_close) struct cursor cursor;
	const ProtobufCMessage *row;
	int status = cursor_open(&cursor, call, listing);

	if (!status)
		status = table_open(&table, listing->columns,
				    call->option[OPTION_JSON] ? listing->name : NULL);
	while (!status) {
		status = cursor_next(&cursor, &row);
		if (!row)
			break;
		if (row_matches(listing, row, "device", call->option[OPTION_DEVICE]))
			status = table_add(&table, row);
	}
	return status ? status : table_print(&table);
}

int listing_print_object(const struct invocation *call, const struct listing *listing, uint64_t id)
{
	CLEANUP(cursor_close) struct cursor cursor;
	const ProtobufCMessage *row;
	int status = cursor_open(&cursor, call, listing);
	char wanted[24];

	snprintf(wanted, sizeof(wanted), "%" PRIu64, id);
	while (!status) {
		status = cursor_next(&cursor, &row);
		if (!row)
			break;
		if (row_matches(listing, row, "id", wanted))
			return json_write(stdout, columns_to_json(listing->columns, row), "\n");
	}
	return status ? status : fail("%s is no longer among the %s", wanted, listing->name);
}
