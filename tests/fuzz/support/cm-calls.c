/* The calls of librdmacm in the target `verbs`. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "proto/cm.h"
#include "tests/fuzz/support/program.h"
#include "tests/fuzz/support/verbs-objects.h"

#define PORT 7000
#define TIMEOUT_MS 100

static struct rdma_event_channel *channels[2];
/* Private data is some of this, so the peer can tell whether it is intact. */
static uint8_t pattern[UINT8_MAX];

struct ibv_pd *cm_start(void)
{
	struct sockaddr_in loopback = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct rdma_cm_id *id;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i + 1);
	for (size_t i = 0; i < ARRAY_SIZE(channels); i++)
		require((channels[i] = rdma_create_event_channel()) &&
			fcntl(channels[i]->fd, F_SETFL, O_NONBLOCK) == 0);
	rdma_free_devices(rdma_get_devices(NULL));
	require(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
	require(rdma_resolve_addr(id, NULL, (struct sockaddr *)&loopback, TIMEOUT_MS) == 0);

	struct ibv_pd *pd = id->pd;
	require(pd && rdma_destroy_id(id) == 0);
	return pd;
}

/* 0 and 1 are channels, and 2 makes an id synchronous. */
static struct rdma_event_channel *channel_of(uint32_t number)
{
	return number % 3 < 2 ? channels[number % 3] : NULL;
}

static struct sockaddr *address_of(const Rbk__Address *wire, struct sockaddr_storage *address)
{
	*address = (struct sockaddr_storage){ 0 };
	if (wire)
		socket_address_from_wire(address, wire);
	else
		*(struct sockaddr_in *)address =
			(struct sockaddr_in){ AF_INET, htons(PORT),
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	return (struct sockaddr *)address;
}

#define ADDRESS(wire) address_of(wire, &(struct sockaddr_storage){ 0 })

/* An id of rdma_get_request() holds its listener's event. */
static bool is_awaited(const struct rdma_cm_id *id)
{
	for (uint32_t i = 0; i < count_of(ID); i++) {
		const struct rdma_cm_id *other = pick(ID, i);

		if (other != id && other->event && other->event->listen_id == id)
			return true;
	}
	return false;
}

/* QPs that are in a group cannot be destroyed, and rdma_destroy_qp() has no way to say so. */
static void borrow_qp(const struct rdma_cm_id *id)
{
	if (id->qp && id->qp->qp_type != IBV_QPT_UD && has_room(QP))
		keep(QP, id->qp, NULL)->is_borrowed = true;
}

static void keep_id(struct rdma_cm_id *id)
{
	if (!has_room(ID)) {
		rdma_destroy_ep(id);
		return;
	}
	keep(ID, id, NULL);
	borrow_qp(id);
}

bool cm_destroy(void *handle)
{
	struct rdma_cm_id *id = handle;

	if (is_awaited(id))
		return false;
	forget(QP, id->qp);
	rdma_destroy_ep(id);
	return true;
}

static void create_id(const Fuzz__Arguments *arguments)
{
	struct rdma_cm_id *id;

	if (succeeds(rdma_create_id(channel_of(arguments->other), &id, pattern,
				    arguments->number < 2
					    ? arguments->number ? RDMA_PS_UDP : RDMA_PS_TCP
					    : (uint32_t)arguments->number)))
		keep_id(id);
}

static void create_endpoint(const Fuzz__Arguments *arguments)
{
	struct rdma_addrinfo *info, hints = {
		.ai_flags = (int)arguments->flags,
		.ai_family = (int)arguments->mask,
		.ai_qp_type = (int)arguments->number,
		.ai_port_space = (int)arguments->iova,
		.ai_src_addr = arguments->source ? ADDRESS(arguments->source) : NULL,
		.ai_src_len = sizeof(struct sockaddr_in6),
	};
	CLEANUP(free_pointer)
	char *node = arguments->data.len
			     ? strndup((char *)arguments->data.data, arguments->data.len)
			     : NULL;
	struct ibv_qp_init_attr attr = { .cap = qp_attributes(arguments).cap };
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(node, "7000", &hints, &info))
		return;
	if (succeeds(rdma_create_ep(&id, info, NULL, arguments->extended ? NULL : &attr)))
		keep_id(id);
	rdma_freeaddrinfo(info);
}

static void check_event(const struct rdma_cm_event *event)
{
	const uint8_t *data = event->param.conn.private_data;
	bool is_group = event->event == RDMA_CM_EVENT_MULTICAST_JOIN ||
			event->event == RDMA_CM_EVENT_MULTICAST_ERROR;
	size_t length = is_group ? 0 : event->param.conn.private_data_len;

	if (fuzz_tracing)
		dprintf(STDERR_FILENO, "  %s %d\n", rdma_event_str(event->event), event->status);
	require(strncmp(rdma_event_str(event->event), "RDMA_CM_", strlen("RDMA_CM_")) == 0);
	require(!is_group || data == pattern);
	for (size_t i = 0; i < length; i++)
		require(data[i] == pattern[i] || !data[i]);
	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED ||
	    event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		require(event->id->verbs && event->id->pd && !event->status);
}

static void take_events(const Fuzz__Arguments *arguments)
{
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(channels[arguments->other % 2], &event) == 0) {
		struct rdma_cm_id *id = event->id;
		bool is_request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;

		check_event(event);
		require(id->channel == channels[arguments->other % 2]);
		require(rdma_ack_cm_event(event) == 0);
		if (is_request)
			keep_id(id);
	}
	require(errno == EAGAIN);
}

static struct rdma_conn_param *param_of(const Fuzz__Arguments *arguments,
					struct rdma_conn_param *param)
{
	struct rbk_cm_param given = cm_param_from_wire(arguments->param);
	const struct ibv_qp *qp = pick(QP, given.qpn);

	*param = (struct rdma_conn_param){
		pattern,
		(uint8_t)arguments->length,
		given.responder_depth,
		given.initiator_depth,
		given.flow_control,
		given.retry_count,
		given.rnr_retry,
		given.srq,
		qp && given.qpn < 8 ? qp->qp_num : given.qpn,
	};
	return arguments->param || arguments->length ? param : NULL;
}

static int create_qp(struct rdma_cm_id *id, const Fuzz__Arguments *arguments)
{
	struct ibv_qp_init_attr attr = qp_attributes(arguments);

	if (!arguments->number)
		attr.qp_type = id->qp_type;
	if (!arguments->extended)
		attr.send_cq = attr.recv_cq = NULL;

	int result = rdma_create_qp(id, NULL, &attr);
	if (result == 0)
		borrow_qp(id);
	return result;
}

static int set_option(struct rdma_cm_id *id, const Fuzz__Arguments *arguments)
{
	size_t size = arguments->length % (sizeof(arguments->iova) + 1);
	CLEANUP(free_pointer) void *value = memcpy(malloc(size), &arguments->iova, size);

	return rdma_set_option(id, (int)arguments->flags, (int)arguments->number, value, size);
}

static int get_request(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id;
	int result = rdma_get_request(listener, &id);

	if (result == 0) {
		check_event(id->event);
		keep_id(id);
	}
	return result;
}

static int call_on(struct rdma_cm_id *id, const Fuzz__Arguments *arguments)
{
	struct rdma_conn_param param;
	int mask;

	switch (arguments->call) {
	case FUZZ__ARGUMENTS__CALL__BIND:
		return rdma_bind_addr(id, ADDRESS(arguments->address));
	case FUZZ__ARGUMENTS__CALL__LISTEN:
		return rdma_listen(id, (int)arguments->number);
	case FUZZ__ARGUMENTS__CALL__RESOLVE:
		return rdma_resolve_addr(id, arguments->source ? ADDRESS(arguments->source) : NULL,
					 ADDRESS(arguments->address), (int)arguments->number);
	case FUZZ__ARGUMENTS__CALL__ROUTE:
		return rdma_resolve_route(id, (int)arguments->number);
	case FUZZ__ARGUMENTS__CALL__CREATE_QP:
		return create_qp(id, arguments);
	case FUZZ__ARGUMENTS__CALL__CONNECT:
		return rdma_connect(id, param_of(arguments, &param));
	case FUZZ__ARGUMENTS__CALL__ACCEPT:
		return rdma_accept(id, param_of(arguments, &param));
	case FUZZ__ARGUMENTS__CALL__REJECT:
		return rdma_reject(id, pattern, (uint8_t)arguments->length);
	case FUZZ__ARGUMENTS__CALL__ESTABLISH:
		return rdma_establish(id);
	case FUZZ__ARGUMENTS__CALL__DISCONNECT:
		return rdma_disconnect(id);
	case FUZZ__ARGUMENTS__CALL__JOIN:
		return rdma_join_multicast_ex(
			id,
			&(struct rdma_cm_join_mc_attr_ex){ arguments->mask ^ 3, arguments->flags,
							   ADDRESS(arguments->address) },
			pattern);
	case FUZZ__ARGUMENTS__CALL__LEAVE:
		return rdma_leave_multicast(id, ADDRESS(arguments->address));
	case FUZZ__ARGUMENTS__CALL__OPTION:
		return set_option(id, arguments);
	case FUZZ__ARGUMENTS__CALL__MIGRATE:
		return is_awaited(id) ? 0 : rdma_migrate_id(id, channel_of(arguments->other));
	case FUZZ__ARGUMENTS__CALL__GET_REQUEST:
		return get_request(id);
	case FUZZ__ARGUMENTS__CALL__CREATE_SRQ:
		return rdma_create_srq(
			id, NULL,
			&(struct ibv_srq_init_attr){ .attr.max_wr = (uint32_t)arguments->length });
	case FUZZ__ARGUMENTS__CALL__DESTROY_QP:
		forget(QP, id->qp);
		rdma_destroy_qp(id);
		return 0;
	default:
		return rdma_init_qp_attr(
			id, &(struct ibv_qp_attr){ .qp_state = (uint32_t)arguments->number },
			&mask);
	}
}

static void use_id(const Fuzz__Arguments *arguments)
{
	struct rdma_cm_id *id = pick(ID, arguments->object);

	if (id && succeeds(call_on(id, arguments)) && id->event)
		check_event(id->event);
}

verbs_call *cm_call(Fuzz__VerbsStep__StepCase step)
{
	return step == STEP(ID)		 ? create_id
	       : step == STEP(ENDPOINT)	 ? create_endpoint
	       : step == STEP(CM_EVENTS) ? take_events
					 : use_id;
}
