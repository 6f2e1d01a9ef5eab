/*
 * Connection management by librdmacm. The QPs are not its own, so it only carries their numbers.
 * Each link has a channel to itself, so that closing one fd ends exactly one connection.
 */
#include "daemon/device/rdma-cm.h"

#include <fcntl.h>
#include <string.h>

bool rdma_cm_in_use;

static void on_readable(int fd, short what, void *argument);

static void stop(struct cm_link *base)
{
	loop_cancel(&link_of(base)->watch);
	loop_retry_cancel(&link_of(base)->resuming);
	link_cancel_step(link_of(base));
}

static void destroy(struct cm_link *base)
{
	struct link *link = link_of(base);

	if (link->connected)
		rdma_disconnect(link->id);
	if (link->id)
		rdma_destroy_id(link->id);
	if (link->ipv6_id)
		rdma_destroy_id(link->ipv6_id);
	if (link->channel)
		rdma_destroy_event_channel(link->channel);
	free(link);
}

void link_discard(struct link **link)
{
	if (!*link)
		return;
	stop(&(*link)->base);
	destroy(&(*link)->base);
}

int link_error(struct error *error, const struct device *device, int errnum, const char *action)
{
	if (errnum == ENODEV || errnum == ENOENT || errnum == EACCES)
		return error_set(error, RBK_E_UNSUPPORTED, NULL,
				 "the daemon cannot open /dev/infiniband/rdma_cm: %s; "
				 "run `modprobe rdma_ucm`, and give it access",
				 strerror(errnum));
	return device_error(error, device, -errnum, action);
}

struct link *link_new(struct device *device, struct rdma_cm_id *id)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->base = (struct cm_link){ .ops = &rdma_cm_ops, .device = device };
	rdma_cm_in_use = true;
	link->channel = rdma_create_event_channel();
	if (link->channel && fcntl(link->channel->fd, F_SETFL, O_NONBLOCK) == 0 &&
	    (link->watch = loop_watch(link->channel->fd, on_readable, link)) &&
	    (id ? rdma_migrate_id(id, link->channel)
		: rdma_create_id(link->channel, &id, NULL, RDMA_PS_TCP)) == 0) {
		link->id = id;
		link->base.fd = link->channel->fd;
		return link;
	}

	int saved = errno;
	link_discard(&link);
	errno = saved;
	return NULL;
}

/* libibverbs has one ibv_device for each device, whatever it is called by now. */
struct device *link_device(const struct rdma_cm_id *id)
{
	list_for_each(struct device, device, &devices, link)
		if (id->verbs && device->verbs && id->verbs->device == device->verbs->device &&
		    id->port_num == device->port)
			return device;
	return NULL;
}

struct rdma_conn_param link_parameters(const struct cm_offer *offer)
{
	return (struct rdma_conn_param){
		.private_data = offer->data.bytes,
		.private_data_len = (uint8_t)offer->data.length,
		.responder_resources = offer->responder_depth,
		.initiator_depth = offer->initiator_depth,
		.retry_count = offer->retry_count,
		.rnr_retry_count = offer->rnr_retry,
		.qp_num = offer->qpn,
	};
}

static int send_accept(struct cm_link *base, const struct cm_offer *offer)
{
	struct rdma_conn_param param = link_parameters(offer);

	link_of(base)->offer = *offer;
	link_of(base)->accepted = rdma_accept(link_of(base)->id, &param) == 0;
	return link_of(base)->accepted ? 0 : -errno;
}

static int establish(struct cm_link *base)
{
	struct link *link = link_of(base);

	link->connected = rdma_establish(link->id) == 0;
	return link->connected ? 0 : -errno;
}

static void reject(struct cm_link *base, const void *data, size_t length)
{
	/* After an accept, only destroying the id rejects and also stops the reply's retries. */
	if (!link_of(base)->accepted)
		rdma_reject(link_of(base)->id, data, (uint8_t)length);
}

static int qp_attr(struct cm_link *base, struct ibv_qp_attr *attr, int *mask)
{
	*mask = 0;
	/* On iWARP the kernel moves the QP itself, as the TCP connection comes up. */
	if (base->device->transport == TRANSPORT_IWARP)
		return 0;
	return rdma_init_qp_attr(link_of(base)->id, attr, mask) < 0 ? -errno : 0;
}

static void resume_events(struct retry *resuming)
{
	if (event_add(container_of(resuming, struct link, resuming)->watch, NULL) < 0)
		loop_retry(resuming, resume_events);
}

void link_pause(struct cm_link *base, bool paused)
{
	struct link *link = link_of(base);

	loop_retry_cancel(&link->resuming);
	if (link->watch && paused)
		event_del(link->watch);
	else if (link->watch)
		resume_events(&link->resuming);
}

static void copy_offer(const struct rdma_cm_event *kernel, struct cm_offer *offer)
{
	const struct rdma_conn_param *param = &kernel->param.conn;

	offer->qpn = param->qp_num;
	offer->initiator_depth = param->initiator_depth;
	offer->responder_depth = param->responder_resources;
	offer->data.length = param->private_data ? param->private_data_len : 0;
	if (offer->data.length)
		memcpy(offer->data.bytes, param->private_data, offer->data.length);
}

void link_note_addresses(struct link *link, bool connects)
{
	const struct ibv_sa_path_rec *path = link->id->route.path_rec;
	const struct device *device = link->base.device;

	netaddr_from_socket(&link->base.local, rdma_get_local_addr(link->id));
	netaddr_from_socket(&link->base.peer, rdma_get_peer_addr(link->id));
	if (!path || !device || device->transport == TRANSPORT_IWARP)
		return;
	link->base.source_gid = connects ? path->sgid : path->dgid;
	if (device->transport == TRANSPORT_INFINIBAND)
		link->base.source_lid = connects ? path->slid : path->dlid;
}

/*
 * siw gives the depths that this end has agreed on, each in the other's place. Other iWARP drivers
 * differ in what they give, so there the depths are those that this end offered.
 */
static void settle_iwarp_depths(const struct link *link, struct cm_offer *event)
{
	bool is_siw = strcmp(link->base.device->driver, "siw") == 0;
	uint8_t initiator_depth = is_siw ? event->responder_depth : link->offer.initiator_depth;

	event->responder_depth = is_siw ? event->initiator_depth : link->offer.responder_depth;
	event->initiator_depth = initiator_depth;
}

/* Returns whether there is an event for the owner. It starts as CM_FAILED. */
static bool translate(struct link *link, const struct rdma_cm_event *kernel, struct cm_event *event)
{
	switch (kernel->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return link_take_request(link, kernel->id, event);
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return link_address_resolved(link, event);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		link_note_addresses(link, true);
		event->type = CM_RESOLVED;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		event->type = CM_RESPONSE;
		return true;
	case RDMA_CM_EVENT_ESTABLISHED:
		link->connected = true;
		if (link->base.device->transport == TRANSPORT_IWARP)
			settle_iwarp_depths(link, &event->offer);
		event->type = CM_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_DISCONNECTED:
		event->type = CM_DISCONNECTED;
		return true;
	case RDMA_CM_EVENT_ADDR_ERROR:
		return link_address_failed(link, abs(kernel->status), event);
	case RDMA_CM_EVENT_ROUTE_ERROR:
		link_explain_no_route(link, abs(kernel->status), &event->error);
		return true;
	case RDMA_CM_EVENT_REJECTED:
		link_explain_reject(link, kernel->status, event);
		return true;
	case RDMA_CM_EVENT_UNREACHABLE:
		error_set(&event->error, RBK_E_NO_ANSWER, NULL, "%s did not answer",
			  netaddr_format(&link->base.peer).text);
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
	struct link *link = argument;
	struct cm_event event = { .type = CM_FAILED };
	struct rdma_cm_event *taken;

	if (rdma_get_cm_event(link->channel, &taken) < 0)
		return;

	/* Acknowledge first: moving or destroying an id waits for that. */
	struct rdma_cm_event kernel = *taken;
	copy_offer(taken, &event.offer);
	rdma_ack_cm_event(taken);
	if (translate(link, &kernel, &event))
		link->base.handler(link->base.owner, &event);
}

const struct cm_ops rdma_cm_ops = {
	.listen = link_listen,
	.resolve = link_resolve,
	.connect = link_connect,
	.accept = send_accept,
	.establish = establish,
	.reject = reject,
	.qp_attr = qp_attr,
	.pause = link_pause,
	.stop = stop,
	.destroy = destroy,
};
