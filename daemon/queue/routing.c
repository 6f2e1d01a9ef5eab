#include "daemon/queue/routing.h"

#include <string.h>

#include "daemon/tenant/session-device.h"

int address_list_from_wire(struct address_list *list, const Rbk__Address *first,
			   Rbk__Address *const *more, size_t more_count, struct error *error)
{
	if (more_count >= WIRE_ADDRESSES_MAX)
		return error_limit(error, RBK_E_BAD_ADDRESS, "more_addresses", more_count + 1,
				   WIRE_ADDRESSES_MAX,
				   "the request has %zu addresses; send up to %d", more_count + 1,
				   WIRE_ADDRESSES_MAX);
	*list = (struct address_list){ .count = 1 + (uint32_t)more_count };
	for (size_t i = 0; i < list->count; i++)
		if (netaddr_from_wire(&list->address[i], i ? more[i - 1] : first, error) < 0)
			return error_result(error);
	return 0;
}

/* How near to the peer an attempt came. 0 for a failure that is not the address's. */
static int nearness(const struct error *error)
{
	switch (error->code) {
	case RBK_E_BAD_ADDRESS:
		return 1;
	case RBK_E_NO_ROUTE:
		return strcmp(error->field, "device") == 0 ? 3 : 1;
	case RBK_E_POLICY:
		return strcmp(error->field, "devices") == 0 ||
				       strcmp(error->field, direction_keys[DIRECTION_CONNECT]) == 0
			       ? 2
			       : 0;
	case RBK_E_NO_ANSWER:
		return 4;
	case RBK_E_NO_LISTENER:
		return 5;
	case RBK_E_REJECTED:
		return 6;
	default:
		return 0;
	}
}

bool address_list_next(struct address_list *list, const struct error *error)
{
	if (!nearness(error) || nearness(error) > nearness(&list->failure))
		list->failure = *error;
	return nearness(error) && ++list->current < list->count;
}

/* Gives `rank` 0 if it has no route. The kernel goes on preferring a route whose link is down. */
static int consider(struct route_choice *choice, struct device *device, const union netaddr *peer,
		    struct error *error)
{
	*choice = (struct route_choice){ .device = device };
	if (route_find(&choice->route, device, peer, error) < 0)
		return error->code == RBK_E_NO_ROUTE ? 0 : error_result(error);
	choice->rank = 1 + choice->route.is_preferred +
		       2 * (choice->route.is_local || device_is_active(device));
	return 0;
}

/* A device that the session may not use is chosen only if no other has a route. */
static int choose(struct route_choice *best, const struct session *session,
		  const union netaddr *peer, struct error *error)
{
	bool best_is_allowed = false;

	*best = (struct route_choice){ 0 };
	list_for_each(struct device, device, &devices, link) {
		bool allowed = session_may_use(session, device);
		struct route_choice choice;

		if (consider(&choice, device, peer, error) < 0)
			return error_result(error);
		if (choice.rank &&
		    (allowed == best_is_allowed ? choice.rank > best->rank : allowed)) {
			*best = choice;
			best_is_allowed = allowed;
		}
	}
	return 0;
}

int routing_check_device(struct session *session, const struct device *device,
			 const union netaddr *peer, struct error *error)
{
	struct route_choice own;
	struct route_choice best;

	if (devices.next == devices.prev || netaddr_means_this_host(peer))
		return 0;
	if (consider(&own, (struct device *)device, peer, error) < 0)
		return error_result(error);
	/* It has a route and a link. */
	if (own.rank > 2)
		return 0;
	if (choose(&best, session, peer, error) < 0)
		return error_result(error);
	if (!best.rank || (own.rank && best.rank <= 2))
		return 0;
	if (session_check_device(session, best.device, error) < 0)
		return error_result(error);

	const char *name = session_device_name(session, best.device);
	return error_set(error, RBK_E_NO_ROUTE, "device",
			 "the route to %s leaves by %s, not by %s%s; make the QP and its "
			 "regions on %s, which rbk_route() finds and RDMABROKER_DEVICE=%s chooses",
			 netaddr_format_host(peer).text, name, session_device_name(session, device),
			 own.rank ? ", which has no link" : "", name, name);
}

int routing_find_owner(struct session *session, const union netaddr *address,
		       struct device **device, struct error *error)
{
	list_for_each(struct device, candidate, &devices, link) {
		int result = device_has_address(candidate, address);

		if (result < 0)
			return device_error(error, candidate, result, "find its addresses");
		if (result) {
			*device = candidate;
			return session_check_device(session, candidate, error);
		}
	}
	if (device_find("", device, error) < 0)
		return error_result(error);
	if (devices.next == devices.prev && !(*device)->verbs)
		return error_no_network(error, RBK_E_BAD_ADDRESS, address);
	return error_set(error, RBK_E_BAD_ADDRESS, "address",
			 "%s is not an address of any device that the daemon serves; "
			 "use one that is, or leave the host out to listen on all",
			 netaddr_format_host(address).text);
}

int routing_obtain_owner(struct call *call, const char *name, const union netaddr *address,
			 struct session_device **device)
{
	struct session *session = call->session;
	struct device *owner = NULL;

	if (*name || session_names_device(session) || netaddr_means_this_host(address))
		return session_device_obtain(call, name, device);
	if (routing_find_owner(session, address, &owner, &call->error) < 0)
		return error_result(&call->error);
	return session_device_obtain(call, session_device_name(session, owner), device);
}

int routing_choose(struct route_choice *choice, struct session *session, const union netaddr *peer,
		   struct error *error)
{
	*choice = (struct route_choice){ 0 };
	if (!session_names_device(session) && !netaddr_means_this_host(peer) &&
	    choose(choice, session, peer, error) < 0)
		return error_result(error);
	if (choice->rank)
		return session_check_device(session, choice->device, error);

	/* The default device either has the route, or tells why there is none. */
	if (session_peek_device(session, "", &choice->device, error) < 0 ||
	    routing_check_device(session, choice->device, peer, error) < 0)
		return error_result(error);
	return route_find(&choice->route, choice->device, peer, error);
}
