#include "client/query/listing.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/output/json-output.h"

/* The tool's own session is only there because somebody is looking. */
static bool is_own_session(const struct control *control, const ProtobufCMessage *row)
{
	return row->descriptor == &rbk__client_info__descriptor &&
	       ((const Rbk__ClientInfo *)row)->id == control->session;
}

static int visit_page(const struct control *control, const ProtobufCMessage *page, const char *name,
		      row_visitor *visit, void *argument)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(page->descriptor, name);
	ProtobufCMessage *const *rows;
	size_t count;
	int status = 0;

	memcpy(&rows, (const char *)page + field->offset, sizeof(rows));
	memcpy(&count, (const char *)page + field->quantifier_offset, sizeof(count));
	for (size_t i = 0; !status && i < count; i++)
		if (!is_own_session(control, rows[i]))
			status = visit(rows[i], argument);
	return status;
}

int listing_each(struct control *control, struct query query, row_visitor *visit, void *argument)
{
	const char *name = query.listing->name;
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__List list = RBK__LIST__INIT;
	struct error error;
	int status;

	if (!query.listing->kind) {
		if (control_get_status(control, &error) < 0)
			return fail_error(&error);
		return visit_page(control, &control->reply->status->base, name, visit, argument);
	}
	list.kind = query.listing->kind;
	list.about = query.about;
	if (query.name)
		list.name = (char *)query.name;
	list.domain = query.domain ? (char *)query.domain : control->domain;
	request.body_case = RBK__REQUEST__BODY_LIST;
	request.list = &list;
	do {
		status = control_call(control, &request, RBK__REPLY__BODY_LISTING);
		if (status)
			return status;
		list.after = control->reply->listing->next;
		status = visit_page(control, &control->reply->listing->base, name, visit, argument);
	} while (!status && list.after);
	return status;
}

struct first_row {
	const struct column *columns;
	bool printed;
};

static int print_first_row(const ProtobufCMessage *row, void *argument)
{
	struct first_row *first = argument;

	if (first->printed)
		return 0;
	first->printed = true;
	return json_write(stdout, columns_to_json(first->columns, row), "\n");
}

int listing_print_object(const struct invocation *call, const struct listing *listing, uint64_t id)
{
	CLEANUP(control_close) struct control control = CONTROL_INIT;
	struct first_row first = { .columns = listing->columns };
	int status = control_open(&control, call);

	if (!status)
		status = listing_each(&control, (struct query){ listing, .about = id },
				      print_first_row, &first);
	if (!status && !first.printed)
		return fail("%" PRIu64 " is no longer among the %s", id, listing->name);
	return status;
}
