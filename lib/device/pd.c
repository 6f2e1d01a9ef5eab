#include "lib/device/pd.h"

#include <string.h>

#include "lib/core/destroy.h"
#include "lib/device/device.h"
#include "proto/text.h"

int pd_check(struct rbk_session *session, struct ibv_pd *verbs, struct pd **pd, struct error *error)
{
	struct device *device = session->devices;

	while (device && &device->pd.verbs != verbs)
		device = device->next;
	if (verbs && !device && object_check(session, verbs, OBJECT_PD, "pd", error) < 0)
		return error_result(error);
	*pd = verbs ? pd_of(verbs) : NULL;
	return 0;
}

int pd_to_wire(struct rbk_session *session, struct ibv_pd *verbs, uint64_t *id, char **device,
	       struct error *error)
{
	struct pd *pd = NULL;

	if (pd_check(session, verbs, &pd, error) < 0)
		return error_result(error);
	if (!pd)
		return 0;
	if (**device && strcmp(*device, pd->device->info.name) != 0)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "pd",
				 "the PD is on %s, and the object is to be on %s; make a PD there",
				 pd->device->info.name, *device);
	*id = pd->object.id;
	*device = pd->device->info.name;
	return 0;
}

struct pd *pd_from_wire(struct device *device, uint64_t id)
{
	struct object *object =
		id ? object_find(device->session, OBJECT_PD, id) : &device->pd.object;

	return object ? container_of(object, struct pd, object) : NULL;
}

struct ibv_pd *pd_get(struct pd *pd)
{
	pd->users++;
	return &pd->verbs;
}

void pd_put(struct ibv_pd *verbs)
{
	if (verbs)
		pd_of(verbs)->users--;
}

static void free_pd(struct object *object)
{
	object_remove(object);
	free(container_of(object, struct pd, object));
}

struct creation {
	struct device *device;
	struct ibv_pd **pd;
};

static int take_pd(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const struct creation *creation = call->data;
	struct pd *pd = calloc(1, sizeof(*pd));

	(void)fds;
	if (!pd)
		return error_no_memory(&call->error);
	pd->verbs.context = &creation->device->context;
	pd->device = creation->device;
	pd->object = (struct object){
		.handle = &pd->verbs,
		.kind = OBJECT_PD,
		.id = reply->pd->id,
		.session = call->session,
		.free = free_pd,
	};
	if (object_add(&pd->object, &call->error) < 0) {
		free(pd);
		return error_result(&call->error);
	}
	*creation->pd = &pd->verbs;
	return 0;
}

static int create(struct rbk_session *handle, const struct rbk_pd_opts *given, struct ibv_pd **pd,
		  struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreatePd wire = RBK__CREATE_PD__INIT;
	struct creation creation = { .pd = pd };
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_PD,
		.on_reply = take_pd,
		.data = &creation,
	};
	struct rbk_pd_opts opts;

	if (!session || api_read_options(&opts, sizeof(opts), given, error) < 0 ||
	    (opts.name && name_check(opts.name, "name", error) < 0))
		return error_result(error);
	if (!pd)
		return api_null("pd", error);
	creation.device = device_open(session, opts.device, error);
	if (!creation.device)
		return error_result(error);
	wire.device = creation.device->info.name;
	wire.name = api_text(opts.name);
	return transport_call(&call, REQUEST(CREATE_PD, create_pd, &wire), error);
}

int rbk_pd_create(struct rbk_session *session, const struct rbk_pd_opts *opts, struct ibv_pd **pd)
{
	struct error error;

	return api_result(__func__, create(session, opts, pd, &error), &error);
}

static int destroy(struct ibv_pd *verbs, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(verbs, OBJECT_PD, error);

	if (!session)
		return error_result(error);

	struct pd *pd = pd_of(verbs);
	if (pd->users)
		return error_limit(
			error, RBK_E_IN_USE, "pd", pd->users, 0,
			"the PD has %u of the session's regions, pools and QPs; end those "
			"first",
			pd->users);

	int result = session_destroy(&pd->object, 0, error);
	if (object_is_gone(result, error))
		free_pd(&pd->object);
	return result;
}

int rbk_pd_destroy(struct ibv_pd *pd)
{
	struct error error;

	return api_result(__func__, destroy(pd, &error), &error);
}
