/* The requests that show what the daemon holds. */
#include <string.h>

#include "daemon/queue/qp-state.h"
#include "daemon/region/region.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/inspect/counters.h"
#include "daemon/requests/inspect/rows.h"
#include "daemon/tenant/audit.h"

/*
 * With the page's own limits, this bounds how long one request keeps the loop from other clients.
 */
#define OBJECTS_SEEN_MAX 4096

static const struct listing_kind *const kinds[] = {
	[RBK__LIST__KIND__AHS] = &ahs_listing,
	[RBK__LIST__KIND__CHANNELS] = &channels_listing,
	[RBK__LIST__KIND__CLIENTS] = &clients_listing,
	[RBK__LIST__KIND__CM_IDS] = &cm_ids_listing,
	[RBK__LIST__KIND__DOMAINS] = &domains_listing,
	[RBK__LIST__KIND__ERRORS] = &errors_listing,
	[RBK__LIST__KIND__HOLDS] = &holds_listing,
	[RBK__LIST__KIND__LISTENERS] = &listeners_listing,
	[RBK__LIST__KIND__MEMORY] = &memory_listing,
	[RBK__LIST__KIND__PDS] = &pds_listing,
	[RBK__LIST__KIND__QPS] = &qps_listing,
	[RBK__LIST__KIND__REGIONS] = &regions_listing,
	[RBK__LIST__KIND__SHARES] = &shares_listing,
	[RBK__LIST__KIND__SRQS] = &srqs_listing,
	[RBK__LIST__KIND__WINDOWS] = &windows_listing,
};

static bool is_shown(const struct listing_kind *kind, const void *object, uint64_t id,
		     const char *only, uint64_t about)
{
	const char *domain = kind->domain_of(object);

	if (!domain || (*only && strcmp(domain, only) != 0 &&
			!(kind->is_shared_with && kind->is_shared_with(object, only))))
		return false;
	return !about || about == id || (kind->relates_to && kind->relates_to(object, about));
}

struct walk {
	const struct listing_kind *kind;
	const char *domain;
	uint64_t about;
	const char *name; /* of a region, or "" */
	uint64_t next;	  /* 0 again after the last object */
	size_t seen;
	size_t shown;
};

static struct region *next_named(struct walk *walk)
{
	struct region *next = NULL;

	registry_for_each(struct domain, domain, &domains) {
		struct region *region = region_find(domain, walk->name);

		if (region && region->id > walk->next && (!next || region->id < next->id))
			next = region;
	}
	walk->seen += domains.count;
	if (next)
		walk->next = next->id;
	return next;
}

/* It passes over what cannot be meant. NULL after the last. */
static void *next_candidate(struct walk *walk)
{
	if (*walk->name)
		return next_named(walk);
	if (!walk->about || walk->kind->relates_to)
		return registry_next(walk->kind->objects, &walk->next);
	if (walk->next >= walk->about)
		return NULL;
	walk->next = walk->about;
	return registry_find(walk->kind->objects, walk->about);
}

/* NULL at the end of the page. */
static void *next_shown(struct walk *walk)
{
	while (walk->seen++ < OBJECTS_SEEN_MAX && walk->shown < walk->kind->objects_max) {
		void *object = next_candidate(walk);

		if (!object) {
			walk->next = 0;
			break;
		}
		if (is_shown(walk->kind, object, walk->next, walk->domain, walk->about)) {
			walk->shown++;
			return object;
		}
	}
	return NULL;
}

static int start_walk(struct call *call)
{
	const Rbk__List *request = call->request->list;
	struct walk *walk = call->state;
	Rbk__Listing empty = RBK__LISTING__INIT;

	*walk = (struct walk){
		.kind = (size_t)request->kind < ARRAY_SIZE(kinds) ? kinds[request->kind] : NULL,
		.domain = session_sees_all(call->session) ? request->domain
							  : call->session->domain->name,
		.about = request->about,
		.name = request->kind == RBK__LIST__KIND__REGIONS ? request->name : "",
		.next = request->after,
	};
	if (!walk->kind && request->kind != RBK__LIST__KIND__FORMER_USERS)
		return error_limit(&call->error, RBK_E_UNSUPPORTED, "kind", (uint32_t)request->kind,
				   0, "the daemon has no listing of kind %d", request->kind);
	if (!*request->domain || audit_shows(call->session, request->domain))
		return STEP_NEXT;
	CALL_REPLY(call, -1, LISTING, listing, &empty);
	return STEP_LAST;
}

static int query_qp_states(struct call *call)
{
	struct walk ahead = *(struct walk *)call->state;

	if (call->request->list->kind == RBK__LIST__KIND__QPS)
		for (struct qp *qp; (qp = next_shown(&ahead));)
			qp_query_state(qp, &call->pending);
	return STEP_NEXT;
}

/* An lkey is often the rkey too, and a Q_Key admits to a UD QP. */
static bool is_key(const ProtobufCFieldDescriptor *field)
{
	size_t length = strlen(field->name);

	return field->type == PROTOBUF_C_TYPE_UINT32 && length > 3 &&
	       strcmp(field->name + length - 3, "key") == 0;
}

/* It goes by the fields' names, so that the keys of a new kind of row are hidden too. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the messages are nested */
static void hide_keys(ProtobufCMessage *message)
{
	for (unsigned int i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		void *values = (char *)message + field->offset;
		size_t count = 1;

		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			count = *(size_t *)((char *)message + field->quantifier_offset);
			values = *(void **)values;
		}
		for (size_t j = 0; j < count; j++)
			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				hide_keys(((ProtobufCMessage **)values)[j]);
			else if (is_key(field))
				((uint32_t *)values)[j] = 0;
	}
}

static int reply(struct call *call)
{
	struct walk *walk = call->state;
	Rbk__Listing listing = RBK__LISTING__INIT;
	CLEANUP(page_close) struct page page = { 0 };

	if (page_open(&page) < 0)
		return error_no_memory(&call->error);
	page.domain = walk->domain;
	if (walk->kind)
		for (void *object; page_has_room(&page) && (object = next_shown(walk));)
			walk->kind->add(&page, &listing, object);
	else
		walk->next = counters_of_former_users(&page, &listing, walk->next);
	if (call->session->role == ROLE_MONITOR)
		hide_keys(&listing.base);
	listing.next = walk->next;
	CALL_REPLY(call, -1, LISTING, listing, &listing);
	return STEP_LAST;
}

const struct handler list_handler = {
	.steps = { STEP(start_walk), STEP(query_qp_states), STEP(reply) },
	.state_size = sizeof(struct walk),
};
