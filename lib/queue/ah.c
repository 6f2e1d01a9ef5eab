/* Address handles. */
#include "lib/core/lifecycle.h"
#include "lib/queue/queues.h"
#include "proto/qp.h"

static int init_ah(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	const Rbk__Ah *wire = reply->ah;
	struct ah *ah = self;

	if (wire->driver.len > sizeof(ah->driver))
		return reply_malformed(error, "has an address handle that is too long");
	if (wire->driver.len)
		memcpy(ah->driver, wire->driver.data, wire->driver.len);
	ah->number = wire->number;
	ah->verbs.handle = wire->handle;
	ah->verbs.pd->handle = wire->pd_handle;
	return 0;
}

static void release_ah(void *self)
{
	pd_put(((struct ah *)self)->verbs.pd);
}

static void take_restart(void *self)
{
	struct ah *ah = self;

	ah->object.dead = device_is_relayed(ah->device);
}

const struct object_type ah_type = {
	.argument = "ah",
	.noun = "UD address handle",
	.offset = offsetof(struct ah, object),
	.reply = RBK__REPLY__BODY_AH,
	.id_offset = offsetof(Rbk__Ah, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_AH,
	.init = init_ah,
	.release = release_ah,
	.on_restart = take_restart,
};

int rbk_ah_create(struct ibv_pd *pd, const struct ibv_ah_attr *attr, struct ibv_ah **ah)
{
	struct error error;
	ENTERED struct rbk_session *session = pd_enter(pd, &error);
	Rbk__AddressVector address;

	if (!session || api_require(attr, "attr", &error) < 0 || api_require(ah, "ah", &error) < 0)
		return api_fail(__func__, &error);

	struct ah *created = object_new(session, &ah_type, sizeof(*created), &error);
	if (!created)
		return api_fail(__func__, &error);
	created->device = pd_of(pd)->device;
	created->verbs = (struct ibv_ah){ .context = pd->context, .pd = pd_get(pd_of(pd)) };

	Rbk__CreateAh *wire =
		MESSAGE(CreateAh, create_ah, .device = created->device->info.name,
			.pd = pd_of(pd)->object.id, .address = vector_to_wire(attr, &address));
	/* As the daemon will read it. */
	vector_from_wire(&created->attr, &address);
	if (object_create(&created->object, REQUEST(CREATE_AH, create_ah, wire), 0, &error) < 0)
		return api_fail(__func__, &error);
	*ah = &created->verbs;
	return 0;
}

int rbk_ah_destroy(struct ibv_ah *ah)
{
	return object_destroy_call(__func__, ah, &ah_type);
}
