#include "client/query/listing.h"

#include <string.h>

#include "client/cli/report.h"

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
	/* The tool's own session is only there because somebody is looking. */
	for (size_t i = 0; !status && i < count; i++)
		if (rows[i]->descriptor != &rbk__client_info__descriptor ||
		    ((const Rbk__ClientInfo *)rows[i])->id != control->id)
			status = visit(rows[i], argument);
	return status;
}

int listing_each(struct control *control, struct query query, row_visitor *visit, void *argument)
{
	const char *name = query.listing->name;
	Rbk__List list = RBK__LIST__INIT;
	int status;

	if (!query.listing->kind) {
		if (session_get_status(control) < 0)
			return fail_library();
		return visit_page(control, &control->reply->status->base, name, visit, argument);
	}
	list.kind = query.listing->kind;
	list.about = query.about;
	if (query.name)
		list.name = (char *)query.name;
	list.domain = query.domain ? (char *)query.domain : control->domain;
	do {
		if (control_call(control, REQUEST(LIST, list, &list), RBK__REPLY__BODY_LISTING) < 0)
			return fail_library();
		list.after = control->reply->listing->next;
		status = visit_page(control, &control->reply->listing->base, name, visit, argument);
	} while (!status && list.after);
	return status;
}
