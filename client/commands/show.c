/* show: one object, who holds it, and what it holds. */
#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/output/table.h"
#include "client/query/lookup.h"

struct section {
	const struct listing *of;
	const char *title;
	const struct listing *listing;
	const char *about; /* the object's column with the id to ask about; none for a domain */
};

static const struct section sections[] = {
	{ &region_listing, "registrations", &region_listing, "id" },
	{ &region_listing, "holders", &hold_listing, "id" },
	{ &region_listing, "windows", &window_listing, "id" },
	{ &region_listing, "shares", &share_listing, "id" },
	{ &window_listing, "holders", &client_listing, "session" },
	{ &memory_listing, "holders", &client_listing, "session" },
	{ &qp_listing, "holders", &client_listing, "session" },
	{ &srq_listing, "holders", &client_listing, "session" },
	{ &srq_listing, "qps", &qp_listing, "id" },
	{ &ah_listing, "holders", &client_listing, "session" },
	{ &hold_listing, "holders", &client_listing, "session" },
	{ &channel_listing, "holders", &client_listing, "session" },
	{ &listener_listing, "holders", &client_listing, "session" },
	{ &cm_id_listing, "holders", &client_listing, "session" },
	{ &pd_listing, "holders", &pd_listing, "id" },
	{ &pd_listing, "holds", &hold_listing, "id" },
	{ &pd_listing, "windows", &window_listing, "id" },
	{ &pd_listing, "memory", &memory_listing, "id" },
	{ &pd_listing, "qps", &qp_listing, "id" },
	{ &pd_listing, "srqs", &srq_listing, "id" },
	{ &pd_listing, "ahs", &ah_listing, "id" },
	{ &client_listing, "pds", &pd_listing, "id" },
	{ &client_listing, "holds", &hold_listing, "id" },
	{ &client_listing, "windows", &window_listing, "id" },
	{ &client_listing, "memory", &memory_listing, "id" },
	{ &client_listing, "qps", &qp_listing, "id" },
	{ &client_listing, "srqs", &srq_listing, "id" },
	{ &client_listing, "ahs", &ah_listing, "id" },
	{ &client_listing, "channels", &channel_listing, "id" },
	{ &client_listing, "listeners", &listener_listing, "id" },
	{ &client_listing, "cm_ids", &cm_id_listing, "id" },
	{ &client_listing, "errors", &error_listing, "id" },
	{ &domain_listing, "holders", &client_listing, NULL },
	{ &domain_listing, "regions", &region_listing, NULL },
};

struct json_section {
	const struct section *section;
	json_object *rows;
};

static struct query query_for(const struct section *section, const struct object *object)
{
	struct query query = { .listing = section->listing };

	if (section->about)
		query.about = column_number(column_named(section->of->columns, section->about),
					    object->row);
	else
		query.domain = ((const Rbk__DomainInfo *)object->row)->name;
	return query;
}

static int add_text(const ProtobufCMessage *row, void *table)
{
	return table_add(table, row);
}

static int print_section(struct control *control, const struct section *section,
			 const struct object *object)
{
	CLEANUP(table_close) struct table table;
	int status = table_open(&table, section->listing->columns, NULL);

	printf("\n%s:\n", section->title);
	if (!status)
		status = listing_each(control, query_for(section, object), add_text, &table);
	if (!status && !table.rows)
		puts("none");
	return status ? status : table_print(&table);
}

static int print_text(struct control *control, const struct object *object)
{
	int status = 0;

	printf("%s:\n", object->kind);
	record_print(object->listing->columns, object->row);
	for (size_t i = 0; !status && i < ARRAY_SIZE(sections); i++)
		if (sections[i].of == object->listing)
			status = print_section(control, &sections[i], object);
	return status;
}

static int add_json(const ProtobufCMessage *row, void *argument)
{
	struct json_section *part = argument;

	part->rows = json_append(part->rows, columns_to_json(part->section->listing->columns, row));
	return 0;
}

static int print_json(struct control *control, const struct object *object)
{
	json_object *all =
		json_with(json_object_new_object(), "kind", json_object_new_string(object->kind));
	int status = 0;

	all = json_with(all, object->kind, columns_to_json(object->listing->columns, object->row));
	for (size_t i = 0; !status && i < ARRAY_SIZE(sections); i++) {
		if (sections[i].of != object->listing)
			continue;

		struct json_section part = { &sections[i], json_object_new_array() };
		status = listing_each(control, query_for(&sections[i], object), add_json, &part);
		all = json_with(all, sections[i].title, part.rows);
	}
	if (!status)
		return json_write(stdout, all, "\n");
	json_object_put(all);
	return status;
}

int run_show(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	CLEANUP(object_close) struct object object = { 0 };

	if (session_open_control(call, &control) < 0)
		return fail_library();

	int status = object_or_domain_look_up(&control, call->operand[0], &object);
	if (status)
		return status;
	return call->option[OPTION_JSON] ? print_json(&control, &object)
					 : print_text(&control, &object);
}
