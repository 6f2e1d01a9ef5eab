/* The local device's connection manager. It opens no socket: ports are entries in a table. */
#include "daemon/device/cm/cm.h"

#include "daemon/base/hash.h"
#include "daemon/base/loop.h"
#include "daemon/device/local/local.h"
#include "daemon/device/qp-rules.h"

#define FIRST_FREE_PORT 32768
#define DEFAULT_PKEY 0xffff
#define MULTICAST_QPN 0xffffff
#define HOP_LIMIT 64
#define ACK_TIMEOUT 16 /* 268 ms */
/* 655 ms, as the kernel gives. Programs with few retries count on it to post a receive late. */
#define MIN_RNR_TIMER 0

struct local_id {
	struct cm_id base;
	struct event *signal; /* NULL once stopped */
	/* The events that are due, as bits. They come in the order of their numbers. */
	unsigned int due;
	enum rbk_code failure;
	struct local_id *other;
	struct cm_param param; /* the other side's */
	uint8_t retry_count;   /* the connecting side's */
	bool accepting;
	bool established;

	/* Of one that holds a port. */
	uint32_t key;
	UT_hash_handle hh;

	/* A listener's. */
	bool listens;
	struct list arrivals; /* CM ids that its owner has not yet been given */
	struct list arrival_link;
	bool paused;
};

static struct local_id *holders; /* of ports. Only those that reuse their address share a key. */

static struct local_id *local_id_of(struct cm_id *base)
{
	return container_of(base, struct local_id, base);
}

static void post(struct local_id *id, enum cm_event_type type)
{
	id->due |= 1U << type;
	if (id->signal)
		event_active(id->signal, EV_TIMEOUT, 0);
}

static void fail(struct local_id *id, enum rbk_code code)
{
	id->failure = code;
	post(id, CM_FAILED);
}

static void disconnect(struct local_id *id, enum rbk_code code)
{
	struct local_id *other = id->other;

	if (!other)
		return;
	id->other = other->other = NULL;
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

/* Private data arrives padded, as it does on a network. */
static void deliver(struct local_id *to, const struct cm_param *param, uint32_t padded_length)
{
	to->param = *param;
	to->param.initiator_depth = param->responder_depth;
	to->param.responder_depth = param->initiator_depth;
	to->param.data.length = padded_length;
}

static void reject(struct cm_id *base, const void *data, size_t length)
{
	struct local_id *id = local_id_of(base);
	struct cm_param param = { 0 };

	if (length)
		memcpy(param.data.bytes, data, length);
	if (id->other && !id->established)
		deliver(id->other, &param,
			cm_is_datagram(base) ? RBK_DATAGRAM_ANSWER_DATA_MAX : RBK_REJECT_DATA_MAX);
	disconnect(id, RBK_E_REJECTED);
}

static void destroy(struct cm_id *base)
{
	free(local_id_of(base));
}

static void hang_up(struct local_id *id)
{
	if (id->accepting)
		reject(&id->base, NULL, 0);
	disconnect(id, RBK_E_CONNECTION_LOST);
	loop_cancel(&id->signal);
}

static void stop(struct cm_id *base)
{
	struct local_id *id = local_id_of(base);

	hang_up(id);
	if (hash_added(id))
		HASH_DEL(holders, id);
	id->hh.tbl = NULL;
	list_for_each(struct local_id, arrival, &id->arrivals, arrival_link) {
		list_remove(&arrival->arrival_link);
		hang_up(arrival);
		free(arrival);
	}
}

/* GID 0 is the IPv6 loopback address, and GID 1 the IPv4 one. */
static struct ibv_ah_attr vector_to(const struct cm_id *id, union ibv_gid gid)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = gid,
			 .sgid_index = id->local.any.sa_family == AF_INET,
			 .hop_limit = HOP_LIMIT },
		.is_global = 1,
		.port_num = id->device->port,
	};
}

static void set_addresses(struct cm_id *id, const union netaddr *local, const union netaddr *peer)
{
	struct ibv_gid_entry entry;

	id->device->ops->query_gid(id->device, local->any.sa_family == AF_INET, &entry);
	id->gid = id->peer_gid = entry.gid;
	id->pkey = DEFAULT_PKEY;
	id->local = *local;
	if (peer)
		id->peer = *peer;
}

/* One event at a time, since the handler may stop the CM id. */
static void on_signal(int fd, short what, void *argument)
{
	struct local_id *id = argument;
	struct local_id *arrival =
		id->paused ? NULL : list_first(&id->arrivals, struct local_id, arrival_link);
	struct cm_event event = { .param = id->param };

	if (arrival) {
		list_remove(&arrival->arrival_link);
		event = (struct cm_event){ .type = CM_REQUEST,
					   .request = &arrival->base,
					   .param = arrival->param };
		arrival->param.data.length = 0;
		event_active(arrival->signal, EV_TIMEOUT, 0);
	} else if (id->due && id->base.handler) {
		event.type = (enum cm_event_type)__builtin_ctz(id->due);
		id->due &= id->due - 1;
		if (event.type == CM_DISCONNECTED)
			event.param.data.length = 0;
		if (event.type == CM_FAILED)
			cm_explain(&id->base, id->failure, &event.error);
		if (event.type == CM_ESTABLISHED && cm_is_datagram(&id->base)) {
			event.ah_attr = vector_to(&id->base, id->base.peer_gid);
			event.qkey = CM_DATAGRAM_QKEY;
		}
	} else {
		return;
	}
	event_active(id->signal, EV_TIMEOUT, 0);
	id->base.handler(id->base.owner, &event);
}

static struct local_id *local_id_new(struct device *device, uint32_t flags)
{
	struct local_id *id = calloc(1, sizeof(*id));

	if (id)
		id->signal = evtimer_new(loop, on_signal, id);
	if (!id || !id->signal) {
		free(id);
		return NULL;
	}
	id->base =
		(struct cm_id){ .ops = &local_cm_ops, .device = device, .fd = -1, .flags = flags };
	list_init(&id->arrivals);
	list_init(&id->arrival_link);
	return id;
}

static uint32_t key_of(uint16_t port, uint32_t flags)
{
	return port | (flags & (RBK_CM_DATAGRAM | RBK_CM_IPV6_ONLY)) << 16;
}

static struct local_id *find_holder(uint16_t port, uint32_t flags)
{
	uint32_t key = key_of(port, flags);
	struct local_id *holder;

	HASH_FIND(hh, holders, &key, sizeof(key), holder);
	return holder;
}

static bool clashes(const struct local_id *holder, uint32_t flags)
{
	return holder && !(holder->base.flags & flags & RBK_CM_REUSE_ADDRESS);
}

/* A port is the same on all addresses, but that an IPv6-only id leaves it to an IPv4 one. */
static bool is_taken(const union netaddr *address, uint16_t port, uint32_t flags)
{
	const struct local_id *other = find_holder(port, flags ^ RBK_CM_IPV6_ONLY);

	return clashes(find_holder(port, flags), flags) ||
	       (clashes(other, flags) && address->any.sa_family == AF_INET6 &&
		other->base.local.any.sa_family == AF_INET6);
}

static struct local_id *find_listener(const struct cm_id *id)
{
	uint32_t space = id->flags & RBK_CM_DATAGRAM;
	uint16_t port = netaddr_port(&id->peer);
	struct local_id *holder = id->peer.any.sa_family == AF_INET6
					  ? find_holder(port, space | RBK_CM_IPV6_ONLY)
					  : NULL;

	if (!holder)
		holder = find_holder(port, space);
	return holder && holder->listens ? holder : NULL;
}

/* If none is free, it gives one that is taken. */
static uint16_t free_port(const union netaddr *address, uint32_t flags)
{
	static uint16_t last;

	for (int tries = 0;
	     tries < FIRST_FREE_PORT && is_taken(address, last = (last + 1) | FIRST_FREE_PORT,
							  flags & ~(uint32_t)RBK_CM_REUSE_ADDRESS);
	     tries++)
		;
	return last;
}

/* Gives an id on `address`. It holds the port if it is given one, or else if it `needs_port`. */
static struct local_id *open_id(struct device *device, union netaddr address, uint32_t flags,
				bool needs_port, struct error *error)
{
	bool holds = needs_port || netaddr_port(&address);

	if (address.any.sa_family != AF_INET6)
		flags &= ~(uint32_t)RBK_CM_IPV6_ONLY;
	if (!netaddr_port(&address))
		netaddr_set_port(&address, free_port(&address, flags));
	if (holds && is_taken(&address, netaddr_port(&address), flags)) {
		error_set(error, RBK_E_PORT_IN_USE, "address", "%s already has a listener",
			  netaddr_format(&address).text);
		return NULL;
	}

	struct local_id *id = local_id_new(device, flags);
	if (id) {
		set_addresses(&id->base, &address, NULL);
		id->key = key_of(netaddr_port(&address), flags);
	}
	if (id && holds)
		HASH_ADD(hh, holders, key, sizeof(id->key), id);
	if (id && (!holds || hash_added(id)))
		return id;
	if (id)
		hang_up(id);
	free(id);
	error_no_memory(error);
	return NULL;
}

static int bind_port(struct device *device, const union netaddr *address, uint32_t flags,
		     uint32_t backlog, struct cm_id **result, struct error *error)
{
	if (!netaddr_means_this_host(address))
		return error_no_network(error, RBK_E_BAD_ADDRESS, address);

	struct local_id *id = open_id(device, *address, flags, true, error);
	if (!id)
		return error_result(error);
	id->listens = backlog;
	*result = &id->base;
	return 0;
}

static int resolve(struct device *device, const struct cm_target *target,
		   const struct cm_workers *workers, struct cm_id **result, struct error *error)
{
	const union netaddr *peer = &target->peer;
	union netaddr source = target->source;

	if (!netaddr_means_this_host(peer) && !cm_target_is_group(target))
		return error_no_network(error, RBK_E_NO_ROUTE, peer);
	if (source.any.sa_family != peer->any.sa_family || !netaddr_is_loopback(&source))
		device_best_address(device, peer->any.sa_family, &source);
	netaddr_set_port(&source, netaddr_port(&target->source));

	struct local_id *id = open_id(device, source, target->flags, false, error);
	if (!id)
		return error_result(error);
	id->base.peer = netaddr_is_wildcard(peer) ? source : *peer;
	netaddr_set_port(&id->base.peer, netaddr_port(peer));
	post(id, CM_ADDRESS_RESOLVED);
	*result = &id->base;
	return 0;
}

static int resolve_route(struct cm_id *base, const struct cm_route_options *options)
{
	post(local_id_of(base), CM_RESOLVED);
	return 0;
}

static int send_request(struct cm_id *base, const struct cm_param *param,
			struct completion_counter *qp_work)
{
	struct local_id *listener = find_listener(base);
	struct local_id *id = local_id_of(base);

	if (!listener) {
		fail(id, RBK_E_NO_LISTENER);
		return 0;
	}

	struct local_id *arrival = local_id_new(base->device, base->flags & RBK_CM_DATAGRAM);
	if (!arrival)
		return -ENOMEM;
	set_addresses(&arrival->base, &base->peer, &base->local);
	arrival->retry_count = id->retry_count = param->retry_count;
	arrival->accepting = true;
	arrival->other = id;
	id->other = arrival;
	deliver(arrival, param,
		cm_is_datagram(base) ? RBK_DATAGRAM_CONNECT_DATA_MAX : RBK_CONNECT_DATA_MAX);
	list_append(&listener->arrivals, &arrival->arrival_link);
	event_active(listener->signal, EV_TIMEOUT, 0);
	return 0;
}

static int send_accept(struct cm_id *base, const struct cm_param *param)
{
	struct local_id *id = local_id_of(base);
	struct local_id *other = id->other;

	if (!other)
		return -ECONNABORTED;
	if (!cm_is_datagram(base)) {
		deliver(other, param, RBK_ACCEPT_DATA_MAX);
		post(other, CM_RESPONSE);
		return 0;
	}
	/* The answer is all that there is to it. Neither side hears of the other again. */
	deliver(other, param, RBK_DATAGRAM_ANSWER_DATA_MAX);
	post(other, CM_ESTABLISHED);
	id->other = other->other = NULL;
	return 0;
}

static int establish(struct cm_id *base)
{
	struct local_id *id = local_id_of(base);

	if (!id->other)
		return -ECONNABORTED;
	id->established = id->other->established = true;
	post(id->other, CM_ESTABLISHED);
	return 0;
}

static int qp_attr(struct cm_id *base, enum ibv_qp_state state, struct ibv_qp_attr *attr, int *mask)
{
	const struct local_id *id = local_id_of(base);

	attr->qp_state = state;
	*mask = 0;
	if (state == IBV_QPS_RTR) {
		attr->ah_attr = vector_to(base, base->peer_gid);
		attr->dest_qp_num = id->param.qpn;
		attr->path_mtu = LOCAL_MTU;
		attr->max_dest_rd_atomic = id->param.responder_depth;
		attr->min_rnr_timer = MIN_RNR_TIMER;
		*mask = TO_RTR | IBV_QP_STATE;
	} else if (state == IBV_QPS_RTS) {
		attr->timeout = ACK_TIMEOUT;
		attr->retry_cnt = id->retry_count;
		attr->rnr_retry = id->param.rnr_retry;
		attr->max_rd_atomic = id->param.initiator_depth;
		*mask = TO_RTS | IBV_QP_STATE;
	}
	return 0;
}

/* A group needs nothing but the QPs that are attached to it. */
static int join(struct cm_id *base, const union netaddr *group, bool send_only,
		struct cm_event *joined)
{
	struct in6_addr address = netaddr_to_ipv6(group);
	union ibv_gid gid;

	memcpy(&gid, &address, sizeof(gid));
	joined->ah_attr = vector_to(base, gid);
	joined->param.qpn = MULTICAST_QPN;
	joined->qkey = CM_DATAGRAM_QKEY;
	return 0;
}

static void leave(struct cm_id *base, const union netaddr *group)
{
}

static void pause_events(struct cm_id *base, bool paused)
{
	struct local_id *id = local_id_of(base);

	id->paused = paused;
	if (!paused && id->signal)
		event_active(id->signal, EV_TIMEOUT, 0);
}

const struct cm_ops local_cm_ops = {
	.bind = bind_port,
	.resolve = resolve,
	.resolve_route = resolve_route,
	.connect = send_request,
	.accept = send_accept,
	.establish = establish,
	.reject = reject,
	.qp_attr = qp_attr,
	.join = join,
	.leave = leave,
	.pause = pause_events,
	.stop = stop,
	.destroy = destroy,
};
