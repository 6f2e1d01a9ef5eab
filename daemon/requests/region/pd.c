/* Creating and destroying a session's PDs. */
#include "daemon/region/session-pd.h"
#include "daemon/requests/handlers.h"
#include "proto/text.h"

static int create(struct call *call)
{
	const Rbk__CreatePd *request = call->request->create_pd;
	struct session_device *device = NULL;
	Rbk__Pd reply = RBK__PD__INIT;
	int result = *request->name ? name_check(request->name, "name", &call->error) : 0;

	if (result || (result = session_device_obtain(call, request->device, &device)))
		return result;
	call->object = session_pd_new(call->session, device, 0, request->name, &call->error);
	if (!call->object || object_created(call) < 0)
		return error_result(&call->error);
	reply.id = ((struct object *)call->object)->id;
	return CALL_REPLY(call, -1, PD, pd, &reply);
}

const struct handler create_pd_handler = { .steps = { STEP(create) } };

static int destroy(struct call *call)
{
	int result = object_find_to_destroy(call, &session_pd_type, call->request->destroy_pd->id);
	struct session_pd *pd = call->object;

	if (result)
		return result;
	if (session_pd_is_default(pd))
		return call_bad_handle(call, "PD", pd->object.id);
	if (pd->users)
		return error_limit(
			&call->error, RBK_E_IN_USE, "pd", pd->users, 0,
			"the PD has %u of the session's regions, windows, queues and AHs; end "
			"those first",
			pd->users);
	object_destroy(&pd->object, &call->pending);
	return STEP_NEXT;
}

const struct handler destroy_pd_handler = { .steps = { STEP(destroy) } };
