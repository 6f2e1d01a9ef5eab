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

int kernel_id_create(struct kernel_id *cm, struct rdma_cm_id **id)
{
	int yes = 1;

	if (rdma_create_id(cm->channel, id, NULL,
			   cm_is_datagram(&cm->base) ? RDMA_PS_UDP : RDMA_PS_TCP) < 0)
		return -1;
	if (!(cm->base.flags & RBK_CM_REUSE_ADDRESS))
		return 0;
	return rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &yes, sizeof(yes));
}

struct kernel_id *kernel_id_new(struct device *device, uint32_t flags, struct rdma_cm_id *id)
{
	struct kernel_id *cm = calloc(1, sizeof(*cm));

	if (!cm)
		return NULL;
	cm->base =
		(struct cm_id){ .ops = &rdma_cm_ops, .device = device, .fd = -1, .flags = flags };
	rdma_cm_in_use = true;
	cm->channel = rdma_create_event_channel();
	if (cm->channel && fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK) == 0 &&
	    (cm->watch = loop_watch(cm->channel->fd, on_readable, cm)) &&
	    (id ? rdma_migrate_id(id, cm->channel) : kernel_id_create(cm, &cm->id)) == 0) {
		cm->id = id ? id : cm->id;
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
		.flow_control = param->flow_control,
		.srq = param->srq,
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
	if (!kernel_id_of(base)->id)
		return -EINVAL;
	if (rdma_init_qp_attr(kernel_id_of(base)->id, attr, mask) < 0)
		return -errno;
	/* rdma_cm proposes every remote right. The QP keeps those that it was created with. */
	*mask &= ~IBV_QP_ACCESS_FLAGS;
	return 0;
}

static int join(struct cm_id *base, const union netaddr *group, bool send_only,
		struct cm_event *joined)
{
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
					: RDMA_MC_JOIN_FLAG_FULLMEMBER,
		.addr = (struct sockaddr *)&group->any,
	};

	return rdma_join_multicast_ex(kernel_id_of(base)->id, &attr, (void *)group) < 0
		       ? -errno
		       : -EINPROGRESS;
}

/* The kernel also drops the group's unread event. */
static void leave(struct cm_id *base, const union netaddr *group)
{
	rdma_leave_multicast(kernel_id_of(base)->id, (struct sockaddr *)&group->any);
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

static void read_data(struct rbk_private_data *data, const void *bytes, uint8_t length)
{
	data->length =
		(uint32_t)copy_bytes(data->bytes, sizeof(data->bytes), bytes, bytes ? length : 0);
}

static void read_param(const struct rdma_conn_param *theirs, struct cm_param *param)
{
	param->qpn = theirs->qp_num;
	param->initiator_depth = theirs->initiator_depth;
	param->responder_depth = theirs->responder_resources;
	param->retry_count = theirs->retry_count;
	param->rnr_retry = theirs->rnr_retry_count;
	param->flow_control = theirs->flow_control;
	param->srq = theirs->srq;
	read_data(&param->data, theirs->private_data, theirs->private_data_len);
}

/* An event about a group has the pointer of its join in place of private data. */
static void read_datagram_param(const struct rdma_cm_event *kernel, struct cm_event *event)
{
	const struct rdma_ud_param *theirs = &kernel->param.ud;

	event->param.qpn = theirs->qp_num;
	event->qkey = theirs->qkey;
	event->ah_attr = theirs->ah_attr;
	if (kernel->event == RDMA_CM_EVENT_MULTICAST_JOIN ||
	    kernel->event == RDMA_CM_EVENT_MULTICAST_ERROR)
		event->group = theirs->private_data;
	else
		read_data(&event->param.data, theirs->private_data, theirs->private_data_len);
}

void kernel_id_note_addresses(struct kernel_id *cm, bool connects)
{
	const struct ibv_sa_path_rec *path = cm->id->route.path_rec;
	const struct device *device = cm->base.device;

	netaddr_from_socket(&cm->base.local, rdma_get_local_addr(cm->id));
	netaddr_from_socket(&cm->base.peer, rdma_get_peer_addr(cm->id));
	cm->base.gid = cm->id->route.addr.addr.ibaddr.sgid;
	cm->base.peer_gid = cm->id->route.addr.addr.ibaddr.dgid;
	cm->base.pkey = ntohs(cm->id->route.addr.addr.ibaddr.pkey);
	if (!path || !device || device->transport == TRANSPORT_IWARP || cm_is_datagram(&cm->base))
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
		kernel_id_explain_unreachable(cm, kernel->status, &event->error);
		return true;
	case RDMA_CM_EVENT_MULTICAST_ERROR:
		device_error(&event->error, cm->base.device, -abs(kernel->status),
			     "join a multicast group");
		/* fall through */
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		event->type = CM_JOINED;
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
	if (cm_is_datagram(&cm->base))
		read_datagram_param(taken, &event);
	else
		read_param(&taken->param.conn, &event.param);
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
	.bind = kernel_id_bind,
	.resolve = kernel_id_resolve,
	.resolve_route = kernel_id_resolve_route,
	.connect = kernel_id_connect,
	.accept = send_accept,
	.establish = establish,
	.reject = reject,
	.qp_attr = qp_attr,
	.join = join,
	.leave = leave,
	.pause = kernel_id_pause,
	.stop = stop,
	.destroy = destroy,
};
