#include "daemon/queue/qp.h"

#include <string.h>

#include "daemon/base/random.h"
#include "daemon/device/backend-wire.h"
#include "daemon/queue/connection.h"
#include "daemon/queue/save.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/ending.h"
#include "proto/access.h"
#include "proto/qp.h"

/* For the queue-memory quota: a QP's own state, and each entry's besides its SGEs. */
#define QP_OVERHEAD (16 * KIB)
#define SEND_ENTRY_HEADER 256
#define RECV_ENTRY_HEADER 64

#define FAIL_TRIES 100
#define FAIL_PAUSE_US 5000

struct registry qps;

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	int result = qp_backend(qp)->modify_qp(&qp->session_device->dev, &qp->dev, attr, mask);

	if (result == 0 && mask & IBV_QP_STATE)
		qp->known_state = attr->qp_state;
	return result;
}

/* It shuts a peer out, often with no client to tell of a failure, so it waits for memory. */
int qp_fail(struct qp *qp)
{
	static const struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };
	int result = qp_modify(qp, &failed, IBV_QP_STATE);

	for (int tries = 1; result == -ENOMEM && tries < FAIL_TRIES; tries++) {
		usleep(FAIL_PAUSE_US);
		result = qp_modify(qp, &failed, IBV_QP_STATE);
	}
	return result;
}

int qp_modify_error(const struct qp *qp, const struct ibv_qp_attr *attr, int result,
		    struct error *error)
{
	union netaddr peer;

	if (!is_unreachable(result))
		return device_error(error, qp_device(qp), result, "modify a QP");
	netaddr_from_gid(&peer, &attr->ah_attr.grh.dgid, 0);
	return error_set(error, RBK_E_NO_ROUTE, "gid", "%s cannot be reached from %s: %s",
			 netaddr_format_host(&peer).text, qp_device(qp)->name, strerror(-result));
}

int qp_follow_path(struct qp *qp, const struct path *path, struct error *error)
{
	int result = path->rtr_mask ? qp_modify(qp, &path->rtr, path->rtr_mask) : 0;

	if (result == 0 && path->rts_mask)
		result = qp_modify(qp, &path->rts, path->rts_mask);
	return result < 0 ? qp_modify_error(qp, &path->rtr, result, error) : 0;
}

void qp_enlist(struct qp *qp)
{
	list_append(&qp->session->qps, &qp->link);
	HASH_ADD(hh, qp->session_device->context->qps_by_number, dev.qpn, sizeof(qp->dev.qpn), qp);
}

int qp_find(struct call *call, uint64_t id, struct qp **qp)
{
	*qp = registry_find(&qps, id);
	if (!*qp || (*qp)->session != call->session || !qp_is_live(*qp))
		return call_bad_handle(call, "QP", id);
	return 0;
}

static void qp_free(struct qp *qp)
{
	registry_remove(&qps, qp->dev.id);
	list_remove(&qp->pd_peer.link);
	qp->pd->users--;
	qp->pd->pd->has_stuck_object |= qp->result < 0;
	qp->send_cq->users--;
	qp->recv_cq->users--;
	context_settle(qp->session_device->context, &qp->charge, qp->result, "QP");
	free(qp);
}

static void destroy_on_worker(struct job *job)
{
	struct qp *qp = container_of(job, struct qp, job);

	/* This wakes a client that waits for completions, and shuts peers out come what may. */
	if (qp->dev.taken_away)
		qp_fail(qp);
	/* With the rest of its session alive, only the flush wakes that client. */
	if (qp->revoked)
		usleep(qp_backend(qp)->flush_ms * 1000);
	qp->result = qp_backend(qp)->destroy_qp(&qp->session_device->dev, &qp->dev);
	if (qp->result < 0)
		qp_fail(qp);
}

static void destroyed(struct job *job)
{
	struct qp *qp = container_of(job, struct qp, job);
	struct session *session = qp->session;
	struct completion_counter *pending = qp->pending;
	int result = qp->result;

	qp_free(qp);
	counter_done_with(pending, result);
	counter_done(&session->teardown);
}

static void on_unused(struct completion_counter *users)
{
	struct qp *qp = container_of(users, struct qp, users);

	qp->dev.taken_away |= qp->session->ending;
	job_submit(&qp->job, &qp->session->domain->destroy_queue, NULL, destroy_on_worker,
		   destroyed);
}

void qp_destroy(struct qp *qp, struct completion_counter *pending)
{
	if (qp_is_live(qp))
		audit(qp->session, qp->session->domain, "qp-ended", qp->dev.id, NULL);
	record_drop(&qp->slot);
	list_remove(&qp->link);
	if (hash_added(qp))
		HASH_DEL(qp->session_device->context->qps_by_number, qp);
	qp->pending = ending_begin(qp->session, qp->dev.id, pending);
	/* `pending` may be an administrator's, for which the owner's end does not wait. */
	counter_add(&qp->session->teardown);
	connection_cancel(qp->connection);
	counter_done(&qp->users);
}

void qp_take_away(struct qp *qp, const struct error *reason, struct completion_counter *pending)
{
	qp->dev.taken_away = qp->revoked = true;
	session_notify(qp->session, RBK__EVENT__KIND__QP_ERROR, qp->dev.id, reason);
	qp_destroy(qp, pending);
}

static int handle_destroy_qp(struct call *call)
{
	uint64_t id = call->request->destroy_qp->id;
	int result = ending_await(call, id);
	struct qp *qp;

	if (result)
		return result;
	if (qp_find(call, id, &qp) < 0)
		return error_result(&call->error);
	qp_destroy(qp, &call->pending);
	return 0;
}

const struct handler destroy_qp_handler = { .steps = { STEP(handle_destroy_qp) } };

static uint64_t memory_for(const struct ibv_qp_cap *cap)
{
	uint32_t sge_size = sizeof(struct ibv_sge);

	return QP_OVERHEAD +
	       queue_memory(cap->max_send_wr, SEND_ENTRY_HEADER + MAX(cap->max_send_sge * sge_size,
								      cap->max_inline_data)) +
	       queue_memory(cap->max_recv_wr, RECV_ENTRY_HEADER + cap->max_recv_sge * sge_size);
}

static int create_on_worker(struct call *call)
{
	struct qp *qp = call->object;
	struct device *device = qp_device(qp);
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = device->port,
		.qp_access_flags = qp->access,
	};
	int result = qp_backend(qp)->create_qp(&qp->session_device->dev, &qp->dev);

	if (result == 0) {
		result = qp_modify(qp, &init, IBV_QP_STATE | TO_INIT);
		if (result < 0)
			qp->result = qp_backend(qp)->destroy_qp(&qp->session_device->dev, &qp->dev);
	}
	return result < 0 ? queue_error(&call->error, memory_for(&qp->dev.cap), device, result,
					"create a QP")
			  : 0;
}

static void created(struct call *call)
{
	struct qp *qp = call->object;
	struct qp_message reply;

	if (call_failed(call)) {
		qp_free(qp);
	} else if (session_check_alive(call->session, &call->error) < 0) {
		qp_destroy(qp, &call->pending);
	} else {
		qp_enlist(qp);
		save_qp(qp);
		audit(call->session, call->session->domain, "qp-created", qp->dev.id, NULL);
		Rbk__Qp *wire = qp_to_wire(&qp->dev, &reply);

		wire->pd_handle = qp->dev.pd->handle;
		CALL_REPLY(call, qp->dev.ring_fd, QP, qp, wire);
		close_fd(&qp->dev.ring_fd);
		if (call_failed(call))
			qp_destroy(qp, &call->pending);
	}
}

static int check_caps(const struct context *context, const struct ibv_qp_cap *cap,
		      struct error *error)
{
	const struct device *device = context->dev.device;
	struct device_limits limits = context_limits(context);
	const struct {
		const char *field;
		uint32_t asked;
		uint32_t limit;
	} caps[] = {
		{ "send_depth", cap->max_send_wr, limits.max_queue_depth },
		{ "recv_depth", cap->max_recv_wr, limits.max_queue_depth },
		{ "send_sge", cap->max_send_sge, limits.max_sge },
		{ "recv_sge", cap->max_recv_sge, limits.max_sge },
		{ "max_inline", cap->max_inline_data, limits.max_inline },
	};

	for (size_t i = 0; i < ARRAY_SIZE(caps); i++)
		if (caps[i].asked > caps[i].limit)
			return error_limit(error, RBK_E_DEVICE_LIMIT, caps[i].field, caps[i].asked,
					   caps[i].limit, "%s is %u, and the limit on %s is %u",
					   caps[i].field, caps[i].asked, device->name,
					   caps[i].limit);

	uint32_t depth = context_max_send_depth(context, cap);
	if (cap->max_send_wr > depth)
		return error_limit(
			error, RBK_E_DEVICE_LIMIT, "send_depth", cap->max_send_wr, depth,
			"send_depth is %u, and with %u SGEs and %u bytes inline the limit "
			"on %s is %u",
			cap->max_send_wr, cap->max_send_sge, cap->max_inline_data, device->name,
			depth);
	return 0;
}

struct qp *qp_new(struct session_pd *pd, struct cq *send_cq, struct cq *recv_cq, uint64_t id,
		  const struct ibv_qp_cap *cap, struct error *error)
{
	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp || registry_add(&qps, qp, &id) < 0) {
		free(qp);
		error_no_memory(error);
		return NULL;
	}
	qp->dev.id = id;
	qp->dev.cap = *cap;
	qp->dev.ring_fd = -1;
	qp->session = send_cq->object.session;
	qp->session_device = send_cq->object.device;
	qp->pd = pd;
	qp->dev.pd = &pd->pd->dev;
	pd->users++;
	list_init(&qp->pd_peer.link);
	qp->pd_peer.qp_state = &qp->known_state;
	qp->send_cq = send_cq;
	qp->recv_cq = recv_cq;
	qp->dev.send_cq = &send_cq->dev;
	qp->dev.recv_cq = &recv_cq->dev;
	send_cq->users++;
	recv_cq->users++;
	qp->known_state = IBV_QPS_UNKNOWN;
	qp->psn = (uint32_t)random_number() & PSN_MASK;
	qp->users = counter_start(on_unused);
	list_init(&qp->link);
	list_init(&qp->query.askers);
	list_init(&qp->query.later_askers);
	serial_queue_init(&qp->serial_queue);
	tuning_from_wire(&qp->tuning, NULL, qp_device(qp), error);

	bool bounces = qp_device(qp)->transport == TRANSPORT_IWARP;
	if (charge_take(&qp->charge, qp->session->domain,
			COST([RESOURCE_QPS] = 1,
			     [RESOURCE_MAPPINGS] = qp_backend(qp)->mappings_per_qp + bounces,
			     [RESOURCE_QUEUE_MEMORY] =
				     memory_for(cap) + (bounces ? IWARP_BOUNCE_BYTES : 0)),
			error) == 0)
		return qp;
	qp_free(qp);
	return NULL;
}

static int handle_create_qp(struct call *call)
{
	const Rbk__CreateQp *request = call->request->create_qp;
	struct ibv_qp_cap cap = qp_caps_from_wire(request->caps);
	struct error *error = &call->error;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct session_pd *pd = NULL;

	if (!(send_cq = object_find(call, &cq_type, request->send_cq)) ||
	    !(recv_cq = object_find(call, &cq_type, request->recv_cq)))
		return error_result(error);
	if (send_cq->object.device != recv_cq->object.device)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "recv_cq",
			"the two CQs are on different devices; make both on the QP's device");

	const struct device *device = send_cq->object.device->context->dev.device;
	if (access_check_qp(request->access, error) < 0 ||
	    session_check_access(call->session, request->access & ACCESS_REMOTE, error) < 0 ||
	    device_check_access(device, request->access, error) < 0 ||
	    check_caps(send_cq->object.device->context, &cap, error) < 0 ||
	    session_pd_find(call, request->pd, send_cq->object.device, &pd) < 0)
		return error_result(error);

	int result = session_pd_prepare(call, pd, NULL);
	if (result)
		return result;

	struct qp *qp = qp_new(pd, send_cq, recv_cq, 0, &cap, error);
	if (!qp)
		return error_result(error);
	qp->origin = call->id;
	qp->dev.signal_all = request->signal_all;
	qp->access = request->access & ACCESS_REMOTE;
	call->object = qp;
	call_run(call, NULL, create_on_worker, created);
	return 0;
}

const struct handler create_qp_handler = { .steps = { STEP(handle_create_qp) } };

void qp_report_event(const struct context *context, const struct dev_event *event)
{
	static const char *const causes[] = {
		[IBV_EVENT_QP_FATAL] = "a fault in the device or in its queues",
		[IBV_EVENT_QP_REQ_ERR] = "an invalid request from its peer",
		[IBV_EVENT_QP_ACCESS_ERR] = "its peer using a wrong key, address or right",
	};
	struct qp *qp = registry_find(&qps, event->id);
	struct error error;

	if (event->type >= ARRAY_SIZE(causes) || !causes[event->type] || !qp ||
	    qp->session_device->context != context || !qp_is_live(qp) || qp->failure_reported)
		return;
	qp->failure_reported = true;
	error_set(&error, RBK_E_CONNECTION_LOST, NULL, "QP %u failed because of %s", qp->dev.qpn,
		  causes[event->type]);
	session_notify(qp->session, RBK__EVENT__KIND__QP_ERROR, event->id, &error);
}
