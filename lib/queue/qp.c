/* Making and destroying queue pairs. */
#include "proto/qp.h"

#include "lib/cm/pair.h"
#include "lib/core/destroy.h"
#include "lib/core/reply.h"
#include "lib/core/restart.h"
#include "lib/queue/datapath.h"
#include "lib/region/mw.h"

#define DEFAULT_DEPTH 64

struct creation {
	const struct rbk_qp_opts *opts;
	struct qp *qp;
};

struct qp *qp_find(struct rbk_session *session, uint64_t id)
{
	struct object *object = object_find(session, OBJECT_QP, id);

	return object ? container_of(object, struct qp, object) : NULL;
}

static void free_qp(struct object *object)
{
	struct qp *qp = container_of(object, struct qp, object);

	object_remove(object);
	failure_unwatch(qp);
	qp->device->datapath->detach_qp(qp);
	pd_put(qp->verbs.pd);
	cq_of(qp->verbs.send_cq)->users--;
	cq_of(qp->verbs.recv_cq)->users--;
	free(qp);
}

static void fill_verbs(struct qp *qp, const struct rbk_qp_opts *opts, const Rbk__Qp *wire)
{
	qp->verbs.context = &qp->device->context;
	qp->verbs.qp_context = opts->qp_context;
	qp->verbs.pd = pd_get(opts->pd ? pd_of(opts->pd) : &qp->device->pd);
	qp->verbs.pd->handle = wire->pd_handle;
	qp->verbs.send_cq = opts->send_cq;
	qp->verbs.recv_cq = opts->recv_cq;
	qp->verbs.handle = wire->handle;
	qp->verbs.qp_num = wire->qpn;
	qp->verbs.state = IBV_QPS_INIT;
	qp->verbs.qp_type = IBV_QPT_RC;
	cq_of(opts->send_cq)->users++;
	cq_of(opts->recv_cq)->users++;
}

static int take_qp(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct creation *creation = call->data;
	struct device *device = cq_of(creation->opts->send_cq)->device;
	struct qp *qp = calloc(1, device->datapath->qp_size);
	int ring_fd = device->datapath->has_ring_fds ? fds->fd[0] : -1;

	if (!qp)
		return error_no_memory(&call->error);
	qp->original = call->session->original;
	qp->device = device;
	qp->cap = qp_caps_from_wire(reply->qp->caps);
	qp->max_message_length = MIN(device->info.max_message_length, UINT32_MAX);
	qp->object = (struct object){
		.handle = &qp->verbs,
		.kind = OBJECT_QP,
		.id = reply->qp->id,
		.session = call->session,
		.free = free_qp,
	};
	fill_verbs(qp, creation->opts, reply->qp);
	if (device->datapath->attach_qp(qp, reply->qp, ring_fd, &call->error) < 0 ||
	    failure_watch(qp, &call->error) < 0 || object_add(&qp->object, &call->error) < 0) {
		free_qp(&qp->object);
		return -call->error.errnum;
	}
	creation->qp = qp;
	return 0;
}

/* A CQ that was asked for before a restart and made after it has not fetched the new doorbell. */
static int check_ready(struct rbk_session *session, const struct rbk_qp_opts *opts,
		       struct error *error)
{
	const struct cq *send_cq = cq_of(opts->send_cq);

	if (send_cq->object.dead || cq_of(opts->recv_cq)->object.dead)
		return restart_error(error, send_cq->object.dead ? "send_cq" : "recv_cq", "CQ");
	if (send_cq->device->stale && !device_open(session, send_cq->device->info.name, error))
		return -error->errnum;
	return 0;
}

static struct qp *create_on_cqs(struct rbk_session *session, const struct rbk_qp_opts *opts,
				struct error *error)
{
	Rbk__CreateQp create = RBK__CREATE_QP__INIT;
	Rbk__QpCaps caps = RBK__QP_CAPS__INIT;
	struct creation creation = { .opts = opts };
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_QP,
		.expect_fds = cq_of(opts->send_cq)->device->datapath->has_ring_fds,
		.on_reply = take_qp,
		.data = &creation,
	};

	if (check_ready(session, opts, error) < 0)
		return NULL;
	caps.send_depth = opts->send_depth;
	caps.recv_depth = opts->recv_depth;
	caps.send_sge = opts->send_sge;
	caps.recv_sge = opts->recv_sge;
	caps.max_inline = opts->max_inline;
	create.send_cq = cq_of(opts->send_cq)->object.id;
	create.recv_cq = cq_of(opts->recv_cq)->object.id;
	create.pd = opts->pd ? pd_of(opts->pd)->object.id : 0;
	create.caps = &caps;
	create.access = opts->access;
	create.signal_all = opts->signal_all != 0;
	transport_call(&call, REQUEST(CREATE_QP, create_qp, &create), error);
	return creation.qp;
}

/* Devices round a queue up to a ring of 2^n slots, and a CQ must hold all that it can complete. */
static uint64_t likely_depth(uint32_t asked)
{
	uint64_t depth = 1;

	while (depth < asked)
		depth = 2 * depth + 1;
	return depth;
}

/* For a CQ that the program does not know of, and so cannot destroy later. */
static void abandon_cq(struct cq *cq)
{
	struct error error;

	if (!object_is_gone(cq_destroy(cq, &error), &error) && !cq->users)
		cq->object.free(&cq->object);
}

static struct qp *create_with_own_cq(struct rbk_session *session, struct rbk_qp_opts opts,
				     struct error *error)
{
	struct device *device = device_open(session, opts.device, error);

	if (!device)
		return NULL;

	uint64_t entries = likely_depth(opts.send_depth) + likely_depth(opts.recv_depth);
	struct cq *cq = cq_create(session, device,
				  (uint32_t)MIN(entries, device->info.max_cq_entries), error);
	if (!cq)
		return NULL;
	opts.send_cq = opts.recv_cq = &cq->verbs;

	struct qp *qp = create_on_cqs(session, &opts, error);
	if (qp)
		cq->implicit = true;
	else
		abandon_cq(cq);
	return qp;
}

static struct qp *create(struct rbk_session *session, const struct rbk_qp_opts *opts,
			 struct error *error)
{
	return opts->send_cq ? create_on_cqs(session, opts, error)
			     : create_with_own_cq(session, *opts, error);
}

static int destroy(struct qp *qp, struct error *error)
{
	struct cq *send_cq = cq_of(qp->verbs.send_cq);
	struct cq *recv_cq = cq_of(qp->verbs.recv_cq);

	if (mw_check_unbound(&qp->object, error) < 0)
		return -error->errnum;

	int result = session_destroy(&qp->object, 0, error);
	if (!object_is_gone(result, error))
		return result;
	free_qp(&qp->object);

	/* Both are decided now, since ending a CQ lets go of the session's lock. */
	bool ends_send_cq = send_cq->implicit && !send_cq->users;
	bool ends_recv_cq = recv_cq != send_cq && recv_cq->implicit && !recv_cq->users;
	if (ends_send_cq)
		abandon_cq(send_cq);
	if (ends_recv_cq)
		abandon_cq(recv_cq);
	return result;
}

/* Another thread may read the news of a restart before the one that asked for the QP wakes. */
static int check_alive(const struct qp *qp, struct error *error)
{
	return qp->object.dead
		       ? error_set(error, RBK_E_RESTARTED, NULL,
				   "the daemon restarted while the QP was being made; ask again")
		       : 0;
}

static int check_cqs(struct rbk_session *session, struct rbk_qp_opts *opts, struct error *error)
{
	if ((opts->send_cq &&
	     object_check(session, opts->send_cq, OBJECT_CQ, "send_cq", error) < 0) ||
	    (opts->recv_cq &&
	     object_check(session, opts->recv_cq, OBJECT_CQ, "recv_cq", error) < 0))
		return -error->errnum;
	opts->send_cq = opts->send_cq ? opts->send_cq : opts->recv_cq;
	opts->recv_cq = opts->recv_cq ? opts->recv_cq : opts->send_cq;
	if (!opts->send_cq)
		return 0;

	struct device *device = cq_of(opts->send_cq)->device;
	struct device *named =
		opts->device && *opts->device ? device_open(session, opts->device, error) : device;
	if (!named)
		return -error->errnum;
	if (named != device || cq_of(opts->recv_cq)->device != device)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT,
			named == device ? "recv_cq"
			: opts->pd	? "pd"
					: "device",
			"a QP, its PD and its CQs must be on one device; make them all on %s",
			device->info.name);
	return 0;
}

static int read_options(struct rbk_session *session, struct rbk_qp_opts *opts,
			const struct rbk_qp_opts *given, struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_reserved(opts->reserved, error) < 0)
		return -error->errnum;
	opts->send_depth = opts->send_depth ? opts->send_depth : DEFAULT_DEPTH;
	opts->recv_depth = opts->recv_depth ? opts->recv_depth : DEFAULT_DEPTH;
	opts->send_sge = MAX(opts->send_sge, 1);
	opts->recv_sge = MAX(opts->recv_sge, 1);

	char *device = api_text(opts->device);
	uint64_t unused;
	if (pd_to_wire(session, opts->pd, &unused, &device, error) < 0)
		return -error->errnum;
	opts->device = device;
	return check_cqs(session, opts, error);
}

static int create_one(struct rbk_session *handle, const struct rbk_qp_opts *given,
		      struct ibv_qp **created, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct rbk_qp_opts opts;

	if (!session || read_options(session, &opts, given, error) < 0)
		return -error->errnum;
	if (!created)
		return api_null("qp", error);

	struct qp *qp = create(session, &opts, error);
	if (!qp)
		return -error->errnum;
	if (check_alive(qp, error) < 0) {
		destroy(qp, &(struct error){ 0 });
		return -error->errnum;
	}
	*created = &qp->verbs;
	return 0;
}

int rbk_qp_create(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **qp)
{
	struct error error;

	return api_result(__func__, create_one(session, opts, qp, &error), &error);
}

static int create_pair(struct rbk_session *handle, const struct rbk_qp_opts *given,
		       struct ibv_qp **a, struct ibv_qp **b, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct rbk_qp_opts opts;
	struct error ignored;
	struct qp *pair[2];

	if (!session || read_options(session, &opts, given, error) < 0)
		return -error->errnum;
	if (!a || !b)
		return api_null(a ? "b" : "a", error);
	pair[0] = create(session, &opts, error);
	pair[1] = pair[0] ? create(session, &opts, error) : NULL;
	if (!pair[1] || pair_join(session, pair, error) < 0 || check_alive(pair[0], error) < 0) {
		for (size_t i = 0; i < ARRAY_SIZE(pair) && pair[i]; i++)
			destroy(pair[i], &ignored);
		return -error->errnum;
	}
	*a = &pair[0]->verbs;
	*b = &pair[1]->verbs;
	return 0;
}

int rbk_qp_pair(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **a,
		struct ibv_qp **b)
{
	struct error error;

	return api_result(__func__, create_pair(session, opts, a, b, &error), &error);
}

int rbk_qp_destroy(struct ibv_qp *qp)
{
	struct error error;
	struct rbk_session *session = session_enter(qp, OBJECT_QP, &error);
	int result = session ? destroy(qp_of(qp), &error) : -error.errnum;

	session_leave(&session);
	return api_result(__func__, result, &error);
}
