/* Turning what librdmabroker has reported into the events of librdmacm. */
#include "lib/rdmacm/id.h"

/* Statuses, from the InfiniBand specification. */
#define REJECT_TIMEOUT 4
#define REJECT_INVALID_SERVICE_ID 8
#define REJECT_BY_CONSUMER 28
#define SIDR_UNSUPPORTED 1
#define SIDR_REJECT 2

static bool become(struct event *event, enum rdma_cm_event_type type, int status)
{
	event->public.event = type;
	event->public.status = status;
	return true;
}

static void show_param(struct event *event)
{
	const struct rbk_cm_param *remote = &event->info.remote;
	const void *data = event->data.length ? event->data.bytes : NULL;
	uint8_t length = (uint8_t)event->data.length;

	if (id_is_datagram(event->id))
		event->public.param.ud = (struct rdma_ud_param){ data, length, event->info.ah_attr,
								 remote->qpn, remote->qkey };
	else
		event->public.param.conn = (struct rdma_conn_param){
			.private_data = data,
			.private_data_len = length,
			.responder_resources = remote->responder_depth,
			.initiator_depth = remote->initiator_depth,
			.flow_control = remote->flow_control,
			.retry_count = remote->retry_count,
			.rnr_retry_count = remote->rnr_retry,
			.srq = remote->srq,
			.qp_num = remote->qpn,
		};
}

/*
 * Only now does the request leave the backlog. If its peer gives up, the accept fails, and that is
 * all: programs expect no event for an id that they have not accepted.
 */
static bool take_request(struct event *event)
{
	struct id *listener = event->id;
	const struct rbk_private_data *data = rbk_request_data(event->request);
	struct id *id = id_new(listener->is_synchronous ? NULL : listener->public.channel,
			       listener->public.context, listener->public.ps);

	if (!id) {
		rbk_reject(event->request, NULL, 0);
		return false;
	}
	if (data)
		event->data = *data;
	id->shown_local = id->shown_peer = listener->shown_local;
	event->info.size = sizeof(event->info);
	id->state = RBK_CM_REQUESTED;
	id->is_unaccepted = true;
	if (id_open(id, event->request) < 0 || rbk_cm_query(id->cm, &event->info) < 0 ||
	    id_update(id, &event->info) < 0) {
		rdma_destroy_id(&id->public);
		return false;
	}
	id->request = event->info.remote;
	event->public.id = &id->public;
	event->public.listen_id = &listener->public;
	show_param(event);
	return become(event, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

/* The program may resolve again, and gets a new id of the daemon for that. */
static bool fail_resolving(struct event *event, int errnum)
{
	id_close(event->id);
	event->id->state = RBK_CM_NEW;
	return become(event, RDMA_CM_EVENT_ADDR_ERROR, -errnum);
}

static bool take_response(struct event *event)
{
	struct id *id = event->id;

	if (!id->public.qp)
		return become(event, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	if (id_ready_qp(id, NULL) == 0 && (rbk_cm_establish(id->cm) == 0 || FAILED() == 0)) {
		id->state = RBK_CM_ESTABLISHED;
		return become(event, RDMA_CM_EVENT_ESTABLISHED, 0);
	}
	become(event, RDMA_CM_EVENT_CONNECT_ERROR, -errno);
	id->state = RBK_CM_ENDED;
	id_fail_qp(id);
	rbk_cm_reject(id->cm, NULL, 0);
	return true;
}

static bool fail_handshake(struct event *event)
{
	enum rbk_code code = event->code;

	if (id_is_datagram(event->id))
		return become(event, RDMA_CM_EVENT_UNREACHABLE,
			      code == RBK_E_NO_LISTENER ? SIDR_UNSUPPORTED
			      : code == RBK_E_REJECTED	? SIDR_REJECT
							: -event->errnum);
	if (code == RBK_E_NO_ANSWER)
		return become(event, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	if (code != RBK_E_NO_LISTENER && code != RBK_E_REJECTED && code != RBK_E_CONNECTION_LOST)
		return become(event, RDMA_CM_EVENT_CONNECT_ERROR, -event->errnum);
	id_fail_qp(event->id);
	return become(event, RDMA_CM_EVENT_REJECTED,
		      code == RBK_E_NO_LISTENER	      ? REJECT_INVALID_SERVICE_ID
		      : code == RBK_E_CONNECTION_LOST ? REJECT_TIMEOUT
		      : event->value		      ? (int)event->value
						      : REJECT_BY_CONSUMER);
}

/* What the end is called depends on how far the program knows the id to have come. */
static bool take_end(struct event *event, enum rbk_cm_state known)
{
	switch (known) {
	case RBK_CM_ENDED:
		return event->code == RBK_OK ? become(event, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0)
					     : fail_handshake(event);
	case RBK_CM_NEW:
	case RBK_CM_BOUND:
	case RBK_CM_RESOLVING:
	case RBK_CM_RESOLVED:
		if (!event->id->groups)
			return fail_resolving(event, event->errnum);
		event->public.param.ud.private_data = event->id->groups->context;
		return become(event, RDMA_CM_EVENT_MULTICAST_ERROR, -event->errnum);
	case RBK_CM_ROUTING:
	case RBK_CM_ROUTED:
		return become(event, RDMA_CM_EVENT_ROUTE_ERROR, -event->errnum);
	default:
		if (known != RBK_CM_ESTABLISHED && event->code != RBK_OK)
			return fail_handshake(event);
		id_note_end(event->id, END_REPORTED);
		return become(event, RDMA_CM_EVENT_DISCONNECTED, 0);
	}
}

static bool take_change(struct event *event)
{
	struct id *id = event->id;
	enum rbk_cm_state known = id->state;

	id->state = event->info.state;
	show_param(event);
	switch (event->info.state) {
	case RBK_CM_RESOLVED:
		return id_update(id, &event->info) < 0
			       ? fail_resolving(event, errno)
			       : become(event, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	case RBK_CM_ROUTED:
		return id_update(id, &event->info) < 0
			       ? become(event, RDMA_CM_EVENT_ROUTE_ERROR, -errno)
			       : become(event, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	case RBK_CM_RESPONDED:
		return take_response(event);
	case RBK_CM_ESTABLISHED:
		return become(event, RDMA_CM_EVENT_ESTABLISHED, 0);
	default:
		return take_end(event, known);
	}
}

/* There is no event about a group that the program has left meanwhile. */
static bool take_joined(struct event *event)
{
	struct ibv_qp *qp = event->id->public.qp;
	const struct ibv_ah_attr *vector = &event->info.ah_attr;
	int errnum = event->errnum;
	struct group *group;

	show_param(event);
	lock();
	LL_FOREACH(event->id->groups, group)
		if (same_host((struct sockaddr *)&group->address,
			      (struct sockaddr *)&event->info.peer))
			break;
	if (group) {
		event->public.param.ud.private_data = group->context;
		qp = group->attached = errnum || group->send_only ? NULL : qp;
		group->gid = vector->grh.dgid;
		group->lid = vector->dlid;
	}
	unlock();
	if (!group)
		return false;
	if (qp)
		errnum = ibv_attach_mcast(qp, &vector->grh.dgid, vector->dlid);
	return become(event, errnum ? RDMA_CM_EVENT_MULTICAST_ERROR : RDMA_CM_EVENT_MULTICAST_JOIN,
		      -errnum);
}

/* Gives whether the program is to see it. */
static bool translate(struct event *event)
{
	event->public.id = &event->id->public;
	switch (event->type) {
	case RBK_EVENT_CONNECT_REQUEST:
		return take_request(event);
	case RBK_EVENT_CM:
		return take_change(event);
	case RBK_EVENT_CM_JOINED:
		return take_joined(event);
	default:
		/* Its listener or its session has ended. Only a synchronous call needs a status. */
		return become(event, RDMA_CM_EVENT_DEVICE_REMOVAL,
			      event->id->is_synchronous ? -ENODEV : 0);
	}
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **result)
{
	if (!channel || !result)
		return REFUSED(EINVAL);
	for (struct event *event; (event = channel_take(channel));) {
		int cancel_state;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

		bool is_shown = translate(event);
		pthread_setcancelstate(cancel_state, NULL);
		if (is_shown) {
			*result = &event->public;
			return 0;
		}
		rdma_ack_cm_event(&event->public);
	}
	return -1;
}

struct id *id_if_synchronous(struct id *id)
{
	return id->is_synchronous ? id : NULL;
}

int id_complete(struct id *id)
{
	if (!id)
		return 0;
	id_drop_event(id);
	if (rdma_get_cm_event(id->public.channel, &id->public.event) < 0)
		return -1;

	int status = id->public.event->status;
	return status == 0 ? 0 : REFUSED(status < 0 ? -status : ECONNREFUSED);
}

#define NAMED(type) [type] = #type

EXPORT const char *rdma_event_str(enum rdma_cm_event_type type)
{
	static const char *const names[] = {
		NAMED(RDMA_CM_EVENT_ADDR_RESOLVED),   NAMED(RDMA_CM_EVENT_ADDR_ERROR),
		NAMED(RDMA_CM_EVENT_ROUTE_RESOLVED),  NAMED(RDMA_CM_EVENT_ROUTE_ERROR),
		NAMED(RDMA_CM_EVENT_CONNECT_REQUEST), NAMED(RDMA_CM_EVENT_CONNECT_RESPONSE),
		NAMED(RDMA_CM_EVENT_CONNECT_ERROR),   NAMED(RDMA_CM_EVENT_UNREACHABLE),
		NAMED(RDMA_CM_EVENT_REJECTED),	      NAMED(RDMA_CM_EVENT_ESTABLISHED),
		NAMED(RDMA_CM_EVENT_DISCONNECTED),    NAMED(RDMA_CM_EVENT_DEVICE_REMOVAL),
		NAMED(RDMA_CM_EVENT_MULTICAST_JOIN),  NAMED(RDMA_CM_EVENT_MULTICAST_ERROR),
		NAMED(RDMA_CM_EVENT_ADDR_CHANGE),     NAMED(RDMA_CM_EVENT_TIMEWAIT_EXIT),
	};

	return (size_t)type < ARRAY_SIZE(names) ? names[type] : "UNKNOWN EVENT";
}
