/* Finding a peer by librdmacm, and asking it for a connection. */
#include <string.h>

#include "daemon/base/interrupt.h"
#include "daemon/base/shortage.h"
#include "daemon/device/cm/rdma-cm.h"
#include "daemon/device/route.h"

/* Reasons for a reject, from the InfiniBand specification. */
#define REJECT_TIMEOUT 4
#define REJECT_INVALID_SERVICE_ID 8
/* And for the refusal of a datagram id's request. */
#define SIDR_UNSUPPORTED 1
#define SIDR_REJECT 2

/*
 * If a neighbour answers very soon, the kernel misses it, and looks again only when the time is up.
 * So the waits are short, and repeated until the owner gives up.
 */
#define NEIGHBOUR_WAIT_FIRST_MS 50
#define NEIGHBOUR_WAIT_MAX_MS 1000

static bool is_siw(const struct kernel_id *cm)
{
	return strcmp(cm->base.device->driver, "siw") == 0;
}

static int send_request(struct kernel_id *cm)
{
	struct rdma_conn_param parameters = cm_param_to_kernel(&cm->param);

	return rdma_connect(cm->id, &parameters);
}

static void call_on_worker(struct job *job)
{
	struct kernel_id *cm = container_of(job, struct kernel_id, blocking.job);
	struct blocking_call *blocking = &cm->blocking;

	if (atomic_exchange(&blocking->claimed, true))
		return;
	if (!blocking->connects) {
		blocking->errnum = rdma_resolve_route(cm->id, (int)cm->timeout_ms) < 0 ? errno : 0;
		return;
	}
	interrupts_allow(true);
	blocking->thread = pthread_self();
	blocking->errnum = send_request(cm) < 0 ? errno : 0;
	blocking->thread = 0;
	interrupts_allow(false);
}

static void explain_blocking_call(const struct kernel_id *cm, int errnum, struct error *error)
{
	if (!cm->blocking.connects || errnum == EHOSTUNREACH || errnum == ENETUNREACH)
		kernel_id_explain_no_route(cm, errnum, error);
	else if (errnum == ECONNREFUSED || errnum == ETIMEDOUT)
		cm_explain(&cm->base, errnum == ETIMEDOUT ? RBK_E_NO_ANSWER : RBK_E_NO_LISTENER,
			   error);
	else
		device_error(error, cm->base.device, -errnum, "connect");
}

static void call_returned(struct job *job)
{
	struct kernel_id *cm = container_of(job, struct kernel_id, blocking.job);
	struct blocking_call *blocking = &cm->blocking;
	struct completion_counter *qp_work = blocking->qp_work;
	struct cm_event event = { .type = is_siw(cm) ? CM_SENT_WITH_QP : CM_SENT };

	loop_retry_cancel(&blocking->interrupting);
	blocking->qp_work = NULL;
	kernel_id_pause(&cm->base, false);
	if (cm->watch && blocking->errnum) {
		event.type = CM_FAILED;
		explain_blocking_call(cm, blocking->errnum, &event.error);
	}
	if (cm->watch && (blocking->errnum || blocking->connects))
		cm->base.handler(cm->base.owner, &event);
	counter_done(qp_work);
}

static void start_blocking_call(struct kernel_id *cm, bool connects,
				struct completion_counter *qp_work)
{
	kernel_id_pause(&cm->base, true);
	cm->blocking.connects = connects;
	cm->blocking.claimed = false;
	cm->blocking.qp_work = counter_add(qp_work);
	job_submit(&cm->blocking.job, connects ? cm->workers.tcp_queue : cm->workers.path_queue,
		   cm->workers.serial_queue, call_on_worker, call_returned);
}

/* Again and again, since a signal that comes just before the call does not end it. */
static void interrupt_call(struct retry *interrupting)
{
	pthread_t thread = container_of(interrupting, struct blocking_call, interrupting)->thread;

	if (thread)
		thread_interrupt(thread);
	loop_retry(interrupting, interrupt_call);
}

/* A query for a route is left to end: the process's next would take its answer from ibacm. */
void kernel_id_cancel_blocking_call(struct kernel_id *cm)
{
	struct blocking_call *blocking = &cm->blocking;

	if (!atomic_exchange(&blocking->claimed, true)) {
		/* It will never run, and its turn may be long in coming. */
		counter_done(blocking->qp_work);
		blocking->qp_work = NULL;
	} else if (blocking->qp_work) {
		interrupt_call(&blocking->interrupting);
	}
}

void kernel_id_explain_no_route(const struct kernel_id *cm, int errnum, struct error *error)
{
	if (is_shortage(errnum))
		device_error(error, cm->base.device, -errnum, "find a route");
	else
		error_set(error, RBK_E_NO_ROUTE, "address", "%s cannot be reached from %s: %s",
			  netaddr_format_host(&cm->base.peer).text, cm->base.device->name,
			  strerror(errnum));
}

static int resolve_address(struct kernel_id *cm, union netaddr *source, struct error *error)
{
	cm->neighbour_wait_ms = cm->neighbour_wait_ms
					? MIN(2 * cm->neighbour_wait_ms, NEIGHBOUR_WAIT_MAX_MS)
					: NEIGHBOUR_WAIT_FIRST_MS;
	if (rdma_resolve_addr(cm->id, source ? &source->any : NULL, &cm->base.peer.any,
			      (int)cm->neighbour_wait_ms) == 0)
		return 0;
	kernel_id_explain_no_route(cm, errno, error);
	return error_result(error);
}

/* Gives whether the kernel must be told the source. That ties the id to an interface. */
static int find_ends(struct route *route, struct device *device, const struct cm_target *target,
		     struct error *error)
{
	const union netaddr *source = &target->source;
	bool names_host = source->any.sa_family != AF_UNSPEC && !netaddr_means_this_host(source);

	*route = (struct route){ .peer = target->peer };
	if (cm_target_is_group(target) ? route_own_address(&route->source, device,
							   target->peer.any.sa_family, error) < 0
				       : route_find(route, device, &target->peer, error) < 0)
		return error_result(error);
	if (names_host)
		route->source = *source;
	netaddr_set_port(&route->source, netaddr_port(source));
	return names_host || netaddr_port(source) || !route->is_preferred || route->is_local ||
	       netaddr_is_link_local(&target->peer);
}

int kernel_id_resolve(struct device *device, const struct cm_target *target,
		      const struct cm_workers *workers, struct cm_id **result, struct error *error)
{
	struct route route;
	int needs_source = find_ends(&route, device, target, error);

	if (needs_source < 0)
		return needs_source;

	CLEANUP(kernel_id_discard)
	struct kernel_id *cm = kernel_id_new(device, target->flags, NULL);
	if (!cm)
		return kernel_id_error(error, device, errno, "connect");
	cm->workers = *workers;
	cm->timeout_ms = target->timeout_ms;
	cm->base.peer = route.peer;
	if (resolve_address(cm, needs_source ? &route.source : NULL, error) < 0)
		return error_result(error);
	*result = &cm->base;
	cm = NULL;
	return 0;
}

bool kernel_id_address_failed(struct kernel_id *cm, int errnum, struct cm_event *event)
{
	/* The id is still bound, to the source that it was given. */
	if (errnum == ETIMEDOUT)
		return resolve_address(cm, NULL, &event->error) < 0;
	kernel_id_explain_no_route(cm, errnum, &event->error);
	return true;
}

bool kernel_id_address_resolved(struct kernel_id *cm, struct cm_event *event)
{
	/* The routes have changed meanwhile, or two devices have the source address. */
	if (kernel_id_device(cm->id) != cm->base.device) {
		error_set(&event->error, RBK_E_NO_ROUTE, "device",
			  "the route to %s leaves by %s, and the QP is on %s; "
			  "create the QP on that device",
			  netaddr_format_host(&cm->base.peer).text,
			  cm->id->verbs ? cm->id->verbs->device->name : "no device",
			  cm->base.device->name);
		return true;
	}
	kernel_id_note_addresses(cm, true);
	event->type = CM_ADDRESS_RESOLVED;
	return true;
}

static int set_option(struct kernel_id *cm, int name, int value)
{
	uint8_t byte = (uint8_t)value;

	return value < 0 ? 0 : rdma_set_option(cm->id, RDMA_OPTION_ID, name, &byte, sizeof(byte));
}

int kernel_id_resolve_route(struct cm_id *base, const struct cm_route_options *options)
{
	struct kernel_id *cm = kernel_id_of(base);

	if (options) {
		cm->timeout_ms = options->timeout_ms;
		if (set_option(cm, RDMA_OPTION_ID_TOS, options->traffic_class) < 0 ||
		    (!cm_is_datagram(base) &&
		     set_option(cm, RDMA_OPTION_ID_ACK_TIMEOUT, options->ack_timeout) < 0))
			return -errno;
	}
	/* librdmacm asks ibacm for the path, if that is running, and waits for its answer. */
	start_blocking_call(cm, false, NULL);
	return 0;
}

int kernel_id_connect(struct cm_id *base, const struct cm_param *param,
		      struct completion_counter *qp_work)
{
	struct kernel_id *cm = kernel_id_of(base);

	cm->param = *param;
	if (base->device->transport != TRANSPORT_IWARP)
		return send_request(cm) < 0 ? -errno : 0;
	/* siw makes the TCP connection inside the call. With a silent peer that takes minutes. */
	start_blocking_call(cm, true, qp_work);
	return 0;
}

void kernel_id_explain_reject(const struct kernel_id *cm, int status, struct cm_event *event)
{
	/* An iWARP adapter reports a refused TCP connection as a reject that has no data. */
	bool tcp_refused = status == -ECONNREFUSED && !event->param.data.length && !is_siw(cm);

	if (status == REJECT_INVALID_SERVICE_ID || tcp_refused)
		cm_explain(&cm->base, RBK_E_NO_LISTENER, &event->error);
	else if (status == REJECT_TIMEOUT)
		cm_explain(&cm->base, RBK_E_CONNECTION_LOST, &event->error);
	else
		error_limit(&event->error, RBK_E_REJECTED, NULL, (uint64_t)abs(status), 0,
			    "%s rejected the connection", netaddr_format(&cm->base.peer).text);
}

void kernel_id_explain_unreachable(const struct kernel_id *cm, int status, struct error *error)
{
	bool answered = cm_is_datagram(&cm->base) && status > 0;

	cm_explain(&cm->base,
		   answered && status == SIDR_UNSUPPORTED ? RBK_E_NO_LISTENER
		   : answered && status == SIDR_REJECT	  ? RBK_E_REJECTED
							  : RBK_E_NO_ANSWER,
		   error);
}
