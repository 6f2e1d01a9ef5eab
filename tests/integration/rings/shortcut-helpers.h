/* For tests of the requests that a client of `local` carries out itself. */
#pragma once

#include "lib/queue/relay.h"
#include "tests/support/support.h"

/* It leaves the CQ unarmed, as rbk_cq_wait() may not. */
static inline struct ibv_wc poll_next(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
	return wc;
}

static inline uint32_t count_relayed(const struct end *from)
{
	return container_of(qp_of(from->qp), struct relay_qp, base)->send.posted;
}

/* Carries out a signalled request, and gives whether the daemon had no part in it. */
static inline bool takes_shortcut(const struct end *from, struct ibv_send_wr *request)
{
	uint32_t relayed = count_relayed(from);

	post(from, request);
	assert_int_equal(poll_next(from->qp->send_cq).status, IBV_WC_SUCCESS);
	return count_relayed(from) == relayed;
}

/* Repeats a request on 8 bytes until its keys have been granted. */
static inline void await_shortcut(enum ibv_wr_opcode opcode, const struct end *from,
				  const struct rbk_descriptor *to)
{
	struct ibv_send_wr *request = make_request(opcode, from, 8, to);

	wait_until(takes_shortcut(from, request));
}

/* Each ping lets the answer to a request for a grant arrive, as a rule. */
static inline void assert_stays_relayed(const struct end *from, const struct rbk_descriptor *to)
{
	struct ring_qp *ring = container_of(qp_of(from->qp), struct relay_qp, base)->ring;

	for (int i = 0; i < 20; i++) {
		assert_false(takes_shortcut(from, make_request(IBV_WR_RDMA_READ, from, 8, to)));
		assert_ok(rbk_ping(from->session));
	}
	/* Else ending the key would wait for this poster. */
	for (int slot = 0; slot < RING_GRANTS; slot++)
		assert_int_not_equal(ring_load(&ring->granted[slot]), to->rkey);
}
