/* The rows of domains, clients and the requests that were refused. */
#include "daemon/queue/listener.h"
#include "daemon/queue/qp.h"
#include "daemon/requests/inspect/counters.h"
#include "daemon/requests/inspect/rows.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/created-domain.h"
#include "proto/text.h"

#define MEMBERS_SHOWN_MAX 16

Rbk__Usage **usage_to_wire(struct page *page, const uint64_t *used, const struct policy *policy)
{
	Rbk__Usage **rows = page_allocate(page, RESOURCE_COUNT * sizeof(void *));

	for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
		rows[resource] = page_message(page, &rbk__usage__descriptor);
		rows[resource]->key = (char *)resource_kinds[resource].key;
		rows[resource]->used = used[resource];
		rows[resource]->limit = policy->limit[resource];
		rows[resource]->in_bytes = resource_kinds[resource].in_bytes;
	}
	return rows;
}

static const char *domain_of_domain(const void *object)
{
	return ((const struct domain *)object)->name;
}

static const char *kind_of_domain(const struct domain *domain)
{
	if (domain->created)
		return domain->created->is_pod ? "pod" : "created";
	if (domain->uid != NO_UID)
		return "user";
	return domain->definition.retired ? "retired" : "configured";
}

static char *members_to_wire(struct page *page, const struct members *members)
{
	char text[MEMBERS_SHOWN_MAX * sizeof("4294967295") + sizeof("...")] = "";
	char id[16];

	for (size_t i = 0; i < members->count && i <= MEMBERS_SHOWN_MAX; i++) {
		snprintf(id, sizeof(id), "%u", members->ids[i]);
		text_append(text, sizeof(text), ",", i < MEMBERS_SHOWN_MAX ? id : "...");
	}
	return page_text(page, text);
}

static void add_domain(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct domain *domain = object;
	Rbk__DomainInfo *row = page_message(page, &rbk__domain_info__descriptor);

	row->id = domain->id;
	row->name = page_text(page, domain->name);
	row->named = domain->uid == NO_UID;
	row->retired = domain->definition.retired;
	row->uid = row->named ? 0 : domain->uid;
	row->datapath = (Rbk__Datapath)domain->policy.datapath;
	row->allow_access = domain->policy.allow_access;
	row->devices = page_text(page, policy_format_devices(&domain->policy).text);
	row->listen_ports = page_text(page, policy_format_ports(&domain->policy).text);
	row->accept_from =
		page_text(page, network_list_format(&domain->policy.peers[DIRECTION_ACCEPT]).text);
	row->connect_to =
		page_text(page, network_list_format(&domain->policy.peers[DIRECTION_CONNECT]).text);
	row->usage = usage_to_wire(page, domain->usage, &domain->policy);
	row->n_usage = RESOURCE_COUNT;
	row->counters = counters_of_domain(page, domain);
	row->kind = (char *)kind_of_domain(domain);
	if (domain->section) {
		row->users = members_to_wire(page, &domain->section->users);
		row->groups = members_to_wire(page, &domain->section->groups);
		row->cgroup = page_text(page, domain->section->cgroup);
		row->socket = page_text(page, domain->section->socket);
	}
	APPEND(page, listing, domains, row);
}

const struct listing_kind domains_listing = {
	.objects = &domains,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_domain,
	.add = add_domain,
};

static const char *domain_of_client(const void *object)
{
	const struct session *session = object;

	return session->domain ? session->domain->name : NULL;
}

static void add_client(struct page *page, Rbk__Listing *listing, void *object)
{
	struct session *session = object;
	const struct identity *who = identity_describe(&session->identity);
	Rbk__ClientInfo *row = page_message(page, &rbk__client_info__descriptor);

	row->id = session->id;
	row->domain = page_text(page, session->domain->name);
	row->uid = who->credentials.uid;
	row->pid = (uint32_t)who->credentials.pid;
	row->origin = page_text(page, who->origin);
	row->command = page_text(page, who->command);
	row->unit = page_text(page, who->unit);
	row->admin = session->admin;
	row->age_seconds = (monotonic_ms() - session->started_ms) / 1000;
	row->regions = session->hold_count;
	row->qps = session_count(session, &qp_type);
	row->listeners = session_count(session, &listener_type);
	APPEND(page, listing, clients, row);
}

const struct listing_kind clients_listing = {
	.objects = &sessions,
	.objects_max = PAGE_CLIENTS_MAX,
	.domain_of = domain_of_client,
	.add = add_client,
};

static const char *domain_of_refusal(const void *object)
{
	return ((const struct refusal *)object)->activity.domain;
}

static bool refusal_relates_to(const void *object, uint64_t id)
{
	return ((const struct refusal *)object)->activity.session == id;
}

static void add_refusal(struct page *page, Rbk__Listing *listing, void *object)
{
	Rbk__Activity *row = &((struct refusal *)object)->activity;

	/* It is sent from where it lies, and must still count towards the page. */
	page_allocate(page, sizeof(*row) + rbk__activity__get_packed_size(row));
	APPEND(page, listing, errors, row);
}

const struct listing_kind errors_listing = {
	.objects = &refusals,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_refusal,
	.relates_to = refusal_relates_to,
	.add = add_refusal,
};
