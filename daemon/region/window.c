#include "daemon/region/window.h"

#include "daemon/record/inheritance.h"
#include "daemon/region/region-end.h"
#include "daemon/region/spent-keys.h"
#include "daemon/tenant/audit.h"

struct registry windows;

struct window *window_new(struct hold *hold, struct session_pd *pd, uint64_t id, uint32_t access,
			  struct error *error)
{
	struct window *window = object_new(&window_type, hold->object.session, pd->object.device,
					   id, COST([RESOURCE_WINDOWS] = 1), error);

	if (!window)
		return NULL;
	window->hold = hold;
	window->pd = pd;
	window->access = access;
	pd->users++;
	list_append(&hold->windows, &window->link);
	return window;
}

static void on_deadline(int fd, short what, void *argument)
{
	struct window *window = argument;

	window->tell_client = true;
	object_destroy(&window->object, NULL);
}

int window_set_deadline(struct window *window, uint64_t deadline_ms, struct error *error)
{
	const struct context *context = object_context(&window->object);
	uint64_t now = monotonic_ms();
	struct keeper_deadline deadline = {
		.at_ms = deadline_ms,
		.context = context->id,
		.driver = context->dev.backend->driver_id,
		.handle = window->registration->mr.handle,
		.lkey = window->registration->mr.lkey,
	};

	if (!deadline_ms)
		return 0;
	window->deadline_ms = deadline_ms;
	window->timer = loop_timer(MAX(deadline_ms, now) - now, on_deadline, window);
	/* If the daemon dies, the keeper ends it in time. On the relay it ends with the daemon. */
	if (!window->timer ||
	    (context->dev.backend->survives_restart &&
	     !(window->stored_deadline = store_put_deadline(window->object.id, &deadline))))
		return error_no_memory(error);
	return 0;
}

static void deregister(struct job *job)
{
	struct window *window = container_of(job, struct window, job);

	window->result = registration_deregister(window->registration);
}

static void deregistered(struct job *job)
{
	struct window *window = container_of(job, struct window, job);
	struct region *region = window->registration->region;

	registration_destroy(window->registration, NULL);
	region_resume(region, &window->object.work);
	counter_done_with(&window->object.work, window->result);
}

static void stop(struct object *object, bool was_live)
{
	struct window *window = (struct window *)object;
	struct region *region = window->hold->region;

	list_remove(&window->link);
	store_note_ending(window->stored_deadline);
	loop_cancel(&window->timer);
	if (was_live) {
		spent_keys_note(window->registration);
		audit(object->session, object->session->domain, "window-ended", object->id, NULL);
	}
	if (!was_live || !region->is_pinning) {
		registration_destroy(window->registration, &object->work);
		return;
	}
	/* Another holder may be pinning the region, for far longer than a deadline can wait. */
	region->busy++;
	counter_add(&object->work);
	job_submit(&window->job, &object->session->domain->destroy_queue, NULL, deregister,
		   deregistered);
}

static void release(struct object *object)
{
	struct window *window = (struct window *)object;
	struct error reason;

	if (object->work.failure)
		error_not_destroyed(&reason, object->work.failure);
	else
		error_set(&reason, RBK_E_REVOKED, NULL, "the window, or its region, was revoked");
	if (window->tell_client)
		session_notify(object->session, RBK__EVENT__KIND__WINDOW_ENDED, object->id,
			       window->revoked || object->work.failure ? &reason : NULL);
	store_remove_deadline(&window->stored_deadline);
	window->pd->users--;
}

static void save(struct object *object)
{
	const struct window *window = (struct window *)object;
	State__Window state = STATE__WINDOW__INIT;
	State__Registration registration;

	state.hold = window->hold->object.id;
	state.access = window->access;
	state.deadline_ms = window->deadline_ms;
	state.registration = registration_to_record(window->registration, &registration);
	object_save(object, ENTRY(WINDOW, window, &state, .pd = session_pd_wire_id(window->pd)));
}

static bool restore(const struct restoring *restoring)
{
	const State__Window *state = restoring->entry->window;
	struct hold *hold = registry_find(&holds, state->hold);
	struct session_pd *pd = restored_session_pd(restoring);
	uint64_t id = restoring->entry->id;
	struct window *window = NULL;
	struct error unused;

	if (pd && hold && hold->pd && hold->object.session == restoring->session &&
	    (!state->deadline_ms || state->deadline_ms > monotonic_ms()))
		window = window_new(hold, pd, id, state->access, &unused);
	if (window)
		window->registration = registration_from_record(restoring, hold->region, pd->pd,
								state->registration);
	if (!window || !window->registration ||
	    window_set_deadline(window, state->deadline_ms, &unused) < 0) {
		if (window)
			object_destroy(&window->object, NULL);
		if (restoring->session)
			session_notify(restoring->session, RBK__EVENT__KIND__WINDOW_ENDED, id,
				       NULL);
		return false;
	}
	object_restored(&window->object, restoring);
	inheritance_take(STORE_DEADLINE, id);
	if (window->registration->generation != state->registration->generation) {
		registration_tell_keys(window->registration, NULL, &window->object,
				       RBK__EVENT__KIND__WINDOW_REKEYED);
		save(&window->object);
	}
	return true;
}

const struct object_type window_type = {
	.name = "window",
	.size = sizeof(struct window),
	.registry = &windows,
	.end_stage = END_MEMORY,
	.gives_access = true,
	.entry = STATE__ENTRY__OBJECT_WINDOW,
	.save = save,
	.restore = restore,
	.stop = stop,
	.release = release,
};
