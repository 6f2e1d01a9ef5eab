#include "daemon/requests/inspect/rows.h"

#include <string.h>

#include "daemon/queue/ah.h"
#include "daemon/queue/channel.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/session-cm.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"
#include "daemon/requests/inspect/counters.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/created-domain.h"
#include "proto/cm.h"
#include "proto/text.h"

#define MEMBERS_SHOWN_MAX 16

/* Each of these asks the device for the QP's state. */
#define PAGE_QPS_MAX 32
/* Each of these may read two files in /proc. */
#define PAGE_CLIENTS_MAX 32

/* A region has a row for each device, and the page's bytes run out before twice its objects do. */
#define APPEND(page, listing, field, row)                                                          \
	do {                                                                                       \
		if (!(listing)->field)                                                             \
			(listing)->field =                                                         \
				page_allocate(page, 2 * PAGE_OBJECTS_MAX * sizeof(void *));        \
		(listing)->field[(listing)->n_##field++] = (row);                                  \
	} while (0)

static const char *domain_of_region(const void *object)
{
	return ((const struct region *)object)->domain->name;
}

/* `registration` is NULL for a kept region whose device has gone. */
static void add_registration(struct page *page, Rbk__Listing *listing, const struct region *region,
			     const struct registration *registration)
{
	const struct domain *user = registration ? registration->context->domain : region->domain;
	uint64_t now = monotonic_ms();

	if (*page->domain && strcmp(page->domain, user->name) != 0)
		return;

	Rbk__RegionInfo *row = page_message(page, &rbk__region_info__descriptor);
	row->id = region->id;
	row->name = page_text(page, region->name ? region->name : "");
	row->domain = page_text(page, user->name);
	row->owner = page_text(page, region->domain->name);
	row->uid = region->uid;
	row->origin = page_text(page, region_made_by(region));
	row->address = region_address(region);
	row->length = region->memory.length;
	row->access = registration ? registration->access : region->access;
	row->keys = page_message(page, &rbk__keys__descriptor);
	if (registration) {
		row->device = page_text(page, registration->context->dev.device->name);
		keys_to_wire(registration, row->keys);
		row->pd = registration->holds ? registration->pd->id : 0;
	}
	row->generation = registration ? registration->generation : region->generation;
	row->durable = region_is_durable(region);
	row->unclean = region->unclean;
	row->exclusive = region->exclusive != NULL;
	row->linger_ms = region->linger_ms;
	if (region->linger_deadline_ms)
		row->expires_in_ms = MAX(region->linger_deadline_ms, now + 1) - now;
	row->kept = region->kept;
	row->dmabuf = region->memory.is_dmabuf;
	row->page_size = region->memory.page_size;
	row->holders = region->hold_count;
	APPEND(page, listing, regions, row);
}

static void add_region(struct page *page, Rbk__Listing *listing, void *object)
{
	struct region *region = object;

	if (list_empty(&region->registrations) && !region->busy)
		add_registration(page, listing, region, NULL);
	list_for_each(struct registration, registration, &region->registrations, link)
		if (page_has_spare(page))
			add_registration(page, listing, region, registration);
}

static bool region_is_shared_with(const void *object, const char *domain)
{
	return share_find(object, domain, NO_UID) != NULL;
}

static const char *domain_of_shared_region(const void *object)
{
	return list_empty(&((const struct region *)object)->shares) ? NULL
								    : domain_of_region(object);
}

static void add_shares(struct page *page, Rbk__Listing *listing, void *object)
{
	struct region *region = object;

	list_for_each(struct share, share, &region->shares, link) {
		if (*page->domain && strcmp(page->domain, region->domain->name) != 0 &&
		    strcmp(page->domain, share->domain) != 0)
			continue;

		Rbk__ShareInfo *row = page_message(page, &rbk__share_info__descriptor);
		row->region = region->id;
		row->region_name = page_text(page, region->name ? region->name : "");
		row->owner = page_text(page, region->domain->name);
		row->domain = page_text(page, share->domain);
		row->writable = share->writable;
		APPEND(page, listing, shares, row);
	}
}

static const char *domain_of_object(const void *listed)
{
	const struct object *object = listed;

	return object_is_live(object) ? object->session->domain->name : NULL;
}

static bool qp_relates_to(const void *object, uint64_t id)
{
	const struct qp *qp = object;

	return qp->object.session->id == id || qp->pd->pd->id == id ||
	       (qp->srq && qp->srq->object.id == id);
}

static void add_qp(struct page *page, Rbk__Listing *listing, void *object)
{
	struct qp *qp = object;
	Rbk__QpInfo *row = qp_describe(qp, page_allocate(page, sizeof(struct qp_info)));

	row->origin = page_text(page, qp->object.session->identity.origin);
	APPEND(page, listing, qps, row);
}

static bool srq_relates_to(const void *object, uint64_t id)
{
	const struct srq *srq = object;

	return srq->object.session->id == id || srq->pd->pd->id == id;
}

static void add_srq(struct page *page, Rbk__Listing *listing, void *object)
{
	Rbk__SrqInfo *row = page_allocate(page, sizeof(*row));

	srq_describe(object, row);
	row->device = page_text(page, row->device);
	row->domain = page_text(page, row->domain);
	row->origin = page_text(page, ((struct object *)object)->session->identity.origin);
	APPEND(page, listing, srqs, row);
}

static bool ah_relates_to(const void *object, uint64_t id)
{
	const struct ah *ah = object;

	return ah->object.session->id == id || ah->pd->pd->id == id;
}

static void add_ah(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct ah *ah = object;
	const struct session *session = ah->object.session;
	Rbk__AhInfo *row = page_message(page, &rbk__ah_info__descriptor);
	union netaddr peer;

	row->id = ah->object.id;
	row->device = page_text(page, object_context(&ah->object)->dev.device->name);
	row->domain = page_text(page, session->domain->name);
	row->session = session->id;
	row->uid = session->identity.credentials.uid;
	row->pid = (uint32_t)session->identity.credentials.pid;
	row->origin = page_text(page, session->identity.origin);
	row->pd = ah->pd->pd->id;
	row->lid = ah->dev.attr.dlid;
	netaddr_from_gid(&peer, &ah->dev.attr.grh.dgid, 0);
	if (ah->dev.attr.is_global)
		row->peer = page_text(page, netaddr_format_host(&peer).text);
	APPEND(page, listing, ahs, row);
}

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

static bool window_relates_to(const void *object, uint64_t id)
{
	const struct window *window = object;

	return window->object.session->id == id || window->hold->region->id == id ||
	       window->pd->pd->id == id;
}

static void add_window(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct window *window = object;
	const struct registration *registration = window->registration;
	Rbk__WindowInfo *row = page_message(page, &rbk__window_info__descriptor);
	uint64_t now = monotonic_ms();

	row->id = window->object.id;
	row->region = registration->region->id;
	row->region_name =
		page_text(page, registration->region->name ? registration->region->name : "");
	row->device = page_text(page, registration->context->dev.device->name);
	row->domain = page_text(page, window->object.session->domain->name);
	row->session = window->object.session->id;
	row->uid = window->object.session->identity.credentials.uid;
	row->pid = (uint32_t)window->object.session->identity.credentials.pid;
	row->origin = page_text(page, window->object.session->identity.origin);
	row->address = registration->address;
	row->offset = registration->offset;
	row->length = registration->length;
	row->access = window->access;
	row->pd = registration->pd->id;
	row->rkey = registration->mr.rkey;
	if (window->deadline_ms)
		row->expires_in_ms = MAX(window->deadline_ms, now + 1) - now;
	APPEND(page, listing, windows, row);
}

static bool own_mr_relates_to(const void *object, uint64_t id)
{
	const struct own_mr *mr = object;

	return mr->object.session->id == id || mr->pd->pd->id == id;
}

static void add_own_mr(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct own_mr *mr = object;
	const struct session *session = mr->object.session;
	Rbk__MemoryInfo *row = page_message(page, &rbk__memory_info__descriptor);

	row->id = mr->object.id;
	row->device = page_text(page, object_context(&mr->object)->dev.device->name);
	row->domain = page_text(page, session->domain->name);
	row->session = session->id;
	row->uid = session->identity.credentials.uid;
	row->pid = (uint32_t)session->identity.credentials.pid;
	row->origin = page_text(page, session->identity.origin);
	row->address = mr->dev.address;
	row->length = mr->dev.length;
	row->iova = mr->dev.iova;
	row->access = mr->dev.access;
	row->rkey = mr->dev.mr.rkey;
	row->pd = mr->pd->pd->id;
	APPEND(page, listing, memory, row);
}

static const char *domain_of_hold(const void *object)
{
	const struct hold *hold = object;

	return hold->object.state == OBJECT_ENDING ? NULL : hold->object.session->domain->name;
}

static bool hold_relates_to(const void *object, uint64_t id)
{
	const struct hold *hold = object;

	return hold->object.session->id == id || hold->region->id == id ||
	       (hold->pd && hold->pd->pd->id == id);
}

static void add_hold(struct page *page, Rbk__Listing *listing, void *object)
{
	struct hold *hold = object;
	const struct identity *who = identity_describe(&hold->object.session->identity);
	Rbk__HoldInfo *row = page_message(page, &rbk__hold_info__descriptor);

	row->id = hold->object.id;
	row->region = hold->region->id;
	row->region_name = page_text(page, hold->region->name ? hold->region->name : "");
	if (hold->pd) {
		row->device = page_text(page, hold->pd->pd->context->dev.device->name);
		row->pd = hold->pd->pd->id;
	}
	/* Until then a worker is writing its keys. */
	if (hold->registration && !list_empty(&hold->registration->link))
		row->rkey = hold->registration->mr.rkey;
	row->domain = page_text(page, hold->object.session->domain->name);
	row->session = hold->object.session->id;
	row->uid = who->credentials.uid;
	row->pid = (uint32_t)who->credentials.pid;
	row->origin = page_text(page, who->origin);
	row->command = page_text(page, who->command);
	if (hold->alias && !hold->region->busy) {
		row->alias_address = hold->alias->address;
		row->alias_rkey = hold->alias->mr.rkey;
	}
	APPEND(page, listing, holds, row);
}

static const char *domain_of_pd(const void *object)
{
	const struct session_pd *pd = object;

	return pd->pd && pd->pd->ready ? pd->object.session->domain->name : NULL;
}

static bool pd_relates_to(const void *object, uint64_t id)
{
	const struct session_pd *pd = object;

	return pd->object.session->id == id || pd->pd->id == id;
}

static void add_pd(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct session_pd *pd = object;
	Rbk__PdInfo *row = page_message(page, &rbk__pd_info__descriptor);

	row->id = pd->pd->id;
	row->name = page_text(page, pd->name);
	row->device = page_text(page, pd->pd->context->dev.device->name);
	row->domain = page_text(page, pd->object.session->domain->name);
	row->session = pd->object.session->id;
	row->uid = pd->object.session->identity.credentials.uid;
	row->pid = (uint32_t)pd->object.session->identity.credentials.pid;
	row->origin = page_text(page, pd->object.session->identity.origin);
	row->is_default = session_pd_is_default(pd);
	row->objects = pd->users;
	row->handle = pd->pd->dev.handle;
	APPEND(page, listing, pds, row);
}

static const char *domain_of_channel(const void *object)
{
	const struct object *channel = object;

	return object_is_live(channel) ? channel->session->domain->name : NULL;
}

static bool channel_relates_to(const void *object, uint64_t id)
{
	return ((const struct object *)object)->session->id == id;
}

static void add_channel(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct channel *channel = object;
	const struct session *session = channel->object.session;
	Rbk__ChannelInfo *row = page_message(page, &rbk__channel_info__descriptor);

	row->id = channel->object.id;
	row->device = page_text(page, object_context(&channel->object)->dev.device->name);
	row->domain = page_text(page, session->domain->name);
	row->session = session->id;
	row->uid = session->identity.credentials.uid;
	row->pid = (uint32_t)session->identity.credentials.pid;
	row->origin = page_text(page, session->identity.origin);
	row->cqs = channel->users;
	APPEND(page, listing, channels, row);
}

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

static bool is_of_session(const void *listed, uint64_t id)
{
	const struct object *object = listed;

	return object->session->id == id;
}

static void add_listener(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct listener *listener = object;
	const struct session *session = listener->object.session;
	const struct cm_id *id = listener->cm_id;
	Rbk__ListenerInfo *row = page_message(page, &rbk__listener_info__descriptor);

	row->id = listener->object.id;
	row->address = page_text(page, netaddr_format(&id->local).text);
	if (!listener->every_device || !netaddr_means_this_host(&id->local))
		row->device = page_text(page, id->device->name);
	row->domain = page_text(page, session->domain->name);
	row->session = session->id;
	row->uid = session->identity.credentials.uid;
	row->pid = (uint32_t)session->identity.credentials.pid;
	row->origin = page_text(page, session->identity.origin);
	row->datagram = cm_is_datagram(id);
	row->backlog = listener->backlog;
	row->waiting = listener->waiting;
	row->arrived = listener->arrived;
	row->turned_away = listener->turned_away;
	row->command =
		page_text(page, identity_describe(&listener->object.session->identity)->command);
	APPEND(page, listing, listeners, row);
}

static void add_cm_id(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct session_cm *cm = object;
	const struct session *session = cm->object.session;
	Rbk__CmIdInfo *row = page_message(page, &rbk__cm_id_info__descriptor);

	row->id = cm->object.id;
	row->state = page_text(page, cm_state_name(cm->state));
	if (cm->object.device)
		row->device = page_text(page, object_context(&cm->object)->dev.device->name);
	row->domain = page_text(page, session->domain->name);
	row->session = session->id;
	row->uid = session->identity.credentials.uid;
	row->pid = (uint32_t)session->identity.credentials.pid;
	row->origin = page_text(page, session->identity.origin);
	row->datagram = session_cm_is_datagram(cm);
	row->local = page_text(page, netaddr_format(&cm->local).text);
	row->peer = page_text(page, netaddr_format(&cm->peer).text);
	row->qpn = cm->qpn;
	row->peer_qpn = cm->remote.qpn;
	row->groups = cm->group_count;
	APPEND(page, listing, cm_ids, row);
}

static const struct listing_kind kinds[] = {
	[RBK__LIST__KIND__LISTENERS] = { &listeners, PAGE_CLIENTS_MAX, domain_of_object,
					 is_of_session, NULL, add_listener },
	[RBK__LIST__KIND__CM_IDS] = { &session_cms, PAGE_OBJECTS_MAX, domain_of_object,
				      is_of_session, NULL, add_cm_id },
	[RBK__LIST__KIND__REGIONS] = { &regions, PAGE_OBJECTS_MAX, domain_of_region, NULL,
				       region_is_shared_with, add_region },
	[RBK__LIST__KIND__QPS] = { &qps, PAGE_QPS_MAX, domain_of_object, qp_relates_to, NULL,
				   add_qp },
	[RBK__LIST__KIND__SRQS] = { &srqs, PAGE_OBJECTS_MAX, domain_of_object, srq_relates_to, NULL,
				    add_srq },
	[RBK__LIST__KIND__AHS] = { &ahs, PAGE_OBJECTS_MAX, domain_of_object, ah_relates_to, NULL,
				   add_ah },
	[RBK__LIST__KIND__DOMAINS] = { &domains, PAGE_OBJECTS_MAX, domain_of_domain, NULL, NULL,
				       add_domain },
	[RBK__LIST__KIND__CLIENTS] = { &sessions, PAGE_CLIENTS_MAX, domain_of_client, NULL, NULL,
				       add_client },
	[RBK__LIST__KIND__WINDOWS] = { &windows, PAGE_OBJECTS_MAX, domain_of_object,
				       window_relates_to, NULL, add_window },
	[RBK__LIST__KIND__MEMORY] = { &own_mrs, PAGE_OBJECTS_MAX, domain_of_object,
				      own_mr_relates_to, NULL, add_own_mr },
	[RBK__LIST__KIND__HOLDS] = { &holds, PAGE_CLIENTS_MAX, domain_of_hold, hold_relates_to,
				     NULL, add_hold },
	[RBK__LIST__KIND__PDS] = { &session_pds, PAGE_OBJECTS_MAX, domain_of_pd, pd_relates_to,
				   NULL, add_pd },
	[RBK__LIST__KIND__CHANNELS] = { &channels, PAGE_OBJECTS_MAX, domain_of_channel,
					channel_relates_to, NULL, add_channel },
	[RBK__LIST__KIND__ERRORS] = { &refusals, PAGE_OBJECTS_MAX, domain_of_refusal,
				      refusal_relates_to, NULL, add_refusal },
	[RBK__LIST__KIND__SHARES] = { &regions, PAGE_OBJECTS_MAX, domain_of_shared_region, NULL,
				      region_is_shared_with, add_shares },
};

const struct listing_kind *listing_kind(Rbk__List__Kind kind)
{
	return (size_t)kind < ARRAY_SIZE(kinds) && kinds[kind].objects ? &kinds[kind] : NULL;
}
