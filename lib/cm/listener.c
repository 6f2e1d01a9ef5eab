#include "lib/cm/listener.h"

#include "lib/cm/request.h"
#include "lib/core/lifecycle.h"
#include "lib/device/device.h"

#define DEFAULT_BACKLOG 128

static int init_listener(void *self, const Rbk__Reply *reply, struct wire_fds *fds,
			 struct error *error)
{
	struct rbk_listener *listener = self;
	const char *device = reply->listener->device;

	copy_string(listener->address, sizeof(listener->address), reply->listener->address);
	/* The session now uses that device, and is to hear of it. */
	if (*device && !device_get(listener->object.session, device, error))
		return error_result(error);
	return 0;
}

/* Returns false if memory is short. */
static bool queue_request(struct rbk_listener *listener, const Rbk__Event *wire)
{
	struct rbk_session *session = listener->object.session;
	struct event *event = event_make(
		EVENT(CONNECT_REQUEST, .listener = listener, .user_data = listener->user_data));
	struct rbk_request *request = event ? request_new(session, wire) : NULL;

	if (!request) {
		free(event);
		return false;
	}
	event->public.request = request;
	event->owned = &request->object;
	events_push(session, event, &listener->object.events);
	return true;
}

static void take_request(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_listener *listener = object_find(session, &listener_type, wire->object);
	struct request_handler *handler = listener ? listener->handler : NULL;

	if (!listener || !(handler ? handler->take(handler, wire) : queue_request(listener, wire)))
		request_post_reject(session, wire->request);
}

static void take_error(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_listener *listener = object_find(session, &listener_type, wire->object);

	if (!listener)
		return;
	reply_read_error(&listener->failure, wire->error, RBK_E_RESTARTED);
	listener->object.dead = true;
	if (!listener->handler)
		events_report(&listener->object,
			      EVENT(LISTENER_ERROR, .listener = listener,
				    .user_data = listener->user_data),
			      &listener->failure);
}

const struct object_type listener_type = {
	.argument = "listener",
	.noun = "listener",
	.reply = RBK__REPLY__BODY_LISTENER,
	.id_offset = offsetof(Rbk__Listener, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_LISTENER,
	.init = init_listener,
	.on_event[RBK__EVENT__KIND__CONNECT_REQUEST] = take_request,
	.on_event[RBK__EVENT__KIND__LISTENER_ERROR] = take_error,
};

struct rbk_listener *listener_submit(struct rbk_session *session, Rbk__Listen *listen,
				     const struct rbk_listen_opts *opts,
				     struct request_handler *handler, struct error *error)
{
	struct rbk_listener *listener =
		object_new(session, &listener_type, sizeof(*listener), error);

	if (!listener)
		return NULL;
	listener->user_data = opts->user_data;
	listener->handler = handler;
	listen->device = api_text(opts->device);
	listen->backlog = opts->backlog ? opts->backlog : DEFAULT_BACKLOG;
	listen->leave_room = !!(opts->flags & RBK_LISTEN_LEAVE_ROOM);
	listen->for_pairing = handler != NULL;
	if (object_create(&listener->object, REQUEST(LISTEN, listen, listen), 0, error) < 0)
		return NULL;
	return listener;
}

struct rbk_listener *listener_create(struct rbk_session *session, struct address *address,
				     const struct rbk_listen_opts *opts,
				     struct request_handler *handler, struct error *error)
{
	Rbk__Listen listen = RBK__LISTEN__INIT;

	ADDRESS_PUT(&listen, address);
	return listener_submit(session, &listen, opts, handler, error);
}

int listener_read_options(struct rbk_listen_opts *options, const struct rbk_listen_opts *opts,
			  struct error *error)
{
	if (api_read_options(options, sizeof(*options), opts, error) < 0 ||
	    api_check_reserved(options->reserved | options->reserved2, error) < 0 ||
	    api_check_flags(options->flags, RBK_LISTEN_LEAVE_ROOM, error) < 0)
		return error_result(error);
	return device_check_name(options->device, error);
}

int rbk_listen(struct rbk_session *session, const char *address, const struct rbk_listen_opts *opts,
	       struct rbk_listener **listener)
{
	struct rbk_listen_opts options;
	struct address resolved;
	struct error error;

	if (api_require(listener, "listener", &error) < 0 ||
	    listener_read_options(&options, opts, &error) < 0 ||
	    address_resolve(address, ADDRESS_TO_LISTEN, &resolved, &error) < 0)
		return api_fail(__func__, &error);

	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	if (!entered)
		return api_fail(__func__, &error);

	struct rbk_listener *created = listener_create(session, &resolved, &options, NULL, &error);
	if (!created)
		return api_fail(__func__, &error);
	*listener = created;
	return 0;
}

const char *rbk_listener_address(const struct rbk_listener *listener)
{
	return object_is_live(__func__, listener, &listener_type) ? listener->address : NULL;
}

int rbk_listener_next(struct rbk_listener *listener, int timeout_ms, struct rbk_request **request)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(listener, &listener_type, &error);

	if (!session || api_require(request, "request", &error) < 0)
		return api_fail(__func__, &error);
	if (listener->object.dead)
		return api_fail(__func__, &listener->failure);

	struct event **events = &listener->object.events;
	struct event *event =
		wait_for_event(session, events, timeout_ms, "connection request", &error);
	if (!event)
		return api_fail(__func__, &error);
	if (!event->public.request) {
		/* The error is also for rbk_event_next(), and for other threads that wait here. */
		events_push(session, event, events);
		return api_fail(__func__, &listener->failure);
	}
	*request = event->public.request;
	free(event);
	return 0;
}

int rbk_listener_destroy(struct rbk_listener *listener)
{
	return object_destroy_call(__func__, listener, &listener_type);
}
