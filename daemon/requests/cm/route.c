/* The request that finds the device by which a peer is reached. */
#include "daemon/queue/routing.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-device.h"

static int choose(struct route_choice *choice, struct session *session, const union netaddr *peer,
		  struct error *error)
{
	const struct domain *domain = session->domain;

	if (routing_choose(choice, session, peer, error) < 0)
		return error_result(error);
	return policy_check_peer(&domain->policy, domain->name, DIRECTION_CONNECT,
				 netaddr_to_ipv6(&choice->route.peer),
				 netaddr_means_this_host(peer), error);
}

static int find_route(struct call *call)
{
	const Rbk__FindRoute *request = call->request->find_route;
	Rbk__Route reply = RBK__ROUTE__INIT;
	struct route_choice choice;
	struct address_list peers;
	struct error error;

	if (address_list_from_wire(&peers, request->address, request->more_addresses,
				   request->n_more_addresses, &call->error) < 0)
		return error_result(&call->error);
	while (choose(&choice, call->session, &peers.address[peers.current], &error) < 0)
		if (!address_list_next(&peers, &error)) {
			call->error = peers.failure;
			return error_result(&call->error);
		}

	struct netaddr_text source = netaddr_format_host(&choice.route.source);
	session_propose_default(call->session, choice.device);
	reply.device = (char *)session_device_name(call->session, choice.device);
	reply.source = source.text;
	return CALL_REPLY(call, -1, ROUTE, route, &reply);
}

const struct handler find_route_handler = { .steps = { STEP(find_route) } };
