/* For the tests that tune QPs, connect them by hand, or move them from state to state. */
#pragma once

#include "tests/support/support.h"

#define TUNING(...) RBK_OPTS(rbk_connect_opts, __VA_ARGS__)

#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                                                     \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |            \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                                     \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |     \
	 IBV_QP_MAX_QP_RD_ATOMIC)

/* What a QP of this type needs for the usual move to that state. */
static inline int usual_mask(enum ibv_qp_type type, enum ibv_qp_state to)
{
	static const int masks[][IBV_QPS_ERR + 1] = {
		[IBV_QPT_RC] = { 0, TO_INIT, TO_RTR, TO_RTS },
		[IBV_QPT_UC] = { 0, TO_INIT,
				 TO_RTR & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
				 IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0,
				 IBV_QP_SQ_PSN },
	};

	return masks[type][to] | IBV_QP_STATE;
}

static inline struct pair unconnected_pair(void)
{
	struct rbk_session *session = open_session();

	return (struct pair){ make_end(session, NULL), make_end(session, NULL) };
}

static inline struct rbk_endpoint endpoint_of(struct ibv_qp *qp,
					      const struct rbk_connect_opts *opts)
{
	struct rbk_endpoint endpoint;

	assert_ok(rbk_qp_endpoint(qp, opts, &endpoint));
	return endpoint;
}

static inline void join_by_hand(const struct pair *pair, const struct rbk_connect_opts *a_opts,
				const struct rbk_connect_opts *b_opts)
{
	struct rbk_endpoint a = endpoint_of(pair->a.qp, a_opts),
			    b = endpoint_of(pair->b.qp, b_opts);

	assert_ok(rbk_qp_connect(pair->a.qp, &b));
	assert_ok(rbk_qp_connect(pair->b.qp, &a));
}

static inline struct pair pair_by_hand(const struct rbk_connect_opts *a_opts,
				       const struct rbk_connect_opts *b_opts)
{
	struct pair pair = unconnected_pair();

	join_by_hand(&pair, a_opts, b_opts);
	return pair;
}

/* `a` connects to a listener at `address`, and `b` accepts. */
static inline struct pair pair_by_cm(const char *address, const struct rbk_connect_opts *a_opts,
				     const struct rbk_connect_opts *b_opts)
{
	struct pair pair = unconnected_pair();
	struct rbk_listener *listener;

	assert_ok(rbk_listen(pair.b.session, address, NULL, &listener));
	assert_ok(rbk_connect_async(pair.a.qp, rbk_listener_address(listener), a_opts, NULL));
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, b_opts));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	return pair;
}

static inline void assert_data_moves_both_ways(const struct pair *pair)
{
	assert_data_moves(pair);
	assert_data_moves(&(struct pair){ pair->b, pair->a });
}

/* The index of a GID in the table of the session's device. */
static inline uint8_t index_of_gid(struct rbk_session *session, const union ibv_gid *gid)
{
	uint32_t count = MIN(device_info(session).gid_count, 256U);
	struct ibv_gid_entry entry;

	for (uint32_t i = 0; i < count; i++)
		if (rbk_device_gid(session, NULL, i, &entry) == 0 &&
		    !memcmp(entry.gid.raw, gid->raw, sizeof(gid->raw)))
			return (uint8_t)i;
	fail_test("the device does not have the endpoint's GID");
}

/* A valid value for every attribute, with `peer`, on the same device, as the destination. */
static inline struct ibv_qp_attr attributes_towards(struct rbk_session *session,
						    struct ibv_qp *peer)
{
	struct rbk_endpoint endpoint = endpoint_of(peer, NULL);
	uint8_t port = (uint8_t)device_info(session).port;
	struct ibv_ah_attr vector = {
		.grh = { .dgid = endpoint.gid,
			 .sgid_index = index_of_gid(session, &endpoint.gid),
			 .hop_limit = 64 },
		.dlid = endpoint.lid,
		.is_global = 1,
		.port_num = port,
	};

	return (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_512,
		.path_mig_state = IBV_MIG_MIGRATED,
		.rq_psn = 7,
		.sq_psn = 7,
		.dest_qp_num = peer->qp_num,
		.qp_access_flags = REMOTE_ALL,
		.cap = { 1, 1, 1, 1, 0 },
		.ah_attr = vector,
		.alt_ah_attr = vector,
		.max_rd_atomic = 2,
		.max_dest_rd_atomic = 2,
		.min_rnr_timer = 12,
		.port_num = port,
		.timeout = 17,
		.retry_cnt = 6,
		.rnr_retry = 5,
		.alt_port_num = port,
		.alt_timeout = 17,
	};
}
