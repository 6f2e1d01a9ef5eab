/*
 * Connection management by librdmacm. The QPs are not its own, so it only carries their numbers.
 * Each link has a channel to itself, so that closing one fd ends exactly one connection.
 */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/base/shortage.h"
#include "daemon/device/cm.h"

/* Reasons for a reject, from the InfiniBand specification. */
#define REJECT_TIMEOUT 4
#define REJECT_INVALID_SERVICE_ID 8

struct link {
	struct cm_link base;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct event *watch;
	struct retry resuming;
	uint32_t timeout_ms;
	bool accepted;
	bool connected;
	bool this_host_only;
};

bool rdma_cm_in_use;

static void on_readable(int fd, short what, void *argument);

static struct link *link_of(struct cm_link *base)
{
	return container_of(base, struct link, base);
}

static void stop(struct cm_link *base)
{
	loop_cancel(&link_of(base)->watch);
	loop_retry_cancel(&link_of(base)->resuming);
}

static void destroy(struct cm_link *base)
{
	struct link *link = link_of(base);

	if (link->connected)
		rdma_disconnect(link->id);
	if (link->id)
		rdma_destroy_id(link->id);
	if (link->channel)
		rdma_destroy_event_channel(link->channel);
	free(link);
}

static void discard(struct link **link)
{
	if (!*link)
		return;
	stop(&(*link)->base);
	destroy(&(*link)->base);
}

static int cm_error(struct error *error, const struct device *device, int errnum,
		    const char *action)
{
	if (errnum == ENODEV || errnum == ENOENT || errnum == EACCES)
		return error_set(error, RBK_E_UNSUPPORTED, NULL,
				 "the daemon cannot open /dev/infiniband/rdma_cm: %s; "
				 "run `modprobe rdma_ucm`, and give it access",
				 strerror(errnum));
	return device_error(error, device, -errnum, action);
}

/* Moves `id`, or a new one if it is NULL, to a channel of its own. NULL with errno on failure. */
static struct link *link_new(struct device *device, struct rdma_cm_id *id)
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
	discard(&link);
	errno = saved;
	return NULL;
}

static bool is_on_device(const struct rdma_cm_id *id, const struct device *device)
{
	return id->verbs && id->port_num == device->port &&
	       strcmp(id->verbs->device->name, device->verbs->device->name) == 0;
}

/* rdma_cm cannot route to the loopback interface, so such an address stands for the device's. */
static int replace_by_own_address(const struct device *device, union netaddr *address,
				  struct error *error)
{
	uint16_t port = netaddr_port(address);
	int result = device->ops->query_address(device, address->any.sa_family, address);

	if (is_shortage(-result))
		return device_error(error, device, result, "find its address");
	if (result < 0)
		return error_set(error, RBK_E_NO_ROUTE, "address",
				 "%s has no IP address; add one to its network interface",
				 device->name);
	netaddr_set_port(address, port);
	return 0;
}

/* The kernel also says EADDRNOTAVAIL if it or the port's present listener is on all addresses. */
static int bind_port(struct link *link, union netaddr *address)
{
	union netaddr any_port = *address;

	if (rdma_bind_addr(link->id, &address->any) == 0)
		return 0;
	netaddr_set_port(&any_port, 0);
	if (errno == EADDRNOTAVAIL && netaddr_port(address) &&
	    rdma_bind_addr(link->id, &any_port.any) == 0)
		errno = EADDRINUSE;
	return -1;
}

static int bind_address(struct link *link, union netaddr *address)
{
	int one_family = link->this_host_only;

	if (netaddr_is_wildcard(address) && address->any.sa_family == AF_INET6 &&
	    rdma_set_option(link->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family,
			    sizeof(one_family)) < 0 &&
	    is_shortage(errno))
		return -1;
	return bind_port(link, address);
}

static int listen_error(struct error *error, const struct device *device,
			const union netaddr *address, int errnum)
{
	if (errnum == EADDRINUSE)
		return error_set(error, RBK_E_PORT_IN_USE, "address", "%s already has a listener",
				 netaddr_format(address).text);
	if (errnum == EADDRNOTAVAIL || errnum == ENODEV)
		return error_set(error, RBK_E_BAD_ADDRESS, "address",
				 "%s is not an address of %s; "
				 "use one that is, or leave the host out to listen on all",
				 netaddr_format_host(address).text, device->name);
	if (errnum == EACCES)
		return error_set(error, RBK_E_PERMISSION, "port",
				 "the daemon may not listen on port %u; choose one from 1024 up",
				 netaddr_port(address));
	return device_error(error, device, -errnum, "listen");
}

static int start_listening(struct device *device, const union netaddr *asked, uint32_t backlog,
			   struct cm_link **result, struct error *error)
{
	CLEANUP(discard) struct link *link = link_new(device, NULL);
	union netaddr address = *asked;

	if (!link)
		return cm_error(error, device, errno, "listen");
	link->this_host_only = netaddr_is_loopback(asked);
	if (link->this_host_only) {
		if (replace_by_own_address(device, &address, error) < 0)
			return error_result(error);
		/* That address can change, and take_request() keeps other hosts out. */
		address = (union netaddr){ .any.sa_family = address.any.sa_family };
		netaddr_set_port(&address, netaddr_port(asked));
	}
	if (bind_address(link, &address) < 0)
		return listen_error(error, device, asked, errno);
	if (!netaddr_is_wildcard(&address) && !is_on_device(link->id, device))
		return listen_error(error, device, asked, ENODEV);
	if (rdma_listen(link->id, (int)backlog) < 0)
		return listen_error(error, device, asked, errno);

	link->base.local = *asked;
	netaddr_set_port(&link->base.local, ntohs(rdma_get_src_port(link->id)));
	*result = &link->base;
	link = NULL;
	return 0;
}

static int no_route(struct error *error, const struct cm_link *link, int errnum)
{
	if (is_shortage(errnum))
		return device_error(error, link->device, -errnum, "find a route");
	return error_set(error, RBK_E_NO_ROUTE, "address", "%s cannot be reached from %s: %s",
			 netaddr_format_host(&link->peer).text, link->device->name,
			 strerror(errnum));
}

static int resolve(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		   struct cm_link **result, struct error *error)
{
	CLEANUP(discard) struct link *link = link_new(device, NULL);
	union netaddr source;

	if (!link)
		return cm_error(error, device, errno, "connect");
	link->timeout_ms = timeout_ms;
	link->base.peer = *peer;
	if ((netaddr_is_loopback(peer) || netaddr_is_wildcard(peer)) &&
	    replace_by_own_address(device, &link->base.peer, error) < 0)
		return error_result(error);

	/* With one device the routing table chooses best; with more it may choose the wrong one. */
	bool pin_source =
		devices.next != devices.prev &&
		device->ops->query_address(device, link->base.peer.any.sa_family, &source) == 0 &&
		source.any.sa_family == link->base.peer.any.sa_family &&
		netaddr_is_link_local(&source) == netaddr_is_link_local(&link->base.peer);
	if (rdma_resolve_addr(link->id, pin_source ? &source.any : NULL, &link->base.peer.any,
			      (int)timeout_ms) < 0)
		return no_route(error, &link->base, errno);
	*result = &link->base;
	link = NULL;
	return 0;
}

static struct rdma_conn_param parameters(const struct cm_offer *offer)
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

static int send_request(struct cm_link *base, const struct cm_offer *offer)
{
	struct rdma_conn_param param = parameters(offer);

	return rdma_connect(link_of(base)->id, &param) < 0 ? -errno : 0;
}

static int send_accept(struct cm_link *base, const struct cm_offer *offer)
{
	struct rdma_conn_param param = parameters(offer);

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

static void pause_events(struct cm_link *base, bool paused)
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

static void note_addresses(struct link *link)
{
	netaddr_from_socket(&link->base.local, rdma_get_local_addr(link->id));
	netaddr_from_socket(&link->base.peer, rdma_get_peer_addr(link->id));
}

static bool take_request(struct link *listener, struct rdma_cm_id *id, struct cm_event *event)
{
	union netaddr local;
	union netaddr peer;
	struct link *link = NULL;

	netaddr_from_socket(&local, rdma_get_local_addr(id));
	netaddr_from_socket(&peer, rdma_get_peer_addr(id));
	if (is_on_device(id, listener->base.device) &&
	    (!listener->this_host_only || netaddr_same_host(&local, &peer)))
		link = link_new(listener->base.device, id);
	if (!link) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return false;
	}
	note_addresses(link);
	event->type = CM_REQUEST;
	event->request = &link->base;
	return true;
}

/* Returns whether there is an event for the owner. */
static bool address_resolved(struct link *link, struct cm_event *event)
{
	if (!is_on_device(link->id, link->base.device))
		error_set(&event->error, RBK_E_NO_ROUTE, "address",
			  "the route to %s leaves by %s, and the QP is on %s; "
			  "create the QP on that device",
			  netaddr_format_host(&link->base.peer).text,
			  link->id->verbs ? link->id->verbs->device->name : "no device",
			  link->base.device->name);
	else if (rdma_resolve_route(link->id, (int)link->timeout_ms) < 0)
		no_route(&event->error, &link->base, errno);
	return event->error.code != RBK_OK;
}

static void explain_reject(const struct link *link, int status, struct cm_event *event)
{
	struct netaddr_text peer = netaddr_format(&link->base.peer);

	/* iWARP reports a refused TCP connection and a reject alike; only a reject has data. */
	if (status == REJECT_INVALID_SERVICE_ID ||
	    (status == -ECONNREFUSED && !event->offer.data.length))
		error_set(&event->error, RBK_E_NO_LISTENER, "address", "nothing listens on %s",
			  peer.text);
	else if (status == REJECT_TIMEOUT)
		error_set(&event->error, RBK_E_CONNECTION_LOST, NULL, "%s gave up connecting",
			  peer.text);
	else
		error_limit(&event->error, RBK_E_REJECTED, NULL, (uint64_t)abs(status), 0,
			    "%s rejected the connection", peer.text);
}

/* Returns whether there is an event for the owner. It starts as CM_FAILED. */
static bool translate(struct link *link, const struct rdma_cm_event *kernel, struct cm_event *event)
{
	switch (kernel->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return take_request(link, kernel->id, event);
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return address_resolved(link, event);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		note_addresses(link);
		event->type = CM_RESOLVED;
		return true;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		event->type = CM_RESPONSE;
		return true;
	case RDMA_CM_EVENT_ESTABLISHED:
		link->connected = true;
		event->type = CM_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_DISCONNECTED:
		event->type = CM_DISCONNECTED;
		return true;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		no_route(&event->error, &link->base, abs(kernel->status));
		return true;
	case RDMA_CM_EVENT_REJECTED:
		explain_reject(link, kernel->status, event);
		return true;
	case RDMA_CM_EVENT_UNREACHABLE:
		error_set(&event->error, RBK_E_NO_ANSWER, NULL, "%s did not answer",
			  netaddr_format(&link->base.peer).text);
		return true;
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		error_set(&event->error, RBK_E_CONNECTION_LOST, NULL, "%s reported %s",
			  link->base.device->name, rdma_event_str(kernel->event));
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
	.listen = start_listening,
	.resolve = resolve,
	.connect = send_request,
	.accept = send_accept,
	.establish = establish,
	.reject = reject,
	.qp_attr = qp_attr,
	.pause = pause_events,
	.stop = stop,
	.destroy = destroy,
};
