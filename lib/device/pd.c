#include "lib/device/pd.h"

#include <string.h>

#include "lib/core/lifecycle.h"
#include "lib/device/device.h"
#include "proto/text.h"

int pd_check(struct rbk_session *session, struct ibv_pd *verbs, struct error *error)
{
	for (struct device *device = session->devices; device; device = device->next)
		if (verbs == &device->pd.verbs)
			return 0;
	return verbs ? object_check(session, verbs, &pd_type, "pd", error) : 0;
}

int pd_to_wire(struct rbk_session *session, struct ibv_pd *verbs, uint64_t *id, char **device,
	       struct error *error)
{
	if (!verbs)
		return 0;
	if (pd_check(session, verbs, error) < 0)
		return error_result(error);

	struct pd *pd = pd_of(verbs);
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
	return id ? object_find(device->session, &pd_type, id) : &device->pd;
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

static int check_unused(const void *self, struct error *error)
{
	const struct pd *pd = self;

	if (!pd->users)
		return 0;
	return error_limit(error, RBK_E_IN_USE, "pd", pd->users, 0,
			   "the PD has %u of the session's regions, pools and QPs; end those first",
			   pd->users);
}

const struct object_type pd_type = {
	.argument = "pd",
	.noun = "PD",
	.offset = offsetof(struct pd, object),
	.reply = RBK__REPLY__BODY_PD,
	.id_offset = offsetof(Rbk__Pd, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_PD,
	.gives_access = true,
	.check_unused = check_unused,
};

int rbk_pd_create(struct rbk_session *handle, const struct rbk_pd_opts *given,
		  struct ibv_pd **created)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(handle, &session_type, &error);
	struct rbk_pd_opts opts;

	if (!session || api_read_options(&opts, sizeof(opts), given, &error) < 0 ||
	    (opts.name && name_check(opts.name, "name", &error) < 0) ||
	    api_require(created, "pd", &error) < 0)
		return api_fail(__func__, &error);

	struct device *device = device_open(session, opts.device, &error);
	struct pd *pd = device ? object_new(session, &pd_type, sizeof(*pd), &error) : NULL;
	if (!pd)
		return api_fail(__func__, &error);
	pd->verbs.context = &device->context;
	pd->device = device;

	Rbk__CreatePd *wire = MESSAGE(CreatePd, create_pd, .device = device->info.name,
				      .name = api_text(opts.name));
	if (object_create(&pd->object, REQUEST(CREATE_PD, create_pd, wire), 0, &error) < 0)
		return api_fail(__func__, &error);
	*created = &pd->verbs;
	return 0;
}

int rbk_pd_destroy(struct ibv_pd *pd)
{
	return object_destroy_call(__func__, pd, &pd_type);
}
