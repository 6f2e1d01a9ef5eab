/* Peers that do not finish connecting. */
#pragma once

#include <netdb.h>
#include <rdma/rdma_cma.h>

#include "tests/support/support.h"

/* Starts connections from new QPs, and waits for none of them. */
static inline void start_connecting(struct rbk_session *session, const char *address, size_t count)
{
	struct ibv_cq *cq = make_cq(session, 1);

	for (size_t i = 0; i < count; i++) {
		struct ibv_qp *qp =
			make_qp(session, .send_cq = cq, .send_depth = 1, .recv_depth = 1);

		assert_ok(rbk_connect_async(qp, address,
					    RBK_OPTS(rbk_connect_opts, .timeout_ms = WAIT_LIMIT_MS),
					    NULL));
	}
}

static inline void await_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	assert_true(is_readable(id->channel->fd, WAIT_LIMIT_MS));
	assert_sys(rdma_get_cm_event(id->channel, &event));
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	assert_sys(rdma_ack_cm_event(event));
}

/*
 * Asks a listener of this host for a connection to a QP that does not exist. Unlike the daemon,
 * it leaves the last step of the handshake to the test. NEEDS_VERBS. Call it in a child,
 * since librdmacm keeps a context for as long as the process lives.
 */
static inline struct rdma_cm_id *start_handshake(struct rbk_session *session, const char *address)
{
	/* A number that is already connecting would be taken for a stale connection. */
	static uint32_t qpn = 0xffff00;
	struct rdma_conn_param offer = { .qp_num = ++qpn,
					 .private_data = "\xff\n%n\033",
					 .private_data_len = 5 };
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct addrinfo *peer;
	struct rdma_cm_id *id;

	assert_non_null(channel);
	assert_int_equal(getaddrinfo(device_info(session).address, format("%u", port_of(address)),
				     &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &peer),
			 0);
	assert_sys(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	assert_sys(rdma_resolve_addr(id, NULL, peer->ai_addr, WAIT_LIMIT_MS));
	freeaddrinfo(peer);
	await_cm_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_sys(rdma_resolve_route(id, WAIT_LIMIT_MS));
	await_cm_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	assert_sys(rdma_connect(id, &offer));
	return id;
}

static inline void abandon_handshake(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	assert_sys(rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}
