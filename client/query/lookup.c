#include "client/query/lookup.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/report.h"
#include "proto/text.h"

static const struct {
	const char *name;
	const struct listing *listing;
} kinds[] = {
	{ "region", &region_listing },
	{ "window", &window_listing },
	{ "qp", &qp_listing },
	{ "client", &client_listing },
	{ "domain", &domain_listing },
	{ "hold", &hold_listing },
	{ "pd", &pd_listing },
	{ "channel", &channel_listing },
	{ "listener", &listener_listing },
	{ "cm-id", &cm_id_listing },
	{ "memory", &memory_listing },
	{ "srq", &srq_listing },
	{ "ah", &ah_listing },
};

struct name_search {
	const char *name;
	struct object *object;
	uint64_t last_id;
	unsigned int count;
	char places[512];
};

ProtobufCMessage *row_copy(const ProtobufCMessage *row)
{
	CLEANUP(free_pointer) uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(row) + 1);

	if (!bytes)
		return NULL;
	return protobuf_c_message_unpack(row->descriptor, NULL, protobuf_c_message_pack(row, bytes),
					 bytes);
}

uint64_t id_parse(const char *word)
{
	if (word[strspn(word, "0123456789")])
		return 0;
	errno = 0;

	uint64_t id = strtoull(word, NULL, 10);
	return errno ? 0 : id;
}

static int keep_if_wanted(const ProtobufCMessage *row, void *argument)
{
	struct object *object = argument;

	if (object->row ||
	    column_number(column_named(object->listing->columns, "id"), row) != object->id)
		return 0;
	object->row = row_copy(row);
	return object->row ? 0 : fail_no_memory();
}

int object_fetch(struct control *control, struct object *object)
{
	return listing_each(control, (struct query){ object->listing, .about = object->id },
			    keep_if_wanted, object);
}

static int find_by_id(struct control *control, uint64_t id, struct object *object)
{
	int status = 0;

	for (size_t i = 0; !status && !object->row && i < ARRAY_SIZE(kinds); i++) {
		*object = (struct object){ id, kinds[i].name, kinds[i].listing, NULL };
		status = object_fetch(control, object);
	}
	return status;
}

static int note_if_named(const ProtobufCMessage *row, void *argument)
{
	const Rbk__RegionInfo *region = (const Rbk__RegionInfo *)row;
	struct name_search *search = argument;
	char place[RBK_NAME_MAX + 32];

	if (strcmp(region->name, search->name) != 0 || region->id == search->last_id)
		return 0;
	search->last_id = search->object->id = region->id;
	search->count++;
	snprintf(place, sizeof(place), "%" PRIu64 " in %s", region->id, region->domain);
	text_append(search->places, sizeof(search->places), ", ", place);
	return keep_if_wanted(row, search->object);
}

static int keep_domain_if_named(const ProtobufCMessage *row, void *argument)
{
	const Rbk__DomainInfo *domain = (const Rbk__DomainInfo *)row;
	struct name_search *search = argument;

	if (strcmp(domain->name, search->name) != 0)
		return 0;
	search->count++;
	*search->object = (struct object){ domain->id, "domain", &domain_listing, NULL };
	return keep_if_wanted(row, search->object);
}

static int look_up(struct control *control, const char *word, bool or_domain, struct object *object)
{
	struct name_search search = { .name = word, .object = object };
	const char *scope = *control->domain ? " in domain " : "";
	uint64_t id = id_parse(word);
	int status = id ? find_by_id(control, id, object) : 0;

	if (status || object->row)
		return status;
	*object = (struct object){ .kind = "region", .listing = &region_listing };
	if (*word && strlen(word) <= RBK_NAME_MAX)
		status = listing_each(control, (struct query){ &region_listing, .name = word },
				      note_if_named, &search);
	if (!status && !search.count && or_domain)
		status = listing_each(control, (struct query){ .listing = &domain_listing },
				      keep_domain_if_named, &search);
	if (status || search.count == 1)
		return status;
	if (search.count)
		return fail("%u regions are named \"%s\" (%s); give an id, or --domain",
			    search.count, word, search.places);
	if (id)
		return fail_code(RBK_E_BAD_HANDLE,
				 "nothing%s%s has id %s; take the id from a listing", scope,
				 control->domain, word);
	return fail("no region%s%s is named \"%s\"; see \"" PROGRAM " regions\" [%s]", scope,
		    control->domain, word, error_kind(RBK_E_NO_SUCH_REGION)->name);
}

int object_look_up(struct control *control, const char *word, struct object *object)
{
	return look_up(control, word, false, object);
}

int object_or_domain_look_up(struct control *control, const char *word, struct object *object)
{
	return look_up(control, word, true, object);
}

void object_close(struct object *object)
{
	protobuf_c_message_free_unpacked(object->row, NULL);
}
