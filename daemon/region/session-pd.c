#include "daemon/region/session-pd.h"

#include "daemon/region/takeover.h"
#include "daemon/region/unheld.h"
#include "proto/text.h"

struct registry session_pds;

struct session_pd *session_pd_new(struct session *session, struct session_device *device,
				  uint64_t id, const char *name, struct error *error)
{
	struct session_pd *session_pd =
		object_new(&session_pd_type, session, device, id, COST([RESOURCE_PDS] = 1), error);

	if (session_pd) {
		copy_string(session_pd->name, sizeof(session_pd->name), name);
		list_init(&session_pd->pd_link);
	}
	return session_pd;
}

static struct session_pd *default_pd(struct session *session, struct session_device *device,
				     const char *name, struct error *error)
{
	if (!device->pd && (device->pd = session_pd_new(session, device, 0, name, error)))
		object_enlist(&device->pd->object);
	return device->pd;
}

static void bind_pd(struct session_pd *session_pd, struct pd *pd)
{
	session_pd->pd = pd_ref(pd);
	list_append(&pd->sessions, &session_pd->pd_link);
}

static void unbind_pd(struct session_pd *session_pd, struct completion_counter *pending)
{
	struct pd *pd = session_pd->pd;

	list_remove(&session_pd->pd_link);
	session_pd->pd = NULL;
	/* Where registrations can follow the name to a new PD, the old one needs it no more. */
	if (pd && pd->name && list_empty(&pd->sessions) && pd->context->dev.device->moves_mrs) {
		pd_unname(pd);
		if (pd->slot)
			pd_save(pd);
	}
	pd_unref(pd, pending);
}

int session_pd_find(struct call *call, uint64_t id, struct session_device *device,
		    struct session_pd **result)
{
	*result = !id && device
			  ? default_pd(call->session, device, call->session->pd_name, &call->error)
			  : object_find(call, &session_pd_type, id);
	if (!*result)
		return error_result(&call->error);
	if (id && session_pd_is_default(*result))
		return call_bad_handle(call, "PD", id);
	if (device && (*result)->object.device != device)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "pd",
				 "the PD is on %s, and the object is to be on %s; make a PD there",
				 (*result)->object.device->name, device->name);
	return 0;
}

int session_pd_open_device(struct call *call, uint64_t id, const char *name,
			   struct session_device **device)
{
	struct session_pd *session_pd = NULL;
	int result = id && !*name ? 0 : session_device_obtain(call, name, device);

	if (result || (result = session_pd_find(call, id, *device, &session_pd)))
		return result;
	*device = session_pd->object.device;
	return session_check_device(call->session, (*device)->context->dev.device, &call->error);
}

static void allocate_on_worker(struct job *job)
{
	struct pd *pd = container_of(job, struct pd, job);

	pd->result = pd_allocate(pd);
}

static void allocated(struct job *job)
{
	struct pd *pd = container_of(job, struct pd, job);
	struct error error;

	pd->ready = pd->result == 0;
	if (pd->ready) {
		pd_save(pd);
	} else {
		device_error(&error, pd->context->dev.device, pd->result, "allocate a PD");
		pd_unname(pd);
		list_for_each(struct session_pd, session_pd, &pd->sessions, pd_link)
			unbind_pd(session_pd, NULL);
	}
	calls_resume(&pd->waiters, pd->ready ? NULL : &error);
	pd_unref(pd, NULL);
}

static int adopt(struct session_pd *session_pd, struct pd *pd, struct error *error)
{
	uint64_t program = session_pd->object.session->program;

	if (*session_pd->name && !pd->name && pd_set_name(pd, session_pd->name) < 0)
		return error_no_memory(error);
	bind_pd(session_pd, pd);
	/* A program that only visits must not hide the PD from the one that will come back. */
	if (pd->name || list_empty(&pd->program_link) || program_likeness(pd->program, program))
		pd_set_program(pd, session_pd_is_default(session_pd) && !pd->name, program);
	if (pd->ready)
		pd_save(pd);
	return 0;
}

static int adopt_new(struct call *call, struct session_pd *session_pd)
{
	struct pd *pd = pd_new(object_context(&session_pd->object), 0);

	if (!pd || adopt(session_pd, pd, &call->error) < 0) {
		pd_unref(pd, &call->pending);
		return error_no_memory(&call->error);
	}
	job_submit(&pd->job, session_work_queue(call->session), NULL, allocate_on_worker,
		   allocated);
	return 0;
}

static void save(struct object *object)
{
	struct session_pd *session_pd = (struct session_pd *)object;
	State__SessionPd state = STATE__SESSION_PD__INIT;

	state.name = session_pd->name;
	state.is_default = session_pd_is_default(session_pd);
	session_pd->is_saved_with_pd = session_pd->pd;
	object_save(object, ENTRY(SESSION_PD, session_pd, &state,
				  .pd = session_pd->pd ? session_pd->pd->id : 0));
}

int session_pd_prepare(struct call *call, struct session_pd *session_pd, struct region *region)
{
	if (!session_pd->pd) {
		struct pd *pd =
			pd_find_by_name(object_context(&session_pd->object), session_pd->name);
		int result = pd ? 0 : takeover_find(call, session_pd, region, &pd);

		if (result == 0)
			result = pd ? adopt(session_pd, pd, &call->error)
				    : adopt_new(call, session_pd);
		if (result)
			return result;
	}
	if (!session_pd->pd->ready)
		return call_wait(call, &session_pd->pd->waiters);
	if (!session_pd->is_saved_with_pd)
		save(&session_pd->object);
	return 0;
}

static bool restore(const struct restoring *restoring)
{
	const State__SessionPd *state = restoring->entry->session_pd;
	struct session_device *device = restoring->session_device;
	struct pd *pd = restored_pd(restoring, restoring->entry->pd);
	struct error unused;

	if (!device || (state->is_default && device->pd) ||
	    (*state->name && name_check(state->name, "name", &unused) < 0))
		return false;

	struct session_pd *session_pd = session_pd_new(restoring->session, device,
						       restoring->entry->id, state->name, &unused);
	if (!session_pd)
		return false;
	if (state->is_default)
		device->pd = session_pd;
	if (pd)
		bind_pd(session_pd, pd);
	session_pd->is_saved_with_pd = pd;
	object_restored(&session_pd->object, restoring);
	return true;
}

struct session_pd *restored_session_pd(const struct restoring *restoring)
{
	struct session_device *device = restoring->session_device;
	struct pd *only = restored_pd(restoring, restoring->entry->context);
	uint64_t id = restoring->entry->pd;
	struct error unused;

	if (!device)
		return NULL;
	/* In version 1 a domain's sessions shared one PD, and their objects cannot leave it. */
	if (only && !id && !device->pd && default_pd(restoring->session, device, "", &unused)) {
		bind_pd(device->pd, only);
		save(&device->pd->object);
	}

	struct session_pd *found = id ? registry_find(&session_pds, id) : device->pd;
	return found && found->object.device == device && found->pd ? found : NULL;
}

static bool is_used(const struct object *object)
{
	return ((const struct session_pd *)object)->users;
}

static void stop(struct object *object, bool was_live)
{
	struct session_pd *session_pd = (struct session_pd *)object;

	if (session_pd_is_default(session_pd))
		object->device->pd = NULL;
	unbind_pd(session_pd, &object->work);
}

const struct object_type session_pd_type = {
	.name = "PD",
	.size = sizeof(struct session_pd),
	.registry = &session_pds,
	.end_stage = END_PDS,
	.entry = STATE__ENTRY__OBJECT_SESSION_PD,
	.save = save,
	.restore = restore,
	.is_used = is_used,
	.stop = stop,
};
