#include "daemon/tenant/session.h"

#include <string.h>

#include "daemon/queue/cq.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/qp.h"
#include "daemon/region/hold.h"
#include "daemon/region/mw.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/save.h"
#include "daemon/tenant/session-device.h"

#define FDS_PER_SESSION 2 /* its socket and a pidfd */

struct registry sessions;

static const struct wire_fds no_fds;

/* For the look-ups of sessions that have no domain yet. */
static struct work_queue newcomers = { .waiting = LIST_INIT_STATIC(newcomers.waiting) };

static void report_failure(struct session *session, int result)
{
	Rbk__Event event = RBK__EVENT__INIT;
	struct error error;
	Rbk__Error wire;

	list_for_each(struct call, call, &session->waiters, link)
		call->session_failure = result;
	error_not_destroyed(&error, result);
	error_to_wire(&error, "", &wire);
	event.kind = RBK__EVENT__KIND__CLOSING;
	event.error = &wire;
	if (session->goodbye_id)
		session_refuse(session, session->goodbye_id, &wire);
	else
		session->ops->send(session, &REPLY(EVENT, event, &event), &no_fds);
}

/* The end of the stream could also mean that the daemon was killed half-way. */
static void report_end(struct session *session)
{
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__ENDED;
	session->ops->send(session, &REPLY(EVENT, event, &event), &no_fds);
}

static void finish(struct completion_counter *pending)
{
	struct session *session = container_of(pending, struct session, teardown);
	Rbk__Reply reply = RBK__REPLY__INIT;
	Rbk__Empty done = RBK__EMPTY__INIT;
	int failure = session->refused.result;
	struct list waiters;

	if (failure)
		report_failure(session, failure);
	else if (session->was_dismissed && session->is_resumable)
		report_end(session);
	if (session->domain && !session->admin)
		audit(session, session->domain, "session-ended", session->id,
		      session->goodbye_id ? "goodbye" : "without goodbye");
	record_drop(&session->slot);
	list_take_all(&waiters, &session->waiters);
	charge_refund(&session->charge);
	registry_remove(&sessions, session->id);
	if (session->goodbye_id && !failure) {
		reply.id = session->goodbye_id;
		reply.body_case = RBK__REPLY__BODY_DONE;
		reply.done = &done;
		session->ops->send(session, &reply, &no_fds);
	}
	session->ops->free(session);
	calls_resume(&waiters, NULL);
}

static void release_devices(struct completion_counter *pending)
{
	struct session *session = container_of(pending, struct session, teardown);

	*pending = counter_start(finish);
	list_for_each(struct session_pd, own, &session->pds, session_link)
		session_pd_destroy(own, pending);
	list_for_each(struct session_device, session_device, &session->devices, link)
		session_device_destroy(session_device, pending);
	counter_done(pending);
}

/* By now its QPs are gone, and none of its calls is still running. */
static void release_memory(struct completion_counter *pending)
{
	struct session *session = container_of(pending, struct session, teardown);

	*pending = counter_start(release_devices);
	list_for_each(struct cq, cq, &session->cqs, link)
		cq_destroy(cq, pending);
	list_for_each(struct hold, hold, &session->holds, session_link)
		hold_let_go(hold, session->goodbye_id != 0, pending);
	counter_done(pending);
}

/* After its memory windows, which hold on to the QPs that bound them. */
static void release_qps(struct completion_counter *pending)
{
	struct session *session = container_of(pending, struct session, unbinding);

	list_for_each(struct qp, qp, &session->qps, link)
		qp_destroy(qp, &session->teardown);
	counter_done(&session->teardown);
}

int session_init(struct session *session, const struct session_ops *ops)
{
	session->ops = ops;
	session->started_ms = monotonic_ms();
	list_init(&session->waiters);
	list_init(&session->calls);
	list_init(&session->watch_link);
	session->teardown = counter_start(release_memory);
	list_init(&session->devices);
	list_init(&session->pds);
	list_init(&session->holds);
	list_init(&session->mws);
	list_init(&session->cqs);
	list_init(&session->qps);
	list_init(&session->listeners);
	return registry_add(&sessions, session, &session->id);
}

int session_charge(struct session *session, struct domain *domain, struct error *error)
{
	return charge_take(&session->charge, domain,
			   COST([RESOURCE_SESSIONS] = 1, [RESOURCE_FDS] = FDS_PER_SESSION), error);
}

void session_end(struct session *session, const struct error *reason)
{
	if (session->ending)
		return;
	if (reason && reason->code == RBK_E_BAD_MESSAGE) {
		Rbk__Error wire;

		error_to_wire(reason, "", &wire);
		audit_refusal(session, &wire);
	}
	if (reason)
		session_notify(session, RBK__EVENT__KIND__CLOSING, session->id, reason);
	session->was_dismissed = reason;
	session->ending = true;
	save_session(session);
	calls_cancel(session);
	list_remove(&session->watch_link);
	session->ops->load_changed(session);
	list_for_each(struct listener, listener, &session->listeners, link)
		listener_destroy(listener, &session->teardown);
	session->unbinding = counter_start(release_qps);
	list_for_each(struct mw, mw, &session->mws, link)
		mw_destroy(mw, &session->unbinding);
	counter_done(&session->unbinding);
}

int session_check_alive(const struct session *session, struct error *error)
{
	if (session->ending)
		return error_set(error, RBK_E_CANCELLED, NULL, "the session is ending");
	return 0;
}

struct work_queue *session_work_queue(struct session *session)
{
	return session->domain ? &session->domain->work_queue : &newcomers;
}

int session_check_access(const struct session *session, uint32_t access, struct error *error)
{
	return policy_check_access(&session->domain->policy, session->domain->name, access, error);
}

bool session_may_use(const struct session *session, const struct device *device)
{
	return !device->retired && policy_allows_device(&session->domain->policy, device->name);
}

int session_check_device(const struct session *session, const struct device *device,
			 struct error *error)
{
	const struct domain *domain = session->domain;

	if (device->retired)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "%s is no longer among the devices of the daemon's configuration; "
				 "use another",
				 device->name);
	return policy_check_device(&domain->policy, domain->name, device->name, error);
}

#define FITNESS_MAX 3

/* A link counts for most, and then an address that peers can reach. */
static int fitness(const struct device *device)
{
	union netaddr address;

	return 2 * device_is_active(device) +
	       (device->ops->query_address(device, AF_INET, &address) == 0 &&
		netaddr_is_routable(&address));
}

/* The first of the fittest. NULL if the session may use none. */
static struct device *choose_default(const struct session *session)
{
	struct device *best = NULL;
	int best_fitness = -1;

	list_for_each(struct device, device, &devices, link) {
		/* `local` is always fit, and would hide an adapter whose link is coming up. */
		if (best_fitness == FITNESS_MAX || !session_may_use(session, device) ||
		    (best && !device->verbs))
			continue;

		int candidate = devices.next == devices.prev ? FITNESS_MAX : fitness(device);
		if (candidate > best_fitness) {
			best = device;
			best_fitness = candidate;
		}
	}
	return best;
}

static struct device *find_opened(struct session *session, const char *name)
{
	list_for_each(struct session_device, session_device, &session->devices, link)
		if (strcmp(session_device->name, name) == 0)
			return session_device->context->dev.device;
	return NULL;
}

int session_peek_device(struct session *session, const char *name, struct device **device,
			struct error *error)
{
	name = *name ? name : session->device;
	*device = *name ? find_opened(session, name) : choose_default(session);
	if (!*device && device_find(name, device, error) < 0)
		return error_result(error);
	return session_check_device(session, *device, error);
}

int session_find_device(struct session *session, const char *name, struct device **device,
			struct error *error)
{
	if (session_peek_device(session, name, device, error) < 0)
		return error_result(error);
	if (!*name)
		session_propose_default(session, *device);
	return 0;
}

void session_propose_default(struct session *session, const struct device *device)
{
	if (*session->device)
		return;
	copy_string(session->device, sizeof(session->device), session_device_name(session, device));
	session->device_is_implied = true;
	save_session(session);
}

bool session_names_device(const struct session *session)
{
	return *session->device && !session->device_is_implied;
}

const char *session_device_name(struct session *session, const struct device *device)
{
	const struct session_device *session_device = session_device_find(session, device);

	return session_device ? session_device->name : device->name;
}

void session_refuse(struct session *session, uint64_t id, Rbk__Error *error)
{
	Rbk__Reply reply = RBK__REPLY__INIT;

	audit_refusal(session, error);
	reply.id = id;
	reply.body_case = RBK__REPLY__BODY_ERROR;
	reply.error = error;
	session->ops->send(session, &reply, &no_fds);
}

void session_refuse_with(struct session *session, uint64_t id, const char *operation,
			 const struct error *error)
{
	Rbk__Error wire;

	error_to_wire(error, operation, &wire);
	session_refuse(session, id, &wire);
}

void session_send_event(struct session *session, Rbk__Event *event)
{
	Rbk__Reply reply = RBK__REPLY__INIT;

	reply.body_case = RBK__REPLY__BODY_EVENT;
	reply.event = event;
	if (!session->ending)
		session->ops->send(session, &reply, &no_fds);
}

void session_notify(struct session *session, Rbk__Event__Kind kind, uint64_t object,
		    const struct error *error)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Error wire;

	event.kind = kind;
	event.object = object;
	if (error) {
		error_to_wire(error, "", &wire);
		event.error = &wire;
	}
	session_send_event(session, &event);
}

int handle_goodbye(struct call *call)
{
	call->session->goodbye_id = call->id;
	call->replied = true;
	session_end(call->session, NULL);
	return 0;
}

int handle_ping(struct call *call)
{
	return 0;
}
