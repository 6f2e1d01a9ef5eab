/* Creating and ending windows, and the device's own memory windows. */
#include "daemon/region/window.h"

#include "daemon/base/random.h"
#include "daemon/memory/memory-source.h"
#include "daemon/region/mw.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/pin.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region/region.h"
#include "daemon/tenant/audit.h"
#include "proto/access.h"

/* It turns the request's length of RBK_TO_END into a number. */
static int check_window(struct call *call)
{
	Rbk__CreateWindow *request = call->request->create_window;
	uint32_t access = request->access;
	struct error *error = &call->error;
	struct hold *hold;
	int result = hold_find_with_keys(call, request->hold, &hold);

	if (result)
		return result;
	if (request->as_mr)
		access = request->access = own_mr_access(
			call->session, object_context(&hold->object)->dev.device, access);
	if ((request->as_mr && access_check_region(access, error) < 0) ||
	    session_check_access(call->session, access, error) < 0)
		return error_result(error);

	const struct registration *whole = hold->registration;
	if (access & ~(uint32_t)ACCESS_REMOTE && !request->as_mr)
		return error_limit(error, RBK_E_ACCESS_UNKNOWN, "access", access, ACCESS_REMOTE,
				   "%s does not apply to a window; "
				   "use remote-write, remote-read, remote-atomic or none",
				   access_format(access & ~(uint32_t)ACCESS_REMOTE).text);
	/* A hint needs no right. */
	access &= ~(uint32_t)IBV_ACCESS_RELAXED_ORDERING;
	if (access & ~whole->access)
		return error_limit(error, RBK_E_ACCESS_TOO_WIDE, "access", access, whole->access,
				   "the %s was to have %s, and its region has only %s",
				   request->as_mr ? "MR" : "window",
				   access_format(access & ~whole->access).text,
				   access_format(whole->access).text);
	if (request->lifetime_ms > DURATION_MAX_MS)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "lifetime_ms",
				   request->lifetime_ms, DURATION_MAX_MS,
				   "the lifetime is over ten years; leave it out for none");
	return range_check(request->offset, &request->length, whole->length, "region", error);
}

/* It starts afresh after waiting for the PD, since the hold may have ended meanwhile. */
static int make_window(struct call *call)
{
	const Rbk__CreateWindow *request = call->request->create_window;
	struct hold *hold;
	int result = hold_find(call, request->hold, &hold);

	if (result)
		return result;

	struct session_pd *pd = hold->pd;
	if (request->place_case)
		result = session_pd_find(call, request->pd, hold->object.device, &pd);
	if (result || (result = session_pd_prepare(call, pd, NULL)))
		return result;

	struct window *window = call->object =
		window_new(hold, pd, 0, request->access, &call->error);
	if (!window)
		return error_result(&call->error);

	/* Verbs wants local-write beside these. */
	uint32_t access = request->access | (hold->registration->access & ACCESS_MODES) |
			  (request->access & ACCESS_REMOTE_WRITING ? IBV_ACCESS_LOCAL_WRITE : 0);
	window->registration = registration_new(hold->region, pd->pd, request->offset,
						request->length, access, &call->error);
	if (!window->registration) {
		object_destroy(&window->object, &call->pending);
		return error_result(&call->error);
	}
	window->registration->generation = random_number();
	region_begin_pinning(call, hold->region);
	return STEP_NEXT;
}

static int pin_window(struct call *call)
{
	struct window *window = call->object;

	return pin_pages(window->registration, &call->progress, &call->error);
}

static int reply_with_window(struct call *call)
{
	uint64_t lifetime_ms = call->request->create_window->lifetime_ms;
	struct window *window = call->object;
	struct registration *registration = window->registration;
	struct region *region = registration->region;
	Rbk__Window reply = RBK__WINDOW__INIT;
	Rbk__Keys keys;

	if (call_failed(call) || registration_publish(registration, &call->error) < 0 ||
	    window_set_deadline(window, lifetime_ms ? monotonic_ms() + lifetime_ms : 0,
				&call->error) < 0) {
		object_destroy(&window->object, &call->pending);
	} else if (object_created(call) == 0) {
		audit(call->session, call->session->domain, "window-created", window->object.id,
		      region->name);
		reply.id = window->object.id;
		reply.address = registration->address;
		reply.length = registration->length;
		reply.access = window->access;
		reply.rkey = registration->mr.rkey;
		reply.generation = registration->generation;
		if (call->request->create_window->as_mr)
			reply.keys = keys_to_wire(registration, &keys);
		CALL_REPLY(call, -1, WINDOW, window, &reply);
	}
	region_resume(region, NULL);
	return STEP_LAST;
}

const struct handler create_window_handler = {
	.steps = { STEP(check_window), STEP(make_window),
		   WORKER_STEP(pin_window, reply_with_window) },
};

static int revoke_window(struct call *call)
{
	return object_find_and_destroy(call, &window_type, call->request->revoke_window->id);
}

const struct handler revoke_window_handler = { .steps = { STEP(revoke_window) } };

static int check_mw(struct call *call, const struct dev_context *context, uint32_t type)
{
	struct error *error = &call->error;

	if (session_check_access(call->session, IBV_ACCESS_MW_BIND, error) < 0 ||
	    device_check_access(context->device, IBV_ACCESS_MW_BIND, error) < 0)
		return error_result(error);
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "type", type, IBV_MW_TYPE_2,
				   "there are no memory windows of type %u; use 1 or 2", type);
	/* The relay cannot screen invalidations, since a peer's go straight to the device. */
	if (type == IBV_MW_TYPE_2 && context->backend->datapath == RBK_DATAPATH_RELAY &&
	    context->device->invalidation_can_crash)
		return error_limit(error, RBK_E_UNSUPPORTED, "type", type, IBV_MW_TYPE_1,
				   "the relay gives no memory windows of type 2 on %s, because rxe "
				   "crashes the kernel when one that is not bound is invalidated; "
				   "use type 1, or rbk_window_create()",
				   context->device->name);
	return 0;
}

static int make_mw(struct call *call)
{
	const Rbk__AllocMw *request = call->request->alloc_mw;
	struct session_device *device = NULL;
	struct session_pd *pd;
	int result = session_pd_open_device(call, request->pd, request->device, &device);

	if (result || (result = check_mw(call, &device->context->dev, request->type)) ||
	    (result = session_pd_find(call, request->pd, device, &pd)) ||
	    (result = session_pd_prepare(call, pd, NULL)))
		return result;
	call->object = mw_new(pd, 0, &call->error);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

static int allocate_mw(struct call *call)
{
	struct mw *mw = call->object;
	struct dev_context *context = &object_context(&mw->object)->dev;

	mw->dev.type = (enum ibv_mw_type)call->request->alloc_mw->type;

	int result = context->backend->alloc_mw(context, &mw->dev);
	return result < 0 ? device_error(&call->error, context->device, result,
					 "allocate a memory window")
			  : 0;
}

static int reply_with_mw(struct call *call)
{
	struct mw *mw = call->object;
	Rbk__Mw reply = RBK__MW__INIT;

	if (object_created(call) < 0)
		return error_result(&call->error);
	reply.id = mw->object.id;
	reply.handle = mw->dev.handle;
	reply.rkey = mw->dev.rkey;
	return CALL_REPLY(call, -1, MW, mw, &reply);
}

const struct handler alloc_mw_handler = {
	.steps = { STEP(make_mw), WORKER_STEP(allocate_mw, reply_with_mw) },
};

static int dealloc_mw(struct call *call)
{
	return object_find_and_destroy(call, &mw_type, call->request->dealloc_mw->id);
}

const struct handler dealloc_mw_handler = { .steps = { STEP(dealloc_mw) } };
