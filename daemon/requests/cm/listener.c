/* The requests that start and end listening. */
#include "daemon/queue/listener.h"
#include "daemon/queue/routing.h"
#include "daemon/queue/session-cm.h"
#include "daemon/requests/handlers.h"

static int check_listen(struct call *call)
{
	const Rbk__Listen *request = call->request->listen;

	if (request->backlog > BACKLOG_MAX)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "backlog",
				   request->backlog, BACKLOG_MAX,
				   "the backlog is %u, and the limit is %d", request->backlog,
				   BACKLOG_MAX);
	return address_list_from_wire(call->state, request->address, request->more_addresses,
				      request->n_more_addresses, &call->error);
}

/* It waits if the address's device has yet to be opened. */
static int listen_on(struct call *call, const union netaddr *address)
{
	const Rbk__Listen *request = call->request->listen;
	struct session *session = call->session;
	bool any_device = !*request->device && !session_names_device(session);
	struct session_device *device = NULL;

	if (policy_check_port(&session->domain->policy, session->domain->name,
			      netaddr_port(address), &call->error) < 0)
		return error_result(&call->error);

	int result = routing_obtain_owner(call, request->device, address, &device);
	if (result)
		return result;
	session_cm_give_up_port(session, request->cm_id);
	call->object = listener_new(session, device, 0, address, request->cm_flags,
				    request->backlog, any_device, &call->error);
	if (!call->object)
		return error_result(&call->error);
	if (any_device && !netaddr_means_this_host(address))
		session_propose_default(session, device->context->dev.device);
	return STEP_NEXT;
}

/* Takes the first address that is ours. A port that is in use is an answer, and ends the search. */
static int listen_on_first(struct call *call)
{
	struct address_list *addresses = call->state;

	do {
		int result = listen_on(call, &addresses->address[addresses->current]);

		if (result >= 0) {
			call->error = (struct error){ 0 };
			return result;
		}
	} while (address_list_next(addresses, &call->error));
	session_cm_give_up_port(call->session, call->request->listen->cm_id);
	call->error = addresses->failure;
	return error_result(&call->error);
}

static int reply_with_listener(struct call *call)
{
	struct listener *listener = call->object;
	struct netaddr_text granted = netaddr_format(&listener->cm_id->local);
	Rbk__Listener reply = RBK__LISTENER__INIT;

	listener->leaves_room = call->request->listen->leave_room;
	listener->for_pairing = call->request->listen->for_pairing;
	if (object_created(call) < 0)
		return error_result(&call->error);
	reply.id = listener->object.id;
	reply.address = granted.text;
	reply.device = listener->object.device->name;
	return CALL_REPLY(call, -1, LISTENER, listener, &reply);
}

const struct handler listen_handler = {
	.steps = { STEP(check_listen), STEP(listen_on_first), STEP(reply_with_listener) },
	.state_size = sizeof(struct address_list),
};

static int destroy(struct call *call)
{
	return object_find_and_destroy(call, &listener_type, call->request->destroy_listener->id);
}

const struct handler destroy_listener_handler = { .steps = { STEP(destroy) } };
