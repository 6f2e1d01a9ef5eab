/* The local device's connection manager. It opens no socket: ports are entries in a table. */
#include "daemon/device/cm/cm.h"

#include "daemon/base/hash.h"
#include "daemon/base/loop.h"
#include "daemon/device/local/local.h"
#include "daemon/device/qp-rules.h"

#define FIRST_FREE_PORT 32768

struct local_id {
	struct cm_id base;
	struct event *signal; /* NULL once stopped */
	/* The events that are due, as bits. They come in the order of their numbers. */
	unsigned int due;
	enum rbk_code failure;
	struct local_id *other;
	struct cm_param param; /* the other side's */
	bool accepting;
	bool established;

	/* A listener's. */
	uint16_t port;
	UT_hash_handle hh;
	struct list arrivals; /* CM ids that its owner has not yet been given */
	struct list arrival_link;
	bool paused;
};

static struct local_id *listeners;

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
		deliver(id->other, &param, RBK_REJECT_DATA_MAX);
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
		HASH_DEL(listeners, id);
	id->hh.tbl = NULL;
	list_for_each(struct local_id, arrival, &id->arrivals, arrival_link) {
		list_remove(&arrival->arrival_link);
		hang_up(arrival);
		free(arrival);
	}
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
		if (event.type == CM_FAILED)
			cm_explain(&id->base, id->failure, &event.error);
	} else {
		return;
	}
	event_active(id->signal, EV_TIMEOUT, 0);
	id->base.handler(id->base.owner, &event);
}

static struct local_id *local_id_new(struct device *device)
{
	struct local_id *id = calloc(1, sizeof(*id));

	if (id)
		id->signal = evtimer_new(loop, on_signal, id);
	if (!id || !id->signal) {
		free(id);
		return NULL;
	}
	id->base = (struct cm_id){ .ops = &local_cm_ops, .device = device, .fd = -1 };
	list_init(&id->arrivals);
	list_init(&id->arrival_link);
	return id;
}

static struct local_id *find_listener(uint16_t port)
{
	struct local_id *listener;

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

static int start_listening(struct device *device, const union netaddr *address, uint32_t backlog,
			   struct cm_id **result, struct error *error)
{
	uint16_t port = netaddr_port(address) ? netaddr_port(address) : free_port();

	if (!netaddr_means_this_host(address))
		return error_no_network(error, RBK_E_BAD_ADDRESS, address);
	if (find_listener(port))
		return error_set(error, RBK_E_PORT_IN_USE, "address", "%s already has a listener",
				 netaddr_format(address).text);

	struct local_id *id = local_id_new(device);
	if (!id)
		return error_no_memory(error);
	id->port = port;
	id->base.local = *address;
	netaddr_set_port(&id->base.local, port);
	HASH_ADD(hh, listeners, port, sizeof(port), id);
	if (!hash_added(id)) {
		hang_up(id);
		free(id);
		return error_no_memory(error);
	}
	*result = &id->base;
	return 0;
}

static int resolve(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		   const struct cm_workers *workers, struct cm_id **result, struct error *error)
{
	if (!netaddr_means_this_host(peer))
		return error_no_network(error, RBK_E_NO_ROUTE, peer);

	struct local_id *id = local_id_new(device);
	if (!id)
		return error_no_memory(error);
	device_best_address(device, peer->any.sa_family, &id->base.local);
	id->base.peer = netaddr_is_wildcard(peer) ? id->base.local : *peer;
	netaddr_set_port(&id->base.peer, netaddr_port(peer));
	netaddr_set_port(&id->base.local, free_port());
	post(id, CM_RESOLVED);
	*result = &id->base;
	return 0;
}

static int send_request(struct cm_id *base, const struct cm_param *param)
{
	struct local_id *listener = find_listener(netaddr_port(&base->peer));
	struct local_id *id = local_id_of(base);

	if (!listener) {
		fail(id, RBK_E_NO_LISTENER);
		return 0;
	}

	struct local_id *arrival = local_id_new(base->device);
	if (!arrival)
		return -ENOMEM;
	arrival->base.local = base->peer;
	arrival->base.peer = base->local;
	arrival->accepting = true;
	arrival->other = id;
	id->other = arrival;
	deliver(arrival, param, RBK_CONNECT_DATA_MAX);
	list_append(&listener->arrivals, &arrival->arrival_link);
	event_active(listener->signal, EV_TIMEOUT, 0);
	return 0;
}

static int send_accept(struct cm_id *base, const struct cm_param *param)
{
	struct local_id *other = local_id_of(base)->other;

	if (!other)
		return -ECONNABORTED;
	deliver(other, param, RBK_ACCEPT_DATA_MAX);
	post(other, CM_RESPONSE);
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
	struct ibv_gid_entry gid;

	attr->qp_state = state;
	if (state != IBV_QPS_RTR) {
		*mask = state == IBV_QPS_RTS ? TO_RTS | IBV_QP_STATE : 0;
		return 0;
	}
	base->device->ops->query_gid(base->device, base->peer.any.sa_family == AF_INET, &gid);
	attr->ah_attr.grh =
		(struct ibv_global_route){ .dgid = gid.gid, .sgid_index = (uint8_t)gid.gid_index };
	attr->dest_qp_num = local_id_of(base)->param.qpn;
	attr->path_mtu = LOCAL_MTU;
	*mask = TO_RTR | IBV_QP_STATE;
	return 0;
}

static void pause_events(struct cm_id *base, bool paused)
{
	struct local_id *id = local_id_of(base);

	id->paused = paused;
	if (!paused && id->signal)
		event_active(id->signal, EV_TIMEOUT, 0);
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
