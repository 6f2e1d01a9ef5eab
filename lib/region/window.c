#include "lib/region/window.h"

#include "lib/core/destroy.h"
#include "lib/core/reply.h"
#include "lib/region/region.h"

/* It does not point to its region, which may be released once the window has ended. */
struct rbk_window {
	struct object object;
	struct rbk_descriptor descriptor;
	uint64_t region_length;
	void *user_data;
};

struct creation {
	void *user_data;
	uint64_t region_length;
	struct rbk_window **window;
};

static void free_window(struct object *object)
{
	object_remove(object);
	free(container_of(object, struct rbk_window, object));
}

static int take_window(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct rbk_window *window = calloc(1, sizeof(*window));
	const struct creation *creation = call->data;
	const Rbk__Window *wire = reply->window;

	(void)fds;
	if (!window)
		return error_no_memory(&call->error);
	window->object = (struct object){
		.handle = window,
		.kind = OBJECT_WINDOW,
		.id = wire->id,
		.session = call->session,
		.free = free_window,
	};
	window->descriptor = (struct rbk_descriptor){
		.address = wire->address,
		.length = wire->length,
		.generation = wire->generation,
		.access = wire->access,
		.rkey = wire->rkey,
	};
	window->region_length = creation->region_length;
	window->user_data = creation->user_data;
	if (object_add(&window->object, &call->error) < 0) {
		free(window);
		return error_result(&call->error);
	}
	*creation->window = window;
	return 0;
}

static int create(struct ibv_mr *mr, Rbk__CreateWindow *wire, const struct rbk_window_opts *given,
		  struct rbk_window **window, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);
	struct rbk_window_opts opts;

	if (!session || api_read_options(&opts, sizeof(opts), given, error) < 0)
		return -error->errnum;
	if (!window)
		return api_null("window", error);

	struct creation creation = { opts.user_data, mr->length, window };
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_WINDOW,
		.on_reply = take_window,
		.data = &creation,
		/* It may wait its turn behind a registration of the whole region. */
		.extra_ms = patience_for_ms(mr->length),
	};
	wire->hold = region_of(mr)->object.id;
	if (opts.pd && mr->pd) {
		char *device = region_of(mr)->device->info.name;

		wire->place_case = RBK__CREATE_WINDOW__PLACE_PD;
		if (pd_to_wire(session, opts.pd, &wire->pd, &device, error) < 0)
			return -error->errnum;
	}
	wire->lifetime_ms = opts.lifetime_ms;
	return transport_call(&call, REQUEST(CREATE_WINDOW, create_window, wire), error);
}

int rbk_window_create(struct ibv_mr *mr, uint64_t offset, uint64_t length, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window)
{
	Rbk__CreateWindow wire = RBK__CREATE_WINDOW__INIT;
	struct error error;

	wire.offset = offset;
	wire.length = length;
	wire.access = access;
	return api_result(__func__, create(mr, &wire, opts, window, &error), &error);
}

static int describe(const struct rbk_window *window, struct rbk_descriptor *descriptor,
		    struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(window, OBJECT_WINDOW, error);

	if (!session)
		return -error->errnum;
	if (!descriptor)
		return api_null("descriptor", error);
	*descriptor = window->descriptor;
	return 0;
}

int rbk_window_describe(const struct rbk_window *window, struct rbk_descriptor *descriptor)
{
	struct error error;

	return api_result(__func__, describe(window, descriptor, &error), &error);
}

static int revoke_window(struct rbk_window *window, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(window, OBJECT_WINDOW, error);

	if (!session)
		return -error->errnum;

	int result =
		session_destroy(&window->object, patience_for_ms(window->region_length), error);
	if (object_is_gone(result, error))
		free_window(&window->object);
	return result;
}

int rbk_window_revoke(struct rbk_window *window)
{
	struct error error;

	return api_result(__func__, revoke_window(window, &error), &error);
}

static struct rbk_window *find(struct rbk_session *session, uint64_t id)
{
	struct object *object = object_find(session, OBJECT_WINDOW, id);

	return object ? container_of(object, struct rbk_window, object) : NULL;
}

static void announce(struct rbk_window *window, enum rbk_event_type type, const Rbk__Error *reason)
{
	struct event *event = event_new(type, window->user_data);

	if (!event)
		return;
	event->public.window = window;
	if (reason) {
		reply_read_error(&event->error, reason, RBK_E_REVOKED);
		event_set_error(event, "rbk_event_next");
	}
	events_push(window->object.session, event, &window->object);
}

void window_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_window *window = find(session, wire->object);

	if (window)
		announce(window, RBK_EVENT_WINDOW_ENDED, wire->error);
}

void window_take_keys(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_window *window = find(session, wire->object);

	if (!window || !wire->keys)
		return;
	window->descriptor.rkey = wire->keys->rkey;
	window->descriptor.generation = wire->generation;
	announce(window, RBK_EVENT_WINDOW_REKEYED, NULL);
}
