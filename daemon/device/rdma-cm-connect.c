/* Finding a peer by librdmacm, and asking it for a connection. */
#include <signal.h>
#include <string.h>

#include "daemon/base/shortage.h"
#include "daemon/device/rdma-cm.h"
#include "daemon/device/route.h"

/* Reasons for a reject, from the InfiniBand specification. */
#define REJECT_TIMEOUT 4
#define REJECT_INVALID_SERVICE_ID 8

/*
 * If a neighbour answers very soon, the kernel misses it, and looks again only when the time is up.
 * So the waits are short, and repeated until the owner gives up.
 */
#define NEIGHBOUR_WAIT_FIRST_MS 50
#define NEIGHBOUR_WAIT_MAX_MS 1000

#define INTERRUPT_SIGNAL SIGURG

static bool is_siw(const struct link *link)
{
	return strcmp(link->base.device->driver, "siw") == 0;
}

static void on_interrupt(int number)
{
}

static void run_step(struct job *job)
{
	struct link *link = container_of(job, struct link, step.job);
	struct step *step = &link->step;
	sigset_t interrupt;

	if (atomic_exchange(&step->claimed, true))
		return;
	sigemptyset(&interrupt);
	sigaddset(&interrupt, INTERRUPT_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
	step->thread = pthread_self();
	step->errnum = step->call(link) < 0 ? errno : 0;
	step->thread = 0;
	pthread_sigmask(SIG_BLOCK, &interrupt, NULL);
}

static void step_done(struct job *job)
{
	struct link *link = container_of(job, struct link, step.job);
	struct completion_counter *pending = link->step.pending;
	struct cm_event event = { .type = CM_FAILED };
	struct step *step = &link->step;

	loop_retry_cancel(&step->interrupting);
	step->call = NULL;
	link->base.has_used_qp = !step->cancelled && step->uses_qp && !step->errnum && is_siw(link);
	if (!step->cancelled && step->errnum)
		step->explain(link, step->errnum, &event.error);
	else if (!step->cancelled && event_add(link->watch, NULL) < 0)
		error_no_memory(&event.error);
	if (event.error.code == RBK_OK && !step->cancelled && step->uses_qp)
		event.type = CM_SENT;
	if (event.error.code != RBK_OK || event.type == CM_SENT)
		link->base.handler(link->base.owner, &event);
	counter_done(pending);
}

static void start_step(struct link *link, bool uses_qp, int (*call)(struct link *link),
		       void (*explain)(const struct link *link, int errnum, struct error *error))
{
	link_pause(&link->base, true);
	link->step.call = call;
	link->step.explain = explain;
	link->step.claimed = false;
	link->step.uses_qp = uses_qp;
	link->step.pending = uses_qp ? counter_add(link->workers.pending) : NULL;
	job_submit(&link->step.job, uses_qp ? link->workers.tcp_queue : link->workers.path_queue,
		   link->workers.serial_queue, run_step, step_done);
}

/* Again and again, since a signal that comes just before the call does not end it. */
static void interrupt_step(struct retry *interrupting)
{
	pthread_t thread = container_of(interrupting, struct step, interrupting)->thread;

	if (thread) {
		sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt },
			  NULL);
		pthread_kill(thread, INTERRUPT_SIGNAL);
	}
	loop_retry(interrupting, interrupt_step);
}

void link_cancel_step(struct link *link)
{
	struct step *step = &link->step;
	bool is_pending = step->call && !step->cancelled;

	step->cancelled = true;
	if (!is_pending)
		return;
	if (atomic_exchange(&step->claimed, true)) {
		if (step->uses_qp)
			interrupt_step(&step->interrupting);
		return;
	}
	/* It will never run, and its turn may be long in coming. */
	counter_done(step->pending);
	step->pending = NULL;
}

void link_explain_no_route(const struct link *link, int errnum, struct error *error)
{
	if (is_shortage(errnum))
		device_error(error, link->base.device, -errnum, "find a route");
	else
		error_set(error, RBK_E_NO_ROUTE, "address", "%s cannot be reached from %s: %s",
			  netaddr_format_host(&link->base.peer).text, link->base.device->name,
			  strerror(errnum));
}

static int resolve_address(struct link *link, union netaddr *source, struct error *error)
{
	link->neighbour_wait_ms = link->neighbour_wait_ms
					  ? MIN(2 * link->neighbour_wait_ms, NEIGHBOUR_WAIT_MAX_MS)
					  : NEIGHBOUR_WAIT_FIRST_MS;
	if (rdma_resolve_addr(link->id, source ? &source->any : NULL, &link->base.peer.any,
			      (int)link->neighbour_wait_ms) == 0)
		return 0;
	link_explain_no_route(link, errno, error);
	return error_result(error);
}

int link_resolve(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		 const struct cm_workers *workers, struct cm_link **result, struct error *error)
{
	struct route route;

	if (route_find(&route, device, peer, error) < 0)
		return error_result(error);

	CLEANUP(link_discard) struct link *link = link_new(device, NULL);
	if (!link)
		return link_error(error, device, errno, "connect");
	link->workers = *workers;
	link->timeout_ms = timeout_ms;
	link->base.peer = route.peer;

	/* A source ties the id to the first interface that has it, so give one only if need be. */
	bool needs_source = !route.is_preferred || route.is_local || netaddr_is_link_local(peer);
	if (resolve_address(link, needs_source ? &route.source : NULL, error) < 0)
		return error_result(error);
	*result = &link->base;
	link = NULL;
	return 0;
}

bool link_address_failed(struct link *link, int errnum, struct cm_event *event)
{
	/* The id is still bound, to the source that it was given. */
	if (errnum == ETIMEDOUT)
		return resolve_address(link, NULL, &event->error) < 0;
	link_explain_no_route(link, errnum, &event->error);
	return true;
}

/*
 * librdmacm asks ibacm for the path, if that is running, and waits for its answer. Were it
 * interrupted, the process's next query would take that answer for its own.
 */
static int resolve_route(struct link *link)
{
	return rdma_resolve_route(link->id, (int)link->timeout_ms);
}

bool link_address_resolved(struct link *link, struct cm_event *event)
{
	/* The routes have changed meanwhile, or two devices have the source address. */
	if (link_device(link->id) != link->base.device) {
		error_set(&event->error, RBK_E_NO_ROUTE, "device",
			  "the route to %s leaves by %s, and the QP is on %s; "
			  "create the QP on that device",
			  netaddr_format_host(&link->base.peer).text,
			  link->id->verbs ? link->id->verbs->device->name : "no device",
			  link->base.device->name);
		return true;
	}
	start_step(link, false, resolve_route, link_explain_no_route);
	return false;
}

static void explain_no_listener(const struct link *link, struct error *error)
{
	error_set(error, RBK_E_NO_LISTENER, "address", "nothing listens on %s",
		  netaddr_format(&link->base.peer).text);
}

static void explain_tcp_failure(const struct link *link, int errnum, struct error *error)
{
	if (errnum == ECONNREFUSED)
		explain_no_listener(link, error);
	else if (errnum == ETIMEDOUT)
		error_set(error, RBK_E_NO_ANSWER, NULL, "%s did not answer",
			  netaddr_format(&link->base.peer).text);
	else if (errnum == EHOSTUNREACH || errnum == ENETUNREACH)
		link_explain_no_route(link, errnum, error);
	else
		device_error(error, link->base.device, -errnum, "connect");
}

static int send_request(struct link *link)
{
	struct rdma_conn_param parameters = link_parameters(&link->offer);

	return rdma_connect(link->id, &parameters);
}

int link_connect(struct cm_link *base, const struct cm_offer *offer)
{
	struct link *link = link_of(base);

	link->offer = *offer;
	if (base->device->transport != TRANSPORT_IWARP)
		return send_request(link) < 0 ? -errno : 0;
	/* siw makes the TCP connection inside the call, which takes minutes if the peer is silent.
	 */
	start_step(link, true, send_request, explain_tcp_failure);
	return 0;
}

void link_explain_reject(const struct link *link, int status, struct cm_event *event)
{
	struct netaddr_text peer = netaddr_format(&link->base.peer);
	/* An iWARP adapter reports a refused TCP connection as a reject that has no data. */
	bool tcp_refused = status == -ECONNREFUSED && !event->offer.data.length && !is_siw(link);

	if (status == REJECT_INVALID_SERVICE_ID || tcp_refused)
		explain_no_listener(link, &event->error);
	else if (status == REJECT_TIMEOUT)
		error_set(&event->error, RBK_E_CONNECTION_LOST, NULL, "%s gave up connecting",
			  peer.text);
	else
		error_limit(&event->error, RBK_E_REJECTED, NULL, (uint64_t)abs(status), 0,
			    "%s rejected the connection", peer.text);
}
