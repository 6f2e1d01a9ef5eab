#include "daemon/device/route.h"

#include <net/if.h>
#include <string.h>

#include "daemon/base/shortage.h"
#include "daemon/device/ip-route.h"

struct search {
	const union netaddr *peer;
	struct host_address own[DEVICE_ADDRESSES_MAX];
	int own_count;
	struct ip_route preferred;
	int preferred_result;
};

int route_own_address(union netaddr *address, const struct device *device, int family,
		      struct error *error)
{
	int result = device_best_address(device, family, address);

	if (is_shortage(-result))
		return device_error(error, device, result, "find its address");
	if (result < 0)
		return error_set(error, RBK_E_NO_ROUTE, "address",
				 "%s has no IP address; add one to its network interface",
				 device->name);
	return 0;
}

static bool could_serve(const struct host_address *own, const union netaddr *peer)
{
	return own->address.any.sa_family == peer->any.sa_family &&
	       netaddr_is_link_local(&own->address) == netaddr_is_link_local(peer) &&
	       (!peer->v6.sin6_scope_id || peer->v6.sin6_scope_id == own->interface);
}

static const struct host_address *find_preferred(const struct search *search)
{
	const struct ip_route *preferred = &search->preferred;

	for (int i = 0; i < search->own_count && search->preferred_result == 0; i++) {
		const struct host_address *own = &search->own[i];

		if (preferred->is_local
			    ? could_serve(own, search->peer) &&
				      netaddr_same_host(&own->address, search->peer)
			    : own->interface == preferred->interface &&
				      netaddr_same_host(&own->address, &preferred->source))
			return own;
	}
	return NULL;
}

/*
 * A default route matches every peer, but will not reach one on another port's own network. So a
 * way through a gateway counts only if it is as exact as the preferred one, or a rule has chosen
 * it.
 */
static bool is_as_good(const struct ip_route *way, const struct search *search)
{
	const struct ip_route *preferred = &search->preferred;

	return !way->has_gateway || search->preferred_result < 0 ||
	       way->prefix_length >= preferred->prefix_length ||
	       (!preferred->is_local && way->table != preferred->table);
}

/* 0 if the address will not do, 2 if the kernel would choose it on its interface, else 1. */
static int rank_source(const struct host_address *own, const struct search *search)
{
	struct ip_route way;

	if (!could_serve(own, search->peer))
		return 0;

	int result = ip_route_get(search->peer, &own->address, own->interface, true, &way);
	if (result < 0 || way.interface != own->interface || !is_as_good(&way, search))
		return is_shortage(-result) ? result : 0;
	result = ip_route_get(search->peer, NULL, own->interface, true, &way);
	if (result < 0)
		return is_shortage(-result) ? result : 1;
	return 1 + netaddr_same_host(&way.source, &own->address);
}

static int ask_preferred(struct search *search, bool with_entry)
{
	int result = ip_route_get(search->peer, NULL, search->peer->v6.sin6_scope_id, with_entry,
				  &search->preferred);

	search->preferred_result = result;
	return is_shortage(-result) ? result : 0;
}

static int find_source(struct search *search, struct route *route)
{
	int result = ask_preferred(search, false);

	if (result < 0)
		return result;

	const struct host_address *preferred = find_preferred(search);
	int best = 0;

	if (preferred) {
		route->source = preferred->address;
		route->is_preferred = true;
		route->is_local = search->preferred.is_local;
		return 0;
	}
	if ((result = ask_preferred(search, true)) < 0)
		return result;
	for (int i = 0; i < search->own_count && best < 2; i++) {
		int rank = rank_source(&search->own[i], search);

		if (rank < 0)
			return rank;
		if (rank > best)
			route->source = search->own[i].address;
		best = MAX(best, rank);
	}
	return best ? 0 : -ENETUNREACH;
}

static int explain(const struct search *search, const struct device *device, struct error *error)
{
	struct netaddr_text peer = netaddr_format_host(search->peer);
	char interface[IF_NAMESIZE];

	if (search->preferred_result < 0)
		return error_set(error, RBK_E_NO_ROUTE, "address",
				 "%s cannot be reached from %s: %s", peer.text, device->name,
				 strerror(-search->preferred_result));
	if (search->preferred.is_local)
		return error_set(error, RBK_E_NO_ROUTE, "address",
				 "%s is an address of this host that %s does not have and cannot "
				 "reach; use an address that `rdmabrokerctl status` shows",
				 peer.text, device->name);
	if (!if_indextoname(search->preferred.interface, interface))
		snprintf(interface, sizeof(interface), "%u", search->preferred.interface);
	return error_set(error, RBK_E_NO_ROUTE, "address",
			 "%s cannot be reached from %s: its route leaves by %s, from %s; use the "
			 "peer's address on the RDMA network",
			 peer.text, device->name, interface,
			 netaddr_format_host(&search->preferred.source).text);
}

static int route_to_self(struct route *route, const struct device *device,
			 const union netaddr *peer, struct error *error)
{
	if (route_own_address(&route->source, device, peer->any.sa_family, error) < 0)
		return error_result(error);
	route->peer = route->source;
	netaddr_set_port(&route->peer, netaddr_port(peer));
	route->is_local = route->is_preferred = true;
	return 0;
}

int route_find(struct route *route, const struct device *device, const union netaddr *peer,
	       struct error *error)
{
	struct search search = { .peer = peer };

	*route = (struct route){ .peer = *peer };
	/* rdma_cm cannot route to the loopback interface. */
	if (netaddr_means_this_host(peer))
		return route_to_self(route, device, peer, error);
	if (!device->verbs)
		return error_no_network(error, RBK_E_NO_ROUTE, peer);

	search.own_count = device->ops->query_addresses(device, search.own);
	if (search.own_count < 0)
		return device_error(error, device, search.own_count, "find its addresses");

	int result = find_source(&search, route);
	if (is_shortage(-result))
		return device_error(error, device, result, "find a route");
	if (result < 0)
		return explain(&search, device, error);
	if (netaddr_is_link_local(peer))
		route->peer.v6.sin6_scope_id = route->source.v6.sin6_scope_id;
	return 0;
}
