/* The local device's connection manager. It opens no socket: ports are entries in a table. */
#include "daemon/device/cm.h"

#include "daemon/base/hash.h"
#include "daemon/base/loop.h"
#include "daemon/device/local/local.h"
#include "daemon/device/qp-rules.h"

#define FIRST_FREE_PORT 32768

struct link {
	struct cm_link base;
	struct event *signal; /* NULL once stopped */
	/* The events that are due, as bits. They come in the order of their numbers. */
	unsigned int due;
	enum rbk_code failure;
	struct link *other;
	struct cm_offer offer; /* the other side's */
	bool accepting;
	bool established;

	/* A listener's. */
	uint16_t port;
	UT_hash_handle hh;
	struct list arrivals; /* links that its owner has not yet been given */
	struct list arrival_link;
	bool paused;
};

static struct link *listeners;

static struct link *link_of(struct cm_link *base)
{
	return container_of(base, struct link, base);
}

static void post(struct link *link, enum cm_event_type type)
{
	link->due |= 1U << type;
	if (link->signal)
		event_active(link->signal, EV_TIMEOUT, 0);
}

static void fail(struct link *link, enum rbk_code code)
{
	link->failure = code;
	post(link, CM_FAILED);
}

static void part(struct link *link, enum rbk_code code)
{
	struct link *other = link->other;

	if (!other)
		return;
	link->other = other->other = NULL;
	if (other->established) {
		post(other, CM_DISCONNECTED);
	} else if (list_empty(&other->arrival_link)) {
		fail(other, code);
	} else {
		/* Nobody has heard of it. So a listener's queue is never longer than QPs wait. */
		list_remove(&other->arrival_link);
		loop_cancel(&other->signal);
		free(other);
	}
}

static void destroy(struct cm_link *base)
{
	free(link_of(base));
}

static void hang_up(struct link *link)
{
	part(link, link->accepting ? RBK_E_REJECTED : RBK_E_CONNECTION_LOST);
	loop_cancel(&link->signal);
}

static void stop(struct cm_link *base)
{
	struct link *link = link_of(base);

	hang_up(link);
	if (hash_added(link))
		HASH_DEL(listeners, link);
	link->hh.tbl = NULL;
	list_for_each(struct link, arrival, &link->arrivals, arrival_link) {
		list_remove(&arrival->arrival_link);
		hang_up(arrival);
		free(arrival);
	}
}

static void explain(const struct link *link, struct error *error)
{
	error_set(error, link->failure, link->failure == RBK_E_NO_LISTENER ? "address" : NULL,
		  link->failure == RBK_E_NO_LISTENER ? "nothing listens on %s"
		  : link->failure == RBK_E_REJECTED  ? "%s rejected the connection"
						     : "%s gave up connecting",
		  netaddr_format(&link->base.peer).text);
}

/* One event at a time, since the handler may stop the link. */
static void on_signal(int fd, short what, void *argument)
{
	struct link *link = argument;
	struct link *arrival =
		link->paused ? NULL : list_first(&link->arrivals, struct link, arrival_link);
	struct cm_event event = { .offer = link->offer };

	if (arrival) {
		list_remove(&arrival->arrival_link);
		event = (struct cm_event){ .type = CM_REQUEST,
					   .request = &arrival->base,
					   .offer = arrival->offer };
		arrival->offer.data.length = 0;
		event_active(arrival->signal, EV_TIMEOUT, 0);
	} else if (link->due && link->base.handler) {
		event.type = (enum cm_event_type)__builtin_ctz(link->due);
		link->due &= link->due - 1;
		if (event.type == CM_FAILED)
			explain(link, &event.error);
	} else {
		return;
	}
	event_active(link->signal, EV_TIMEOUT, 0);
	link->base.handler(link->base.owner, &event);
}

static struct link *link_new(struct device *device)
{
	struct link *link = calloc(1, sizeof(*link));

	if (link)
		link->signal = evtimer_new(loop, on_signal, link);
	if (!link || !link->signal) {
		free(link);
		return NULL;
	}
	link->base = (struct cm_link){ .ops = &local_cm_ops, .device = device, .fd = -1 };
	list_init(&link->arrivals);
	list_init(&link->arrival_link);
	return link;
}

static struct link *find_listener(uint16_t port)
{
	struct link *listener;

	HASH_FIND(hh, listeners, &port, sizeof(port), listener);
	return listener;
}

/* There are always more ports than the host may have listeners. */
static uint16_t free_port(void)
{
	static uint16_t last;

	for (int tries = 0;
	     tries < FIRST_FREE_PORT && find_listener(last = (last + 1) | FIRST_FREE_PORT); tries++)
		;
	return last;
}

static int check_loopback(const union netaddr *address, enum rbk_code code, struct error *error)
{
	if (netaddr_means_this_host(address))
		return 0;
	return error_set(
		error, code, "address",
		"%s is not an address of local, which has no network; use 127.0.0.1 or ::1",
		netaddr_format_host(address).text);
}

static int start_listening(struct device *device, const union netaddr *address, uint32_t backlog,
			   struct cm_link **result, struct error *error)
{
	uint16_t port = netaddr_port(address) ? netaddr_port(address) : free_port();

	if (check_loopback(address, RBK_E_BAD_ADDRESS, error) < 0)
		return error_result(error);
	if (find_listener(port))
		return error_set(error, RBK_E_PORT_IN_USE, "address", "%s already has a listener",
				 netaddr_format(address).text);

	struct link *link = link_new(device);
	if (!link)
		return error_no_memory(error);
	link->port = port;
	link->base.local = *address;
	netaddr_set_port(&link->base.local, port);
	HASH_ADD(hh, listeners, port, sizeof(port), link);
	if (!hash_added(link)) {
		hang_up(link);
		free(link);
		return error_no_memory(error);
	}
	*result = &link->base;
	return 0;
}

static int resolve(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		   const struct cm_workers *workers, struct cm_link **result, struct error *error)
{
	if (check_loopback(peer, RBK_E_NO_ROUTE, error) < 0)
		return error_result(error);

	struct link *link = link_new(device);
	if (!link)
		return error_no_memory(error);
	device->ops->query_address(device, peer->any.sa_family, &link->base.local);
	link->base.peer = netaddr_is_wildcard(peer) ? link->base.local : *peer;
	netaddr_set_port(&link->base.peer, netaddr_port(peer));
	netaddr_set_port(&link->base.local, free_port());
	post(link, CM_RESOLVED);
	*result = &link->base;
	return 0;
}

/* Private data arrives padded, as it does on a network. */
static void hand_over(struct link *to, const struct cm_offer *offer, uint32_t padded_length)
{
	to->offer = *offer;
	to->offer.initiator_depth = offer->responder_depth;
	to->offer.responder_depth = offer->initiator_depth;
	to->offer.data.length = padded_length;
}

static int send_request(struct cm_link *base, const struct cm_offer *offer)
{
	struct link *listener = find_listener(netaddr_port(&base->peer));
	struct link *link = link_of(base);

	if (!listener) {
		fail(link, RBK_E_NO_LISTENER);
		return 0;
	}

	struct link *arrival = link_new(base->device);
	if (!arrival)
		return -ENOMEM;
	arrival->base.local = base->peer;
	arrival->base.peer = base->local;
	arrival->accepting = true;
	arrival->other = link;
	link->other = arrival;
	hand_over(arrival, offer, RBK_CONNECT_DATA_MAX);
	list_append(&listener->arrivals, &arrival->arrival_link);
	event_active(listener->signal, EV_TIMEOUT, 0);
	return 0;
}

static int send_accept(struct cm_link *base, const struct cm_offer *offer)
{
	struct link *other = link_of(base)->other;

	if (!other)
		return -ECONNABORTED;
	hand_over(other, offer, RBK_ACCEPT_DATA_MAX);
	post(other, CM_RESPONSE);
	return 0;
}

static int establish(struct cm_link *base)
{
	struct link *link = link_of(base);

	if (!link->other)
		return -ECONNABORTED;
	link->established = link->other->established = true;
	post(link->other, CM_ESTABLISHED);
	return 0;
}

static void reject(struct cm_link *base, const void *data, size_t length)
{
	struct link *link = link_of(base);
	struct cm_offer offer = { 0 };

	if (length)
		memcpy(offer.data.bytes, data, length);
	if (link->other && !link->established)
		hand_over(link->other, &offer, RBK_REJECT_DATA_MAX);
	part(link, RBK_E_REJECTED);
}

static int qp_attr(struct cm_link *base, struct ibv_qp_attr *attr, int *mask)
{
	struct ibv_gid_entry gid;

	if (attr->qp_state != IBV_QPS_RTR) {
		*mask = attr->qp_state == IBV_QPS_RTS ? TO_RTS | IBV_QP_STATE : 0;
		return 0;
	}
	base->device->ops->query_gid(base->device, base->peer.any.sa_family == AF_INET, &gid);
	attr->ah_attr.grh =
		(struct ibv_global_route){ .dgid = gid.gid, .sgid_index = (uint8_t)gid.gid_index };
	attr->dest_qp_num = link_of(base)->offer.qpn;
	attr->path_mtu = LOCAL_MTU;
	*mask = TO_RTR | IBV_QP_STATE;
	return 0;
}

static void pause_events(struct cm_link *base, bool paused)
{
	struct link *link = link_of(base);

	link->paused = paused;
	if (!paused && link->signal)
		event_active(link->signal, EV_TIMEOUT, 0);
}

const struct cm_ops local_cm_ops = {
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
