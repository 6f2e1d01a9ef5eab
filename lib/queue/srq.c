/* Shared receive queues. */
#include "lib/core/lifecycle.h"
#include "lib/queue/datapath.h"

static int init_srq(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct srq *srq = self;
	const struct datapath *datapath = srq->device->datapath;

	srq->depth = reply->srq->depth;
	srq->max_sge = reply->srq->sge;
	srq->verbs.handle = reply->srq->handle;
	srq->verbs.pd->handle = reply->srq->pd_handle;
	return datapath->attach_srq(srq, reply->srq, datapath->has_ring_fds ? fds->fd[0] : -1,
				    error);
}

static int check_unused(const void *self, struct error *error)
{
	const struct srq *srq = self;

	if (!srq->users)
		return 0;
	return error_limit(error, RBK_E_IN_USE, "srq", srq->users, 0,
			   "the SRQ is used by %u QPs; destroy those first", srq->users);
}

static void release_srq(void *self)
{
	struct srq *srq = self;

	srq->device->datapath->detach_srq(srq);
	pd_put(srq->verbs.pd);
}

static void take_restart(void *self)
{
	struct srq *srq = self;

	srq->object.dead = device_is_relayed(srq->device);
	if (srq->object.dead)
		events_report(&srq->object,
			      EVENT(ASYNC, .async = ASYNC(IBV_EVENT_SRQ_ERR, srq, &srq->verbs)),
			      NULL);
}

const struct object_type srq_type = {
	.argument = "srq",
	.noun = "shared receive queue",
	.offset = offsetof(struct srq, object),
	.reply = RBK__REPLY__BODY_SRQ,
	.id_offset = offsetof(Rbk__Srq, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_SRQ,
	.init = init_srq,
	.check_unused = check_unused,
	.release = release_srq,
	.on_restart = take_restart,
};

static struct srq *new_srq(struct device *device, const struct rbk_srq_opts *opts,
			   struct error *error)
{
	if (!device->datapath || !device->datapath->srq_size) {
		error_set(error, RBK_E_UNSUPPORTED, "device",
			  "this library has no SRQs on the \"%s\" data path that %s uses",
			  device->backend, device->info.name);
		return NULL;
	}

	struct srq *srq = object_new(device->session, &srq_type, device->datapath->srq_size, error);
	if (!srq)
		return NULL;
	srq->unforked = device->session->unforked;
	srq->device = device;
	srq->max_message_length = MIN(device->info.max_message_length, UINT32_MAX);
	srq->verbs.context = &device->context;
	srq->verbs.srq_context = opts->srq_context;
	srq->verbs.pd = pd_get(opts->pd ? pd_of(opts->pd) : &device->pd);
	return srq;
}

int rbk_srq_create(struct rbk_session *session, const struct rbk_srq_opts *opts,
		   struct ibv_srq **srq)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateSrq wire = RBK__CREATE_SRQ__INIT;
	struct rbk_srq_opts options;

	if (!entered || api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    api_require(srq, "srq", &error) < 0)
		return api_fail(__func__, &error);
	wire.device = api_text(options.device);
	if (pd_to_wire(session, options.pd, &wire.pd, &wire.device, &error) < 0)
		return api_fail(__func__, &error);

	struct device *device = device_open(session, wire.device, &error);
	struct srq *created = device ? new_srq(device, &options, &error) : NULL;
	if (!created)
		return api_fail(__func__, &error);
	wire.device = device->info.name;
	wire.depth = options.depth ? options.depth : DEFAULT_DEPTH;
	wire.sge = MAX(options.sge, 1);
	if (object_create(&created->object, REQUEST(CREATE_SRQ, create_srq, &wire),
			  device->datapath->has_ring_fds, &error) < 0)
		return api_fail(__func__, &error);
	*srq = &created->verbs;
	return 0;
}

static int modify(struct srq *srq, const struct ibv_srq_attr *attr, int mask, struct error *error)
{
	if (!attr)
		return api_null("attr", error);
	if (srq->object.dead)
		return object_dead_error(&srq->object, "srq", error);
	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "mask", (uint32_t)mask, 0,
				   "the mask has unknown bits; give IBV_SRQ_LIMIT");
	if (mask & IBV_SRQ_MAX_WR)
		return error_set(error, RBK_E_UNSUPPORTED, "mask",
				 "an SRQ cannot be resized; make it as deep as it will need to be");
	if (!mask)
		return 0;

	Rbk__ArmSrq *arm =
		MESSAGE(ArmSrq, arm_srq, .srq = srq->object.id, .limit = attr->srq_limit);
	return call_run(CALL(srq->object.session, DONE), REQUEST(ARM_SRQ, arm_srq, arm), error);
}

int rbk_srq_modify(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(srq, &srq_type, &error);

	if (!session || modify(srq_of(srq), attr, mask, &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

static int query(struct srq *srq, struct ibv_srq_attr *attr, struct error *error)
{
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;

	if (!attr)
		return api_null("attr", error);
	if (srq->object.dead)
		return object_dead_error(&srq->object, "srq", error);
	if (call_run(CALL(srq->object.session, SRQ_INFO, .reply = &reply),
		     REQUEST(QUERY_SRQ, query_srq, TARGET(srq->object.id)), error) < 0)
		return error_result(error);
	*attr = (struct ibv_srq_attr){ srq->depth, srq->max_sge, reply->srq_info->limit };
	return 0;
}

int rbk_srq_query(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(srq, &srq_type, &error);

	if (!session || query(srq_of(srq), attr, &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

int rbk_srq_destroy(struct ibv_srq *srq)
{
	return object_destroy_call(__func__, srq, &srq_type);
}
