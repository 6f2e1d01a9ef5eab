/* The rows of QPs, SRQs, address handles, channels, listeners and rdma_cm ids. */
#include "daemon/queue/ah.h"
#include "daemon/queue/channel.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/session-cm.h"
#include "daemon/requests/inspect/rows.h"
#include "proto/cm.h"

/* Each of these asks the device for the QP's state. */
#define PAGE_QPS_MAX 32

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

const struct listing_kind qps_listing = {
	.objects = &qps,
	.objects_max = PAGE_QPS_MAX,
	.domain_of = domain_of_object,
	.relates_to = qp_relates_to,
	.add = add_qp,
};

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

const struct listing_kind srqs_listing = {
	.objects = &srqs,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = srq_relates_to,
	.add = add_srq,
};

static bool ah_relates_to(const void *object, uint64_t id)
{
	const struct ah *ah = object;

	return ah->object.session->id == id || ah->pd->pd->id == id;
}

static void add_ah(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct ah *ah = object;
	Rbk__AhInfo *row = page_message(page, &rbk__ah_info__descriptor);
	union netaddr peer;

	row->id = ah->object.id;
	row->device = page_text(page, object_context(&ah->object)->dev.device->name);
	SET_SESSION(page, row, ah->object.session);
	row->pd = ah->pd->pd->id;
	row->lid = ah->dev.attr.dlid;
	netaddr_from_gid(&peer, &ah->dev.attr.grh.dgid, 0);
	if (ah->dev.attr.is_global)
		row->peer = page_text(page, netaddr_format_host(&peer).text);
	APPEND(page, listing, ahs, row);
}

const struct listing_kind ahs_listing = {
	.objects = &ahs,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = ah_relates_to,
	.add = add_ah,
};

static void add_channel(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct channel *channel = object;
	Rbk__ChannelInfo *row = page_message(page, &rbk__channel_info__descriptor);

	row->id = channel->object.id;
	row->device = page_text(page, object_context(&channel->object)->dev.device->name);
	SET_SESSION(page, row, channel->object.session);
	row->cqs = channel->users;
	APPEND(page, listing, channels, row);
}

const struct listing_kind channels_listing = {
	.objects = &channels,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = is_of_session,
	.add = add_channel,
};

static void add_listener(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct listener *listener = object;
	const struct cm_id *id = listener->cm_id;
	Rbk__ListenerInfo *row = page_message(page, &rbk__listener_info__descriptor);

	row->id = listener->object.id;
	row->address = page_text(page, netaddr_format(&id->local).text);
	if (!listener->every_device || !netaddr_means_this_host(&id->local))
		row->device = page_text(page, id->device->name);
	SET_SESSION(page, row, listener->object.session);
	row->datagram = cm_is_datagram(id);
	row->backlog = listener->backlog;
	row->waiting = listener->waiting;
	row->arrived = listener->arrived;
	row->turned_away = listener->turned_away;
	row->command =
		page_text(page, identity_describe(&listener->object.session->identity)->command);
	APPEND(page, listing, listeners, row);
}

const struct listing_kind listeners_listing = {
	.objects = &listeners,
	.objects_max = PAGE_CLIENTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = is_of_session,
	.add = add_listener,
};

static void add_cm_id(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct session_cm *cm = object;
	Rbk__CmIdInfo *row = page_message(page, &rbk__cm_id_info__descriptor);

	row->id = cm->object.id;
	row->state = page_text(page, cm_state_name(cm->state));
	if (cm->object.device)
		row->device = page_text(page, object_context(&cm->object)->dev.device->name);
	SET_SESSION(page, row, cm->object.session);
	row->datagram = session_cm_is_datagram(cm);
	row->local = page_text(page, netaddr_format(&cm->local).text);
	row->peer = page_text(page, netaddr_format(&cm->peer).text);
	row->qpn = cm->qpn;
	row->peer_qpn = cm->remote.qpn;
	row->groups = cm->group_count;
	APPEND(page, listing, cm_ids, row);
}

const struct listing_kind cm_ids_listing = {
	.objects = &session_cms,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = is_of_session,
	.add = add_cm_id,
};
