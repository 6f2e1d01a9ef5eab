#include "daemon/queue/peer-rules.h"

#include "daemon/device/route.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/region/hold.h"

static int check_address(const struct session *session, enum direction direction,
			 const union netaddr *peer, bool by_loopback, struct error *error)
{
	const struct domain *domain = session->domain;

	return policy_check_peer(&domain->policy, domain->name, direction, netaddr_to_ipv6(peer),
				 by_loopback, error);
}

/*
 * A loopback address joins only two ends in one network namespace. But `local` has no other
 * address, so there a listener on all addresses takes every client.
 */
static bool loopback_reaches(const struct listener *listener, const struct session *session)
{
	return listener->object.session->identity.netns == session->identity.netns ||
	       (!listener->cm_id->device->verbs && netaddr_is_wildcard(&listener->cm_id->local));
}

/* A listener that is not the daemon's is in the daemon's own namespace. */
static int find_on_loopback(const struct session *session, const struct device *device,
			    const union netaddr *peer, bool is_datagram, struct sent_request *sent,
			    struct error *error)
{
	bool reached = false;
	bool taken = false;

	index_for_each(struct listener, listener, &listeners_by_port, netaddr_port(peer)) {
		const struct cm_id *cm = listener->cm_id;

		if (!object_is_live(&listener->object) || cm->ops != device->cm ||
		    cm_is_datagram(cm) != is_datagram)
			continue;
		reached |= loopback_reaches(listener, session);
		taken |= netaddr_means_this_host(&cm->local);
		sent->is_pairing |= listener->for_pairing && listener->object.session == session &&
				    netaddr_same_host(&cm->local, peer);
	}
	if (reached || (!taken && identity_is_in_daemons_netns(&session->identity)))
		return 0;
	return error_set(error, RBK_E_NO_LISTENER, "address",
			 "nothing listens on %s in the client's network namespace",
			 netaddr_format(peer).text);
}

int peer_check_target(const struct session *session, const struct device *device,
		      const union netaddr *peer, struct error *error)
{
	union netaddr own;

	if (!netaddr_means_this_host(peer))
		return check_address(session, DIRECTION_CONNECT, peer, false, error);
	if (route_own_address(&own, device, peer->any.sa_family, error) < 0)
		return error_result(error);
	return check_address(session, DIRECTION_CONNECT, &own, true, error);
}

int peer_check_connect(const struct session *session, const struct device *device,
		       const union netaddr *peer, bool is_datagram, struct sent_request *sent,
		       struct error *error)
{
	sent->session = session;
	sent->by_loopback = netaddr_means_this_host(peer);
	sent->is_pairing = false;

	int found = sent->by_loopback
			    ? find_on_loopback(session, device, peer, is_datagram, sent, error)
			    : 0;
	if (!sent->is_pairing && peer_check_target(session, device, peer, error) < 0)
		return error_result(error);
	return found;
}

bool peer_is_by_loopback(const struct conn_request *request, const struct sent_request *sender)
{
	return netaddr_is_loopback(&request->listener->cm_id->local) ||
	       (sender && sender->by_loopback);
}

static uint64_t room_for(const struct domain *domain, enum resource resource)
{
	uint64_t own = domain->policy.limit[resource];
	uint64_t host = host_policy.limit[resource];

	return MIN(own - MIN(own, domain->usage[resource]), host - MIN(host, host_usage[resource]));
}

static void add_charge(uint64_t total[RESOURCE_COUNT], const struct charge *charge)
{
	for (size_t i = 0; i < CHARGE_ITEMS_MAX; i++)
		total[charge->items[i].resource] += charge->items[i].amount;
}

/* Its QPs and their connections, and past the first of each, its CQs and the regions it made. */
static void count_held_for_peers(struct session *session, uint64_t held[RESOURCE_COUNT])
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		held[resource] += session->held_by_qps[resource];

	unsigned int cq_count = 0;
	unsigned int hold_count = 0;
	session_for_each(struct cq, cq, session, &cq_type)
		if (cq_count++)
			add_charge(held, &cq->object.charge);
	session_for_each(struct hold, hold, session, &hold_type) {
		if (!hold_count++ || !hold->created)
			continue;
		add_charge(held, &hold->object.charge);
		add_charge(held, &hold->region->charge);
		if (hold->registration)
			add_charge(held, &hold->registration->charge);
	}
}

static const struct listener *first_to_leave_room(struct session *session)
{
	session_for_each(struct listener, listener, session, &listener_type)
		if (listener->leaves_room)
			return listener;
	return NULL;
}

static void count_held_by_servers(const struct domain *domain, uint64_t held[RESOURCE_COUNT])
{
	registry_for_each(struct listener, listener, &listeners)
		if (listener->object.session->domain == domain &&
		    listener == first_to_leave_room(listener->object.session))
			count_held_for_peers(listener->object.session, held);
}

/* Each of `waiting` is taken to cost what the average peer does, and at least a QP. */
static int check_room(struct session *session, uint64_t waiting, struct error *error)
{
	uint64_t accepted = session->held_by_qps[RESOURCE_QPS];
	uint64_t peers = accepted + waiting;
	uint64_t held[RESOURCE_COUNT] = { 0 };
	uint64_t held_by_all[RESOURCE_COUNT] = { 0 };

	if (peers <= 1)
		return 0;
	count_held_for_peers(session, held);
	count_held_by_servers(session->domain, held_by_all);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		uint64_t each = accepted ? (held[resource] + accepted - 1) / accepted
					 : resource == RESOURCE_QPS || resource == RESOURCE_FDS;
		uint64_t wanted = waiting * each;
		uint64_t room = room_for(session->domain, resource);
		uint64_t left = room - MIN(room, wanted);
		const char *key = resource_kinds[resource].key;

		if (held[resource] + wanted > left)
			return error_limit(error, RBK_E_QUOTA, key, peers, peers - 1,
					   "the listener's %" PRIu64 " peers have half of what %s "
					   "leaves free; raise that, or use `serve --max-peers`",
					   peers - 1, key);
		/* Else each further server would halve what is left, down to nothing. */
		if (each && (held_by_all[resource] + wanted + 6) / 7 > left)
			return error_limit(error, RBK_E_QUOTA, key, peers, peers - 1,
					   "the peers of the domain's listeners have seven eighths "
					   "of what %s leaves free; raise that, or use `serve "
					   "--max-peers`",
					   key);
	}
	return 0;
}

int peer_check_accept(const struct conn_request *request, struct error *error)
{
	const struct listener *listener = request->listener;

	return listener->leaves_room ? check_room(listener->object.session, 0, error) : 0;
}

int peer_check_request(const struct conn_request *request, const struct sent_request *sender,
		       struct error *error)
{
	const struct listener *listener = request->listener;
	const struct session *session = listener->object.session;
	bool by_loopback = peer_is_by_loopback(request, sender);

	if (listener->for_pairing && sender && sender->session == session)
		return 0;
	if (listener->for_pairing || (sender && sender->is_pairing))
		return error_set(error, RBK_E_REJECTED, "address",
				 "the port is for pairing one session's QPs; use another");
	if (by_loopback && !(sender ? loopback_reaches(listener, sender->session)
				    : identity_is_in_daemons_netns(&session->identity)))
		return error_set(error, RBK_E_REJECTED, "address",
				 "it is in another network namespace; to serve such peers, use an "
				 "address that is not a loopback one at both ends");
	if (check_address(session, DIRECTION_ACCEPT, &request->cm_id->peer, by_loopback, error) < 0)
		return error_result(error);
	return listener->leaves_room
		       ? check_room(listener->object.session, listener->waiting, error)
		       : 0;
}

/* Nothing tells which end began such a connection, so both keys must allow it. */
int peer_check_address_vector(const struct session *session, const struct device *device,
			      const struct ibv_ah_attr *vector, struct error *error)
{
	if (peer_check_gid(session, device, DIRECTION_ACCEPT, &vector->grh.dgid, error) < 0)
		return error_result(error);
	return peer_check_gid(session, device, DIRECTION_CONNECT, &vector->grh.dgid, error);
}
