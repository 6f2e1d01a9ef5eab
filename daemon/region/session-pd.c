#include "daemon/region/session-pd.h"

#include <string.h>

#include "daemon/region/save.h"
#include "daemon/region/succession.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/ending.h"
#include "daemon/tenant/session-device.h"
#include "proto/text.h"

struct registry session_pds;

struct session_pd *session_pd_new(struct session *session, struct session_device *session_device,
				  uint64_t id, const char *name, struct error *error)
{
	struct session_pd *own = calloc(1, sizeof(*own));

	if (!own || registry_add(&session_pds, own, &id) < 0) {
		free(own);
		error_no_memory(error);
		return NULL;
	}
	if (charge_take(&own->charge, session->domain, COST([RESOURCE_PDS] = 1), error) < 0) {
		registry_remove(&session_pds, id);
		free(own);
		return NULL;
	}
	own->id = id;
	own->session = session;
	own->session_device = session_device;
	copy_string(own->name, sizeof(own->name), name);
	list_init(&own->pd_link);
	list_append(&session->pds, &own->session_link);
	return own;
}

void session_pd_bind(struct session_pd *own, struct pd *pd)
{
	own->pd = pd_ref(pd);
	list_append(&pd->sessions, &own->pd_link);
}

static void unbind(struct session_pd *own, struct completion_counter *pending)
{
	struct pd *pd = own->pd;

	list_remove(&own->pd_link);
	own->pd = NULL;
	/* Where registrations can follow the name to a new PD, the old one need not answer to it.
	 */
	if (pd && pd->name && list_empty(&pd->sessions) && pd->context->dev.device->moves_mrs) {
		pd_unname(pd);
		if (pd->slot)
			save_pd(pd);
	}
	pd_unref(pd, pending);
}

void session_pd_destroy(struct session_pd *own, struct completion_counter *pending)
{
	pending = ending_begin(own->session, own->id, pending);
	record_drop(&own->slot);
	registry_remove(&session_pds, own->id);
	list_remove(&own->session_link);
	if (session_pd_is_default(own))
		own->session_device->pd = NULL;
	unbind(own, pending);
	charge_refund(&own->charge);
	free(own);
	counter_done(pending);
}

int session_pd_find(struct call *call, uint64_t id, struct session_device *session_device,
		    struct session_pd **result)
{
	struct session *session = call->session;

	if (!id && session_device) {
		if (!session_device->pd)
			session_device->pd = session_pd_new(session, session_device, 0,
							    session->pd_name, &call->error);
		*result = session_device->pd;
		return *result ? 0 : error_result(&call->error);
	}
	*result = registry_find(&session_pds, id);
	if (!*result || (*result)->session != session || session_pd_is_default(*result))
		return call_bad_handle(call, "PD", id);
	if (session_device && (*result)->session_device != session_device)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "pd",
				 "the PD is on %s, and the object is to be on %s; make a PD there",
				 (*result)->session_device->name, session_device->name);
	return 0;
}

int session_pd_obtain(struct call *call, uint64_t id, const char *device,
		      struct session_pd **result)
{
	struct session_device *session_device = NULL;
	int obtained = id && !*device ? 0 : session_device_obtain(call, device, &session_device);

	if (obtained == 0)
		obtained = session_pd_find(call, id, session_device, result);
	if (obtained)
		return obtained;
	return session_check_device(call->session, (*result)->session_device->context->dev.device,
				    &call->error);
}

static int allocate_on_worker(struct call *call)
{
	struct pd *pd = call->object;
	int result = pd_allocate(pd);

	return result < 0 ? device_error(&call->error, pd->context->dev.device, result,
					 "allocate a PD")
			  : 0;
}

static void allocated(struct call *call)
{
	struct error failure = call->error;
	struct pd *pd = call->object;

	pd->ready = !call_failed(call);
	if (pd->ready) {
		save_pd(pd);
	} else {
		pd_unname(pd);
		list_for_each(struct session_pd, own, &pd->sessions, pd_link)
			unbind(own, NULL);
	}
	call->object = NULL;
	calls_resume(&pd->waiters, pd->ready ? NULL : &failure);
	pd_unref(pd, &call->pending);
}

static int adopt(struct call *call, struct session_pd *own, struct pd *pd)
{
	if (*own->name && !pd->name && pd_set_name(pd, own->name) < 0)
		return error_no_memory(&call->error);
	session_pd_bind(own, pd);
	/* A program that only visits must not hide the PD from the one that will come back for it.
	 */
	if (pd->name || list_empty(&pd->program_link) ||
	    program_likeness(pd->program, own->session->program))
		pd_set_program(pd, session_pd_is_default(own) && !pd->name, own->session->program);
	if (pd->ready)
		save_pd(pd);
	return 0;
}

static int start_new(struct call *call, struct session_pd *own)
{
	struct pd *pd = pd_new(own->session_device->context, 0);

	if (!pd)
		return error_no_memory(&call->error);
	if (adopt(call, own, pd) < 0) {
		pd_unref(pd, &call->pending);
		return error_result(&call->error);
	}
	call->object = pd;
	call_run(call, NULL, allocate_on_worker, allocated);
	return 0;
}

int session_pd_prepare(struct call *call, struct session_pd *own, struct region *region)
{
	if (!own->pd) {
		struct pd *pd = pd_find_by_name(own->session_device->context, own->name);
		int result = pd ? 0 : succession_find(call, own, region, &pd);

		if (result == 0)
			result = pd ? adopt(call, own, pd) : start_new(call, own);
		if (result)
			return result;
	}
	if (!own->pd->ready)
		return call_wait(call, &own->pd->waiters);
	if (!own->is_saved_with_pd)
		save_session_pd(own);
	return 0;
}

static int handle_create_pd(struct call *call)
{
	const Rbk__CreatePd *request = call->request->create_pd;
	struct session_device *session_device = NULL;
	Rbk__Pd reply = RBK__PD__INIT;

	if (*request->name && name_check(request->name, "name", &call->error) < 0)
		return error_result(&call->error);

	int result = session_device_obtain(call, request->device, &session_device);
	if (result)
		return result;

	struct session_pd *own =
		session_pd_new(call->session, session_device, 0, request->name, &call->error);
	if (!own)
		return error_result(&call->error);
	own->origin = call->id;
	save_session_pd(own);
	reply.id = own->id;
	CALL_REPLY(call, -1, PD, pd, &reply);
	return 0;
}

const struct handler create_pd_handler = { .steps = { STEP(handle_create_pd) } };

static int handle_destroy_pd(struct call *call)
{
	int result = ending_await(call, call->request->destroy_pd->id);
	struct session_pd *own = NULL;

	if (result)
		return result;
	if (session_pd_find(call, call->request->destroy_pd->id, NULL, &own) < 0)
		return error_result(&call->error);
	if (own->users)
		return error_limit(&call->error, RBK_E_IN_USE, "pd", own->users, 0,
				   "the PD has %u of the session's regions, windows and QPs; end "
				   "those first",
				   own->users);
	session_pd_destroy(own, &call->pending);
	return 0;
}

const struct handler destroy_pd_handler = { .steps = { STEP(handle_destroy_pd) } };
