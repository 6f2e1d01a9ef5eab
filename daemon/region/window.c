#include "daemon/region/window.h"

#include "daemon/base/loop.h"
#include "daemon/base/random.h"
#include "daemon/memory/memory-source.h"
#include "daemon/record/store.h"
#include "daemon/region/save.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/ending.h"
#include "proto/access.h"

struct registry windows;

static void window_free(struct window *window)
{
	store_remove_deadline(&window->stored_deadline);
	registry_remove(&windows, window->id);
	window->pd->users--;
	charge_refund(&window->charge);
	free(window);
}

static void announce_end(const struct window *window)
{
	struct error reason;

	if (window->ending.failure)
		error_not_destroyed(&reason, window->ending.failure);
	else
		error_set(&reason, RBK_E_REVOKED, NULL, "the window, or its region, was revoked");
	session_notify(window->session, RBK__EVENT__KIND__WINDOW_ENDED, window->id,
		       window->revoked || window->ending.failure ? &reason : NULL);
}

static void ended(struct completion_counter *ending)
{
	struct window *window = container_of(ending, struct window, ending);
	struct session *session = window->session;
	struct completion_counter *pending = window->pending;
	int result = ending->failure;

	if (window->tell_client)
		announce_end(window);
	window_free(window);
	counter_done_with(pending, result);
	counter_done(&session->teardown);
}

void window_destroy(struct window *window, struct completion_counter *pending)
{
	bool was_live = window_is_live(window);

	if (was_live)
		audit(window->session, window->session->domain, "window-ended", window->id, NULL);
	list_remove(&window->link);
	record_drop(&window->slot);
	store_note_ending(window->stored_deadline);
	loop_cancel(&window->timer);
	window->hold = NULL;
	window->pending = ending_begin(window->session, window->id, pending);
	counter_add(&window->session->teardown);
	window->ending = counter_start(ended);
	/* Another holder may be pinning the region, for far longer than a deadline can wait. */
	if (was_live)
		registration_destroy_at_once(window->registration, &window->ending);
	else
		registration_destroy(window->registration, &window->ending);
	counter_done(&window->ending);
}

static void on_deadline(int fd, short what, void *argument)
{
	struct window *window = argument;

	window->tell_client = true;
	window_destroy(window, NULL);
}

struct window *window_new(struct hold *hold, struct session_pd *pd, uint64_t id, uint32_t access,
			  struct error *error)
{
	struct window *window = calloc(1, sizeof(*window));

	if (!window || registry_add(&windows, window, &id) < 0) {
		free(window);
		error_no_memory(error);
		return NULL;
	}
	window->id = id;
	window->pd = pd;
	pd->users++;
	if (charge_take(&window->charge, hold->session->domain, COST([RESOURCE_WINDOWS] = 1),
			error) < 0) {
		window_free(window);
		return NULL;
	}
	window->hold = hold;
	window->session = hold->session;
	window->access = access;
	list_init(&window->link);
	return window;
}

int window_open(struct window *window, uint64_t deadline_ms)
{
	uint64_t now = monotonic_ms();

	window->deadline_ms = deadline_ms;
	if (deadline_ms &&
	    !(window->timer = loop_timer(MAX(deadline_ms, now) - now, on_deadline, window)))
		return -ENOMEM;
	if (deadline_ms && !save_deadline(window))
		return -ENOMEM;
	list_append(&window->hold->windows, &window->link);
	return 0;
}

static int handle_revoke_window(struct call *call)
{
	uint64_t id = call->request->revoke_window->id;
	struct window *window = registry_find(&windows, id);
	int result = ending_await(call, id);

	if (result)
		return result;
	if (!window || window->session != call->session || !window_is_live(window))
		return call_bad_handle(call, "window", id);
	window_destroy(window, &call->pending);
	return 0;
}

const struct handler revoke_window_handler = { .steps = { STEP(handle_revoke_window) } };

static int pin(struct call *call)
{
	struct window *window = call->object;

	return registration_pin(window->registration, &call->progress, &call->error);
}

static void reply_with_window(struct call *call, const struct window *window)
{
	Rbk__Window reply = RBK__WINDOW__INIT;

	reply.id = window->id;
	reply.address = window->registration->address;
	reply.length = window->registration->length;
	reply.access = window->access;
	reply.rkey = window->registration->mr.rkey;
	reply.generation = window->registration->generation;
	CALL_REPLY(call, -1, WINDOW, window, &reply);
}

static void pinned(struct call *call)
{
	uint64_t lifetime_ms = call->request->create_window->lifetime_ms;
	struct window *window = call->object;
	struct region *region = window->hold->region;

	if (!call_failed(call) && registration_publish(window->registration, &call->error) == 0 &&
	    window_open(window, lifetime_ms ? monotonic_ms() + lifetime_ms : 0) < 0)
		error_no_memory(&call->error);
	if (call_failed(call)) {
		window_destroy(window, &call->pending);
	} else {
		save_window(window);
		audit(call->session, call->session->domain, "window-created", window->id,
		      region->name);
		reply_with_window(call, window);
	}
	region_resume(region, NULL);
}

static int check_request(const Rbk__CreateWindow *request, const struct registration *whole,
			 uint64_t *length, struct error *error)
{
	uint32_t access = request->access;

	if (access & ~(uint32_t)ACCESS_REMOTE)
		return error_limit(error, RBK_E_ACCESS_UNKNOWN, "access", access, ACCESS_REMOTE,
				   "%s does not apply to a window; "
				   "use remote-write, remote-read, remote-atomic or none",
				   access_format(access & ~(uint32_t)ACCESS_REMOTE).text);
	if (access & ~whole->access)
		return error_limit(error, RBK_E_ACCESS_TOO_WIDE, "access", access, whole->access,
				   "the window was to have %s, and its region has only %s",
				   access_format(access & ~whole->access).text,
				   access_format(whole->access).text);
	if (request->lifetime_ms > DURATION_MAX_MS)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "lifetime_ms",
				   request->lifetime_ms, DURATION_MAX_MS,
				   "the lifetime is over ten years; leave it out for none");
	*length = request->length;
	return range_check(request->offset, length, whole->length, "region", error);
}

static int handle_create_window(struct call *call)
{
	const Rbk__CreateWindow *request = call->request->create_window;
	struct hold *hold = NULL;
	uint64_t length = 0;
	int result = hold_find_with_keys(call, request->hold, &hold);

	if (result == 0)
		result = session_check_access(call->session, request->access, &call->error);
	if (result == 0)
		result = check_request(request, hold->registration, &length, &call->error);
	if (result)
		return result;

	struct session_pd *pd = hold->pd;
	if (request->place_case)
		result = session_pd_find(call, request->pd, pd->session_device, &pd);
	if (result == 0)
		result = session_pd_prepare(call, pd, NULL);
	if (result)
		return result;

	struct window *window = window_new(hold, pd, 0, request->access, &call->error);
	if (!window)
		return error_result(&call->error);

	/* Verbs wants local-write beside these. The window's lkey is given to nobody. */
	uint32_t access = request->access | (hold->registration->access & ACCESS_MODES) |
			  (request->access & ACCESS_REMOTE_WRITING ? IBV_ACCESS_LOCAL_WRITE : 0);
	window->registration = registration_new(hold->region, pd->pd, request->offset, length,
						access, &call->error);
	if (!window->registration) {
		window_free(window);
		return error_result(&call->error);
	}
	window->registration->generation = random_number();
	window->origin = call->id;
	hold->region->busy = true;
	call->object = window;
	call_run(call, &hold->region->serial_queue, pin, pinned);
	return 0;
}

const struct handler create_window_handler = { .steps = { STEP(handle_create_window) } };
