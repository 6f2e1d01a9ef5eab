/* For the tests of UD QPs and address handles. */
#pragma once

#include "tests/integration/queue/qp-helpers.h"

#define QKEY 0x1234
/* A receive of a UD QP begins with room for the route header. */
#define GRH_BYTES sizeof(struct ibv_grh)
#define GROUP_LID 0xc001

static inline union ibv_gid group_gid(uint8_t number)
{
	return (union ibv_gid){ .raw = { 0xff, 0x0e, [15] = number } };
}

/* More fields of rbk_qp_opts may follow. */
#define make_ud_end(session, ...)                                                                  \
	({                                                                                         \
		require_ib_transport("UD QPs");                                                    \
		make_end(session,                                                                  \
			 RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UD, .qkey = QKEY, __VA_ARGS__));    \
	})

/* The address of the device that the end is on. */
static inline struct ibv_ah_attr address_of(const struct end *end)
{
	return attributes_towards(end->session, end->qp).ah_attr;
}

static inline struct ibv_ah *make_ah(const struct end *from, struct ibv_ah_attr address)
{
	struct ibv_ah *ah;

	assert_ok(rbk_ah_create(from->qp->pd, &address, &ah));
	return ah;
}

static inline struct ibv_send_wr *make_datagram(const struct end *from, uint32_t length,
						struct ibv_ah *ah, uint32_t qpn)
{
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, from, length, &from->region);

	request->wr.ud.ah = ah;
	request->wr.ud.remote_qpn = qpn;
	request->wr.ud.remote_qkey = QKEY;
	return request;
}

static inline void assert_datagram_arrives(const struct end *from, struct ibv_ah *ah,
					   const struct end *to)
{
	static unsigned seed;

	fill_pattern(from->bytes, 100, ++seed);
	post_receive(to, 1, 0, 256);
	post(from, make_datagram(from, 100, ah, to->qp->qp_num));
	expect_success(from->qp->send_cq);

	struct ibv_wc wc = expect_success(to->qp->recv_cq);
	assert_int_equal(wc.byte_len, GRH_BYTES + 100);
	assert_int_equal(wc.src_qp, from->qp->qp_num);
	assert_pattern(to->bytes + GRH_BYTES, 100, seed);
}
