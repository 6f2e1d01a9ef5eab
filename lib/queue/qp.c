/* Making and destroying queue pairs. */
#include "proto/qp.h"

#include "lib/core/lifecycle.h"
#include "lib/queue/datapath.h"
#include "lib/region/mw.h"

static int init_qp(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct qp *qp = self;
	const struct datapath *datapath = qp->device->datapath;

	qp->cap = qp_caps_from_wire(reply->qp->caps);
	qp->verbs.pd->handle = reply->qp->pd_handle;
	qp->verbs.handle = reply->qp->handle;
	qp->verbs.qp_num = reply->qp->qpn;
	if (datapath->attach_qp(qp, reply->qp, datapath->has_ring_fds ? fds->fd[0] : -1, error) < 0)
		return error_result(error);
	return failure_track(qp, error);
}

static int check_unused(const void *self, struct error *error)
{
	return mw_check_unbound(&((const struct qp *)self)->object, true, error);
}

static void release_qp(void *self)
{
	struct qp *qp = self;

	failure_untrack(qp);
	qp->device->datapath->detach_qp(qp);
	free(qp->batch.slots);
	pd_put(qp->verbs.pd);
	cq_of(qp->verbs.send_cq)->users--;
	cq_of(qp->verbs.recv_cq)->users--;
	if (qp->srq)
		qp->srq->users--;
}

static void take_restart(void *self)
{
	struct qp *qp = self;

	if (!device_is_relayed(qp->device))
		return;
	qp->object.dead = true;
	qp_set_state(qp, IBV_QPS_ERR);
	/* The new daemon may give its number to another. */
	failure_untrack(qp);
	events_report(&qp->object,
		      EVENT(DISCONNECTED, .qp = &qp->verbs,
			    .async = ASYNC(IBV_EVENT_QP_FATAL, qp, &qp->verbs)),
		      NULL);
}

/* One that the daemon revoked or lost has no cause from the device. */
static enum ibv_event_type cause_of(const Rbk__Event *wire)
{
	uint32_t type = wire->async_type - 1;

	return type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR ? type
									       : IBV_EVENT_QP_FATAL;
}

static void take_failure(struct rbk_session *session, const Rbk__Event *wire)
{
	struct qp *qp = object_find(session, &qp_type, wire->object);
	struct error error;

	if (!qp)
		return;
	qp_set_state(qp, IBV_QPS_ERR);
	failure_flush_receives(qp);
	if (wire->kind == RBK__EVENT__KIND__DISCONNECTED)
		events_report(&qp->object, EVENT(DISCONNECTED, .qp = &qp->verbs), NULL);
	else
		events_report(&qp->object,
			      EVENT(QP_ERROR, .qp = &qp->verbs,
				    .async = ASYNC(cause_of(wire), qp, &qp->verbs)),
			      reply_read_error(&error, wire->error, RBK_E_DEVICE_FAILURE));
}

const struct object_type qp_type = {
	.argument = "qp",
	.noun = "QP",
	.offset = offsetof(struct qp, object),
	.reply = RBK__REPLY__BODY_QP,
	.id_offset = offsetof(Rbk__Qp, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_QP,
	.gives_access = true,
	.init = init_qp,
	.check_unused = check_unused,
	.release = release_qp,
	.on_restart = take_restart,
	.on_event[RBK__EVENT__KIND__DISCONNECTED] = take_failure,
	.on_event[RBK__EVENT__KIND__QP_ERROR] = take_failure,
};

/* A CQ that was asked for before a restart and made after it has not fetched the new doorbell. */
static int check_ready(const struct rbk_qp_opts *opts, struct error *error)
{
	const struct cq *send_cq = cq_of(opts->send_cq);
	const struct cq *recv_cq = cq_of(opts->recv_cq);
	struct device *device = send_cq->device;

	if (opts->srq && srq_of(opts->srq)->object.dead)
		return object_dead_error(&srq_of(opts->srq)->object, "srq", error);
	if (send_cq->object.dead || recv_cq->object.dead)
		return object_dead_error(&send_cq->object,
					 send_cq->object.dead ? "send_cq" : "recv_cq", error);
	if (device->state == DEVICE_STALE &&
	    !device_open(device->session, device->info.name, error))
		return error_result(error);
	return 0;
}

uint32_t device_opcodes(const struct device *device, enum ibv_qp_type type)
{
	uint32_t atomics = 1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD;
	uint32_t opcodes = qp_opcodes(type, device->info.features);

	/* An mlx5 adapter that reports none may yet carry one out, in the wrong byte order. */
	return device->info.access & IBV_ACCESS_REMOTE_ATOMIC ? opcodes : opcodes & ~atomics;
}

static struct qp *new_qp(struct device *device, const struct rbk_qp_opts *opts, struct error *error)
{
	struct qp *qp = object_new(device->session, &qp_type, device->datapath->qp_size, error);

	if (!qp)
		return NULL;
	qp->unforked = device->session->unforked;
	qp->device = device;
	qp->max_message_length = MIN(device->info.max_message_length, UINT32_MAX);
	qp->verbs.context = &device->context;
	qp->verbs.qp_context = opts->qp_context;
	qp->verbs.pd = pd_get(opts->pd ? pd_of(opts->pd) : &device->pd);
	qp->verbs.send_cq = opts->send_cq;
	qp->verbs.recv_cq = opts->recv_cq;
	qp->verbs.state = opts->flags & RBK_QP_RESET ? IBV_QPS_RESET : IBV_QPS_INIT;
	qp->verbs.qp_type = opts->type;
	qp->verbs.srq = opts->srq;
	qp->srq = opts->srq ? srq_of(opts->srq) : NULL;
	if (qp->srq)
		qp->srq->users++;
	qp->opcodes = device_opcodes(device, qp->verbs.qp_type);
	qp->signal_all = opts->signal_all;
	cq_of(opts->send_cq)->users++;
	cq_of(opts->recv_cq)->users++;
	return qp;
}

static struct qp *create_on_cqs(const struct rbk_qp_opts *opts, struct error *error)
{
	struct device *device = cq_of(opts->send_cq)->device;
	Rbk__CreateQp create = RBK__CREATE_QP__INIT;
	Rbk__QpCaps caps = RBK__QP_CAPS__INIT;

	if (check_ready(opts, error) < 0)
		return NULL;
	caps.send_depth = opts->send_depth;
	caps.recv_depth = opts->recv_depth;
	caps.send_sge = opts->send_sge;
	caps.recv_sge = opts->recv_sge;
	caps.max_inline = opts->max_inline;
	create.send_cq = cq_of(opts->send_cq)->object.id;
	create.recv_cq = cq_of(opts->recv_cq)->object.id;
	create.pd = opts->pd ? pd_of(opts->pd)->object.id : 0;
	create.srq = opts->srq ? srq_of(opts->srq)->object.id : 0;
	create.type = opts->type;
	create.qkey = opts->qkey;
	create.stay_in_reset = opts->flags & RBK_QP_RESET;
	create.caps = &caps;
	create.access = opts->access;
	create.signal_all = opts->signal_all != 0;

	struct qp *qp = new_qp(device, opts, error);
	if (!qp || object_create(&qp->object, REQUEST(CREATE_QP, create_qp, &create),
				 device->datapath->has_ring_fds, error) < 0)
		return NULL;
	if (opts->type == IBV_QPT_UD && !create.stay_in_reset &&
	    qp_start_datagrams(qp, error) < 0) {
		object_end(&qp->object, &(struct error){ 0 });
		object_free(&qp->object);
		return NULL;
	}
	return qp;
}

/* Devices round a queue up to a ring of 2^n slots, and a CQ must hold all that it can complete. */
static uint64_t likely_depth(uint32_t asked)
{
	return power_of_two_from(asked + 1ULL) - 1;
}

/* The program does not know of such a CQ, and so could not try again. */
static void destroy_implicit_cq(struct cq *cq)
{
	struct error ignored;

	object_end(&cq->object, &ignored);
	if (!cq->users)
		object_free(&cq->object);
}

struct qp *qp_create(struct rbk_session *session, struct rbk_qp_opts opts, struct error *error)
{
	if (opts.send_cq)
		return create_on_cqs(&opts, error);

	struct device *device = device_open(session, opts.device, error);
	if (!device)
		return NULL;

	uint64_t entries = likely_depth(opts.send_depth) +
			   likely_depth(opts.srq ? srq_of(opts.srq)->depth : opts.recv_depth);
	struct cq *cq = cq_create(
		device, (uint32_t)MIN(MAX(entries, 1), device->info.max_cq_entries), error);
	if (!cq)
		return NULL;
	opts.send_cq = opts.recv_cq = &cq->verbs;
	cq->implicit = true;

	struct qp *qp = create_on_cqs(&opts, error);
	if (!qp)
		destroy_implicit_cq(cq);
	return qp;
}

int qp_destroy(struct qp *qp, struct error *error)
{
	struct cq *send_cq = cq_of(qp->verbs.send_cq);
	struct cq *recv_cq = cq_of(qp->verbs.recv_cq);
	int result = object_destroy(&qp->object, error);

	if (!object_is_gone(result, error))
		return result;

	/* Both are decided now, since ending a CQ lets go of the session's lock. */
	bool ends_send_cq = send_cq->implicit && !send_cq->users;
	bool ends_recv_cq = recv_cq != send_cq && recv_cq->implicit && !recv_cq->users;
	if (ends_send_cq)
		destroy_implicit_cq(send_cq);
	if (ends_recv_cq)
		destroy_implicit_cq(recv_cq);
	return result;
}

/* Another thread may learn of a restart before the one that asked for the QP wakes. */
int qp_check_alive(const struct qp *qp, struct error *error)
{
	if (!qp->object.dead)
		return 0;
	return error_set(error, RBK_E_RESTARTED, NULL,
			 "the daemon restarted while the QP was being made; ask again");
}

static int check_cqs(struct rbk_session *session, struct rbk_qp_opts *opts, struct error *error)
{
	if ((opts->send_cq &&
	     object_check(session, opts->send_cq, &cq_type, "send_cq", error) < 0) ||
	    (opts->recv_cq && object_check(session, opts->recv_cq, &cq_type, "recv_cq", error) < 0))
		return error_result(error);
	opts->send_cq = opts->send_cq ? opts->send_cq : opts->recv_cq;
	opts->recv_cq = opts->recv_cq ? opts->recv_cq : opts->send_cq;
	if (!opts->send_cq)
		return 0;

	struct device *device = cq_of(opts->send_cq)->device;
	struct device *named =
		opts->device && *opts->device ? device_open(session, opts->device, error) : device;
	if (!named)
		return error_result(error);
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

static int check_kind(struct rbk_session *session, struct rbk_qp_opts *opts, struct error *error)
{
	opts->type = opts->type ? opts->type : IBV_QPT_RC;
	if (!qp_kind(opts->type))
		return qp_refuse_type(opts->type, error);
	if (api_check_flags(opts->flags, RBK_QP_RESET, error) < 0)
		return error_result(error);
	if (opts->flags & RBK_QP_RESET && (opts->access || opts->qkey))
		return error_set(error, RBK_E_INVALID_ARGUMENT, opts->access ? "access" : "qkey",
				 "a QP in RESET has no rights and no qkey; give them to "
				 "rbk_qp_modify()");
	if (!opts->srq)
		return 0;
	if (object_check(session, opts->srq, &srq_type, "srq", error) < 0)
		return error_result(error);
	opts->pd = opts->pd ? opts->pd : opts->srq->pd;
	return 0;
}

int qp_read_options(struct rbk_session *session, struct rbk_qp_opts *opts,
		    const struct rbk_qp_opts *given, struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_reserved(opts->reserved | opts->reserved2, error) < 0 ||
	    check_kind(session, opts, error) < 0)
		return error_result(error);
	if (!(opts->flags & RBK_QP_RESET)) {
		opts->send_depth = opts->send_depth ? opts->send_depth : DEFAULT_DEPTH;
		opts->recv_depth = opts->recv_depth ? opts->recv_depth : DEFAULT_DEPTH;
		opts->send_sge = MAX(opts->send_sge, 1);
		opts->recv_sge = MAX(opts->recv_sge, 1);
	}

	char *device = api_text(opts->device);
	uint64_t unused;
	if (pd_to_wire(session, opts->pd, &unused, &device, error) < 0)
		return error_result(error);
	opts->device = device;
	return check_cqs(session, opts, error);
}

int rbk_qp_create(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **qp)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_qp_opts options;

	if (!entered || qp_read_options(session, &options, opts, &error) < 0 ||
	    api_require(qp, "qp", &error) < 0)
		return api_fail(__func__, &error);

	struct qp *created = qp_create(session, options, &error);
	if (created && qp_check_alive(created, &error) == 0) {
		*qp = &created->verbs;
		return 0;
	}
	if (created)
		qp_destroy(created, &(struct error){ 0 });
	return api_fail(__func__, &error);
}

int rbk_qp_destroy(struct ibv_qp *qp)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);

	if (!session || qp_destroy(qp_of(qp), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
