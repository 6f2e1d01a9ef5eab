/*
 * Connection management by librdmacm. The QPs are not its own, so it only carries their numbers.
 * Each CM id has a channel to itself, so that closing one fd ends exactly one connection.
 */
#include "daemon/device/cm/rdma-cm.h"

#include <fcntl.h>
#include <string.h>

bool rdma_cm_in_use;

static void on_readable(int fd, short what, void *argument);

static void stop(struct cm_id *base)
{
	loop_cancel(&kernel_id_of(base)->watch);
	loop_retry_cancel(&kernel_id_of(base)->resuming);
	kernel_id_cancel_blocking_call(kernel_id_of(base));
}

/* Destroying an id disconnects it. */
static void destroy(struct cm_id *base)
{
	struct kernel_id *cm = kernel_id_of(base);

	if (cm->id)
		rdma_destroy_id(cm->id);
	if (cm->ipv6_id)
		rdma_destroy_id(cm->ipv6_id);
	if (cm->channel)
		rdma_destroy_event_channel(cm->channel);
	else
		close_fd(&base->fd);
	free(cm);
}

void kernel_id_discard(struct kernel_id **cm)
{
	if (!*cm)
		return;
	stop(&(*cm)->base);
	destroy(&(*cm)->base);
}

int kernel_id_error(struct error *error, const struct device *device, int errnum,
		    const char *action)
{
	if (errnum == ENODEV || errnum == ENOENT || errnum == EACCES)
		return error_set(error, RBK_E_UNSUPPORTED, NULL,
				 "the daemon cannot open /dev/infiniband/rdma_cm: %s; "
				 "run `modprobe rdma_ucm`, and give it access",
				 strerror(errnum));
	return device_error(error, device, -errnum, action);
}

struct kernel_id *kernel_id_new(struct device *device, struct rdma_cm_id *id)
{
	struct kernel_id *cm = calloc(1, sizeof(*cm));

	if (!cm)
		return NULL;
	cm->base = (struct cm_id){ .ops = &rdma_cm_ops, .device = device, .fd = -1 };
	rdma_cm_in_use = true;
	cm->channel = rdma_create_event_channel();
	if (cm->channel && fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK) == 0 &&
	    (cm->watch = loop_watch(cm->channel->fd, on_readable, cm)) &&
	    (id ? rdma_migrate_id(id, cm->channel)
		: rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP)) == 0) {
		cm->id = id;
		cm->base.fd = cm->channel->fd;
		return cm;
	}

	int saved = errno;
	kernel_id_discard(&cm);
	errno = saved;
	return NULL;
}

/* libibverbs has one ibv_device for each device, whatever it is called by now. */
struct device *kernel_id_device(const struct rdma_cm_id *id)
{
	list_for_each(struct device, device, &devices, link)
		if (id->verbs && device->verbs && id->verbs->device == device->verbs->device &&
		    id->port_num == device->port)
			return device;
	return NULL;
}

struct rdma_conn_param cm_param_to_kernel(const struct cm_param *param)
{
	return (struct rdma_conn_param){
		.private_data = param->data.bytes,
		.private_data_len = (uint8_t)param->data.length,
		.responder_resources = param->responder_depth,
		.initiator_depth = param->initiator_depth,
		.retry_count = param->retry_count,
		.rnr_retry_count = param->rnr_retry,
		.qp_num = param->qpn,
	};
}

static int send_accept(struct cm_id *base, const struct cm_param *param)
{
	struct rdma_conn_param parameters = cm_param_to_kernel(param);

	kernel_id_of(base)->param = *param;
	return rdma_accept(kernel_id_of(base)->id, &parameters) < 0 ? -errno : 0;
}

static int establish(struct cm_id *base)
{
	return rdma_establish(kernel_id_of(base)->id) < 0 ? -errno : 0;
}

static void reject(struct cm_id *base, const void *data, size_t length)
{
	rdma_reject(kernel_id_of(base)->id, data, (uint8_t)length);
}

static int qp_attr(struct cm_id *base, enum ibv_qp_state state, struct ibv_qp_attr *attr, int *mask)
{
	*mask = 0;
	attr->qp_state = state;
	/* On iWARP the kernel moves the QP itself, as the TCP connection comes up. */
	if (base->device->transport == TRANSPORT_IWARP)
		return 0;
	if (rdma_init_qp_attr(kernel_id_of(base)->id, attr, mask) < 0)
		return -errno;
	/* rdma_cm proposes every remote right. The QP keeps those that it was created with. */
	*mask &= ~IBV_QP_ACCESS_FLAGS;
	return 0;
}

static void resume_events(struct retry *resuming)
{
	if (event_add(container_of(resuming, struct kernel_id, resuming)->watch, NULL) < 0)
		loop_retry(resuming, resume_events);
}

void kernel_id_pause(struct cm_id *base, bool paused)
{
	struct kernel_id *cm = kernel_id_of(base);

	loop_retry_cancel(&cm->resuming);
	if (cm->watch && paused)
		event_del(cm->watch);
	else if (cm->watch)
		resume_events(&cm->resuming);
}

static void read_param(const struct rdma_cm_event *kernel, struct cm_param *param)
{
	const struct rdma_conn_param *theirs = &kernel->param.conn;

	param->qpn = theirs->qp_num;
	param->initiator_depth = theirs->initiator_depth;
	param->responder_depth = theirs->responder_resources;
	param->data.length = theirs->private_data ? theirs->private_data_len : 0;
	if (param->data.length)
		memcpy(param->data.bytes, theirs->private_data, param->data.length);
}

void kernel_id_note_addresses(struct kernel_id *cm, bool connects)
{
	const struct ibv_sa_path_rec *path = cm->id->route.path_rec;
	const struct device *device = cm->base.device;

	netaddr_from_socket(&cm->base.local, rdma_get_local_addr(cm->id));
	netaddr_from_socket(&cm->base.peer, rdma_get_peer_addr(cm->id));
	if (!path || !device || device->transport == TRANSPORT_IWARP)
		return;
	cm->base.source_gid = connects ? path->sgid : path->dgid;
	if (device->transport == TRANSPORT_INFINIBAND)
		cm->base.source_lid = connects ? path->slid : path->dlid;
}

/*
 * siw gives the depths that this end has agreed on, each in the other's place. Other iWARP drivers
 * differ in what they give, so there the depths are those that this end offered.
 */
static void settle_iwarp_depths(const struct kernel_id *cm, struct cm_param *event)
{
	bool is_siw = strcmp(cm->base.device->driver, "siw") == 0;
	uint8_t initiator_depth = is_siw ? event->responder_depth : cm->param.initiator_depth;

	event->responder_depth = is_siw ? event->initiator_depth : cm->param.responder_depth;
	event->initiator_depth = initiator_depth;
}

/* Returns whether there is an event for the owner. It starts as CM_FAILED. */
static bool translate(struct kernel_id *cm, const struct rdma_cm_event *kernel,
		      struct cm_event *event)
{
	switch (kernel->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return kernel_id_take_request(cm, kernel->id, event);
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return kernel_id_address_resolved(cm, event);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		kernel_id_note_addresses(cm, true);
		event->type = CM_RESOLVED;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		event->type = CM_RESPONSE;
		return true;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (cm->base.device->transport == TRANSPORT_IWARP)
			settle_iwarp_depths(cm, &event->param);
		event->type = CM_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_DISCONNECTED:
		event->type = CM_DISCONNECTED;
		return true;
	case RDMA_CM_EVENT_ADDR_ERROR:
		return kernel_id_address_failed(cm, abs(kernel->status), event);
	case RDMA_CM_EVENT_ROUTE_ERROR:
		kernel_id_explain_no_route(cm, abs(kernel->status), &event->error);
		return true;
	case RDMA_CM_EVENT_REJECTED:
		kernel_id_explain_reject(cm, kernel->status, event);
		return true;
	case RDMA_CM_EVENT_UNREACHABLE:
		cm_explain(&cm->base, RBK_E_NO_ANSWER, &event->error);
		return true;
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		error_set(&event->error, RBK_E_CONNECTION_LOST, NULL, "the device reported %s",
			  rdma_event_str(kernel->event));
		return true;
	default:
		return false;
	}
}

static void on_readable(int fd, short what, void *argument)
{
	struct kernel_id *cm = argument;
	struct cm_event event = { .type = CM_FAILED };
	struct rdma_cm_event *taken;

	if (rdma_get_cm_event(cm->channel, &taken) < 0)
		return;

	/* Acknowledge first: moving or destroying an id waits for that. */
	struct rdma_cm_event kernel = *taken;
	read_param(taken, &event.param);
	rdma_ack_cm_event(taken);
	if (translate(cm, &kernel, &event))
		cm->base.handler(cm->base.owner, &event);
}

/* Any event on an established connection is the end of it. */
static void on_inherited_readable(int fd, short what, void *argument)
{
	struct cm_id *id = argument;

	id->handler(id->owner, &(struct cm_event){ .type = CM_DISCONNECTED });
}

/* The kernel takes commands on a channel only from the process that opened it. */
struct cm_id *cm_id_inherit(struct device *device, int fd)
{
	struct kernel_id *cm = calloc(1, sizeof(*cm));

	if (cm)
		cm->watch = loop_watch(fd, on_inherited_readable, &cm->base);
	if (!cm || !cm->watch) {
		free(cm);
		return NULL;
	}
	cm->base = (struct cm_id){ .ops = &rdma_cm_ops, .device = device, .fd = fd };
	return &cm->base;
}

const struct cm_ops rdma_cm_ops = {
	.listen = kernel_id_listen,
	.resolve = kernel_id_resolve,
	.connect = kernel_id_connect,
	.accept = send_accept,
	.establish = establish,
	.reject = reject,
	.qp_attr = qp_attr,
	.pause = kernel_id_pause,
	.stop = stop,
	.destroy = destroy,
};
