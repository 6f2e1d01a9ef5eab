/* Windows: parts of regions that the daemon registers, each with a key of its own. */
#include "lib/core/lifecycle.h"
#include "lib/region/region.h"

/* It does not point to its region, which may be released once the window has ended. */
struct rbk_window {
	struct object object;
	struct rbk_descriptor descriptor;
	void *user_data;
};

static int init_window(void *self, const Rbk__Reply *reply, struct wire_fds *fds,
		       struct error *error)
{
	struct rbk_window *window = self;

	window->descriptor = (struct rbk_descriptor){
		.address = reply->window->address,
		.length = reply->window->length,
		.generation = reply->window->generation,
		.access = reply->window->access,
		.rkey = reply->window->rkey,
	};
	return 0;
}

static void take_end(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_window *window = object_find(session, &window_type, wire->object);
	struct error error;

	if (window)
		events_report(&window->object,
			      EVENT(WINDOW_ENDED, .window = window, .user_data = window->user_data),
			      wire->error ? reply_read_error(&error, wire->error, RBK_E_REVOKED)
					  : NULL);
}

static void take_new_keys(struct rbk_session *session, const Rbk__Event *wire)
{
	struct rbk_window *window = object_find(session, &window_type, wire->object);

	if (!window || !wire->keys)
		return;
	window->descriptor.rkey = wire->keys->rkey;
	window->descriptor.generation = wire->generation;
	events_report(&window->object,
		      EVENT(WINDOW_REKEYED, .window = window, .user_data = window->user_data),
		      NULL);
}

const struct object_type window_type = {
	.argument = "window",
	.noun = "window",
	.reply = RBK__REPLY__BODY_WINDOW,
	.id_offset = offsetof(Rbk__Window, id),
	.destroy_request = RBK__REQUEST__BODY_REVOKE_WINDOW,
	.gives_access = true,
	.init = init_window,
	.on_event[RBK__EVENT__KIND__WINDOW_ENDED] = take_end,
	.on_event[RBK__EVENT__KIND__WINDOW_REKEYED] = take_new_keys,
};

int rbk_window_create(struct ibv_mr *mr, uint64_t offset, uint64_t length, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window)
{
	struct error error;
	ENTERED struct rbk_session *session = region_enter(mr, &error);
	Rbk__CreateWindow *wire = MESSAGE(CreateWindow, create_window, .offset = offset,
					  .length = length, .access = access);
	struct rbk_window_opts options;

	if (!session || api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    api_require(window, "window", &error) < 0)
		return api_fail(__func__, &error);
	wire->hold = region_of(mr)->object.id;
	wire->lifetime_ms = options.lifetime_ms;
	if (options.pd && mr->pd) {
		char *device = region_of(mr)->device->info.name;

		wire->place_case = RBK__CREATE_WINDOW__PLACE_PD;
		if (pd_to_wire(session, options.pd, &wire->pd, &device, &error) < 0)
			return api_fail(__func__, &error);
	}

	struct rbk_window *created = object_new(session, &window_type, sizeof(*created), &error);
	if (!created)
		return api_fail(__func__, &error);
	created->user_data = options.user_data;
	/* Its calls may wait their turn behind a registration of the whole region. */
	created->object.slow = region_of(mr)->object.slow;
	if (object_create(&created->object, REQUEST(CREATE_WINDOW, create_window, wire), 0,
			  &error) < 0)
		return api_fail(__func__, &error);
	*window = created;
	return 0;
}

int rbk_window_describe(const struct rbk_window *window, struct rbk_descriptor *descriptor)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(window, &window_type, &error);

	if (!session || api_require(descriptor, "descriptor", &error) < 0)
		return api_fail(__func__, &error);
	*descriptor = window->descriptor;
	return 0;
}

int rbk_window_revoke(struct rbk_window *window)
{
	return object_destroy_call(__func__, window, &window_type);
}
