#include "lib/cm/listener.h"

#include <string.h>

#include "lib/cm/request.h"
#include "lib/core/destroy.h"
#include "lib/core/reply.h"
#include "lib/device/device.h"

#define DEFAULT_BACKLOG 128

struct rbk_listener {
	struct object object;
	void *user_data;
	struct request_taker *taker; /* NULL in a listener of the program's */
	char address[RBK_ADDRESS_SIZE];
	struct error failure; /* why it is dead, if it is */
};

static void free_listener(struct object *object)
{
	object_remove(object);
	free(container_of(object, struct rbk_listener, object));
}

static int take_listener(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct rbk_listener *listener = call->data;

	(void)fds;
	/* The session now uses that device, and is to hear of it. */
	if (*reply->listener->device &&
	    !device_get(call->session, reply->listener->device, &call->error))
		return error_result(&call->error);
	listener->object = (struct object){
		.handle = listener,
		.kind = OBJECT_LISTENER,
		.id = reply->listener->id,
		.session = call->session,
		.free = free_listener,
	};
	copy_string(listener->address, sizeof(listener->address), reply->listener->address);
	return object_add(&listener->object, &call->error);
}

static int send_listen(struct rbk_session *session, struct address *address,
		       const struct rbk_listen_opts *opts, struct rbk_listener *listener,
		       struct error *error)
{
	Rbk__Listen listen = RBK__LISTEN__INIT;
	struct wire_address wire_address;
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_LISTENER,
		.on_reply = take_listener,
		.data = listener,
	};

	ADDRESS_PUT(&listen, address, &wire_address);
	listen.device = api_text(opts->device);
	listen.backlog = opts->backlog ? opts->backlog : DEFAULT_BACKLOG;
	listen.leave_room = !!(opts->flags & RBK_LISTEN_LEAVE_ROOM);
	listen.for_pairing = listener->taker != NULL;
	return transport_call(&call, REQUEST(LISTEN, listen, &listen), error);
}

static int start_listening(struct rbk_session *handle, struct address *address,
			   const struct rbk_listen_opts *opts, struct rbk_listener *listener,
			   struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);

	if (!session || device_check_name(opts->device, error) < 0)
		return -error->errnum;
	return send_listen(session, address, opts, listener, error);
}

struct rbk_listener *listener_open_own(struct rbk_session *session, struct device *device,
				       struct address *address, struct request_taker *taker,
				       struct error *error)
{
	struct rbk_listener *listener = calloc(1, sizeof(*listener));

	if (!listener) {
		error_no_memory(error);
		return NULL;
	}
	listener->taker = taker;
	if (send_listen(session, address, RBK_OPTS(rbk_listen_opts, .device = device->info.name),
			listener, error) < 0) {
		free(listener);
		return NULL;
	}

	const char *colon = strrchr(listener->address, ':');
	address->port = colon ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
	return listener;
}

void listener_close_own(struct rbk_listener *listener)
{
	struct error ignored;

	session_destroy(&listener->object, 0, &ignored);
	free_listener(&listener->object);
}

static int create(struct rbk_session *session, const char *text,
		  const struct rbk_listen_opts *given, struct rbk_listener **created,
		  struct error *error)
{
	struct rbk_listen_opts opts;
	struct address address;

	if (!created)
		return api_null("listener", error);
	if (api_read_options(&opts, sizeof(opts), given, error) < 0 ||
	    api_check_reserved(opts.reserved | opts.reserved2, error) < 0 ||
	    api_check_flags(opts.flags, RBK_LISTEN_LEAVE_ROOM, error) < 0 ||
	    address_resolve(text, ADDRESS_TO_LISTEN, &address, error) < 0)
		return -error->errnum;

	struct rbk_listener *listener = calloc(1, sizeof(*listener));
	if (!listener)
		return error_no_memory(error);
	listener->user_data = opts.user_data;
	if (start_listening(session, &address, &opts, listener, error) < 0) {
		free(listener);
		return -error->errnum;
	}
	*created = listener;
	return 0;
}

int rbk_listen(struct rbk_session *session, const char *address, const struct rbk_listen_opts *opts,
	       struct rbk_listener **listener)
{
	struct error error;

	return api_result(__func__, create(session, address, opts, listener, &error), &error);
}

const char *rbk_listener_address(const struct rbk_listener *listener)
{
	return object_is_live(__func__, listener, OBJECT_LISTENER) ? listener->address : NULL;
}

static int next_request(struct rbk_listener *listener, int timeout_ms, struct rbk_request **request,
			struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(listener, OBJECT_LISTENER, error);
	struct event *event = NULL;

	if (!session)
		return -error->errnum;
	if (!request)
		return api_null("request", error);
	if (!listener->object.dead &&
	    events_take(session, &listener->object, timeout_ms, &event, error) < 0)
		return -error->errnum;
	if (!event || !event->public.request) {
		/* The news is also for rbk_event_next(), and for other threads that wait here. */
		if (event)
			events_push(session, event, &listener->object);
		*error = listener->failure;
		return -error->errnum;
	}
	*request = event->public.request;
	free(event);
	return 0;
}

int rbk_listener_next(struct rbk_listener *listener, int timeout_ms, struct rbk_request **request)
{
	struct error error;

	return api_result(__func__, next_request(listener, timeout_ms, request, &error), &error);
}

static int destroy(struct rbk_listener *listener, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(listener, OBJECT_LISTENER, error);

	if (!session)
		return -error->errnum;

	int result = session_destroy(&listener->object, 0, error);
	if (object_is_gone(result, error))
		free_listener(&listener->object);
	return result;
}

int rbk_listener_destroy(struct rbk_listener *listener)
{
	struct error error;

	return api_result(__func__, destroy(listener, &error), &error);
}

void listener_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	struct object *object = object_find(session, OBJECT_LISTENER, wire->object);
	struct request_taker *taker =
		object ? container_of(object, struct rbk_listener, object)->taker : NULL;

	if (taker && taker->take(taker, wire))
		return;

	struct event *event = object && !taker ? event_new(RBK_EVENT_CONNECT_REQUEST, NULL) : NULL;
	struct rbk_request *request = event ? request_new(session, wire) : NULL;

	if (!request) {
		free(event);
		request_turn_away(session, wire->request);
		return;
	}
	event->public.listener = container_of(object, struct rbk_listener, object);
	event->public.user_data = event->public.listener->user_data;
	event->public.request = request;
	events_push(session, event, object);
}

void listener_take_error(struct rbk_session *session, const Rbk__Event *wire)
{
	struct object *object = object_find(session, OBJECT_LISTENER, wire->object);

	if (!object)
		return;

	struct rbk_listener *listener = container_of(object, struct rbk_listener, object);
	reply_read_error(&listener->failure, wire->error, RBK_E_RESTARTED);
	object->dead = true;

	struct event *event =
		listener->taker ? NULL : event_new(RBK_EVENT_LISTENER_ERROR, listener->user_data);
	if (!event)
		return;
	event->public.listener = listener;
	event->error = listener->failure;
	event_set_error(event, "rbk_event_next");
	events_push(session, event, object);
}
