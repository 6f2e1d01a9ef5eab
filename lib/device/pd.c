#include "lib/device/pd.h"

#include <string.h>

#include "lib/core/lifecycle.h"
#include "lib/device/device.h"
#include "proto/text.h"

static const struct object_type default_pd_type = { .argument = "pd", .noun = "PD" };

struct rbk_session *pd_enter(struct ibv_pd *verbs, struct error *error)
{
	bool is_default = object_session(verbs, &default_pd_type, "pd", error);

	return session_enter(verbs, is_default ? &default_pd_type : &pd_type, error);
}

int pd_add_default(struct device *device, struct error *error)
{
	struct pd *pd = &device->pd;

	pd->object =
		(struct object){ .self = pd, .type = &default_pd_type, .session = device->session };
	return object_add(&pd->object, error);
}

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
	return error_limit(
		error, RBK_E_IN_USE, "pd", pd->users, 0,
		"the PD has %u of the session's regions, pools, queues and AHs; end those first",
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

int rbk_pd_create(struct rbk_session *session, const struct rbk_pd_opts *opts, struct ibv_pd **pd)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_pd_opts options;

	if (!entered || api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    (options.name && name_check(options.name, "name", &error) < 0) ||
	    api_require(pd, "pd", &error) < 0)
		return api_fail(__func__, &error);

	struct device *device = device_open(session, options.device, &error);
	struct pd *created =
		device ? object_new(session, &pd_type, sizeof(*created), &error) : NULL;
	if (!created)
		return api_fail(__func__, &error);
	created->verbs.context = &device->context;
	created->device = device;

	Rbk__CreatePd *wire = MESSAGE(CreatePd, create_pd, .device = device->info.name,
				      .name = api_text(options.name));
	if (object_create(&created->object, REQUEST(CREATE_PD, create_pd, wire), 0, &error) < 0)
		return api_fail(__func__, &error);
	*pd = &created->verbs;
	return 0;
}

int rbk_pd_destroy(struct ibv_pd *pd)
{
	return object_destroy_call(__func__, pd, &pd_type);
}
