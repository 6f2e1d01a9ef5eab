/* The direct data path on Soft-RoCE: the driver's own rings, and a doorbell by ioctl. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>

#include "lib/datapath/datapath.h"
#include "lib/datapath/posting.h"
#include "lib/datapath/rxe-ring.h"
#include "proto/uverbs.h"

_Static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc),
	       "completions are copied whole");
_Static_assert(sizeof(struct ibv_sge) == sizeof(struct rxe_sge), "SGEs are copied whole");

struct rxe_cq {
	struct cq base;
	struct rxe_ring ring;
};

struct rxe_qp {
	struct qp base;
	struct rxe_ring send;
	struct rxe_ring recv;
};

static struct rxe_cq *rxe_cq_of(struct cq *cq)
{
	return container_of(cq, struct rxe_cq, base);
}

static struct rxe_qp *rxe_qp_of(struct qp *qp)
{
	return container_of(qp, struct rxe_qp, base);
}

static int attach_cq(struct cq *cq, const Rbk__Cq *wire, int ring_fd, struct error *error)
{
	return rxe_ring_map(&rxe_cq_of(cq)->ring, ring_fd, wire->ring, sizeof(struct ib_uverbs_wc),
			    error);
}

static void detach_cq(struct cq *cq)
{
	rxe_ring_unmap(&rxe_cq_of(cq)->ring);
}

static int attach_qp(struct qp *qp, const Rbk__Qp *wire, int ring_fd, struct error *error)
{
	uint64_t send_list = (uint64_t)qp->cap.max_send_sge * sizeof(struct rxe_sge);
	uint64_t recv_list = (uint64_t)qp->cap.max_recv_sge * sizeof(struct rxe_sge);
	uint64_t send_slot = sizeof(struct rxe_send_wqe) + MAX(send_list, qp->cap.max_inline_data);
	uint64_t recv_slot = sizeof(struct rxe_recv_wqe) + recv_list;

	if (rxe_ring_map(&rxe_qp_of(qp)->send, ring_fd, wire->send_ring, send_slot, error) < 0)
		return -error->errnum;
	return rxe_ring_map(&rxe_qp_of(qp)->recv, ring_fd, wire->recv_ring, recv_slot, error);
}

static void detach_qp(struct qp *qp)
{
	rxe_ring_unmap(&rxe_qp_of(qp)->send);
	rxe_ring_unmap(&rxe_qp_of(qp)->recv);
}

static void start_transfer(struct rxe_dma_info *dma, int sge_count, uint32_t length)
{
	dma->length = length;
	dma->resid = length;
	dma->cur_sge = 0;
	dma->num_sge = (uint32_t)sge_count;
	dma->sge_offset = 0;
}

static void copy_sges(struct rxe_dma_info *dma, const struct ibv_sge *list, int count)
{
	for (int i = 0; i < count; i++)
		memcpy(&dma->sge[i], &list[i], sizeof(*list));
}

static void write_bind(struct rxe_send_wr *to, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	to->wr.mw.addr = info->addr;
	to->wr.mw.length = info->length;
	to->wr.mw.mr_lkey = info->mr ? info->mr->lkey : 0;
	to->wr.mw.mw_rkey = wr->bind_mw.mw->rkey;
	to->wr.mw.rkey = wr->bind_mw.rkey;
	to->wr.mw.access = info->mw_access_flags;
}

static inline void write_send(void *slot, const struct ibv_send_wr *wr, uint32_t length)
{
	struct rxe_send_wqe *wqe = slot;

	memset(wqe, 0, sizeof(*wqe));
	wqe->wr.wr_id = wr->wr_id;
	wqe->wr.opcode = wr->opcode;
	wqe->wr.send_flags = wr->send_flags;
	wqe->wr.ex.imm_data = wr->imm_data;
	if (opcode_is_atomic(wr->opcode)) {
		wqe->iova = wqe->wr.wr.atomic.remote_addr = wr->wr.atomic.remote_addr;
		wqe->wr.wr.atomic.compare_add = wr->wr.atomic.compare_add;
		wqe->wr.wr.atomic.swap = wr->wr.atomic.swap;
		wqe->wr.wr.atomic.rkey = wr->wr.atomic.rkey;
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		write_bind(&wqe->wr, wr);
	} else {
		wqe->iova = wqe->wr.wr.rdma.remote_addr = wr->wr.rdma.remote_addr;
		wqe->wr.wr.rdma.rkey = wr->wr.rdma.rkey;
	}
	start_transfer(&wqe->dma, wr->num_sge, length);
	if (wr->send_flags & IBV_SEND_INLINE)
		copy_inline(wqe->dma.inline_data, wr);
	else
		copy_sges(&wqe->dma, wr->sg_list, wr->num_sge);
}

static inline void write_recv(void *slot, const struct ibv_recv_wr *wr, uint32_t length)
{
	struct rxe_recv_wqe *wqe = slot;

	wqe->wr_id = wr->wr_id;
	start_transfer(&wqe->dma, wr->num_sge, length);
	copy_sges(&wqe->dma, wr->sg_list, wr->num_sge);
}

/* A post of no requests makes the driver look at the ring. */
static inline int ring_doorbell(struct qp *qp)
{
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send command = {
		.qp_handle = qp->verbs.handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	struct uverbs_call call = { IB_USER_VERBS_CMD_POST_SEND, UVERBS_IN(command),
				    UVERBS_OUT(response) };

	return uverbs_invoke(qp->device->fd, RDMA_DRIVER_RXE, &call);
}

static inline void *vacant_send(struct qp *qp)
{
	return rxe_ring_vacant(&rxe_qp_of(qp)->send);
}

static inline void publish_send(struct qp *qp, void *slot)
{
	(void)slot;
	rxe_ring_publish(&rxe_qp_of(qp)->send);
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	static const struct posting how = { vacant_send, .write_send = write_send, publish_send,
					    ring_doorbell };
	struct qp *qp = qp_of(verbs);

	return post_sends(&how, qp, &rxe_qp_of(qp)->send.lock, wr, bad_wr);
}

static inline void *vacant_recv(struct qp *qp)
{
	return rxe_ring_vacant(&rxe_qp_of(qp)->recv);
}

static inline void publish_recv(struct qp *qp, void *slot)
{
	(void)slot;
	rxe_ring_publish(&rxe_qp_of(qp)->recv);
}

/*
 * rxe has no doorbell for receives, and flushes them only as a QP is moved to the error state. The
 * query comes first since the handle may by now be that of another session's QP.
 */
static COLD bool flush_receives(struct qp *qp)
{
	struct ib_uverbs_query_qp query = { .qp_handle = qp->verbs.handle,
					    .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_query_qp_resp found = { 0 };
	struct ib_uverbs_modify_qp modify = { .qp_handle = qp->verbs.handle,
					      .attr_mask = IBV_QP_STATE,
					      .qp_state = IBV_QPS_ERR };

	uverbs_invoke(qp->device->fd, RDMA_DRIVER_RXE,
		      &(struct uverbs_call){ IB_USER_VERBS_CMD_QUERY_QP, UVERBS_IN(query),
					     UVERBS_OUT(found) });
	if (found.qp_state == IBV_QPS_ERR)
		uverbs_invoke(
			qp->device->fd, RDMA_DRIVER_RXE,
			&(struct uverbs_call){ IB_USER_VERBS_CMD_MODIFY_QP, UVERBS_IN(modify) });
	return found.qp_state == IBV_QPS_ERR;
}

static inline int flush_if_failed(struct qp *qp)
{
	bool suspect =
		__atomic_load_n(&qp->seems_failed, __ATOMIC_RELAXED) || qp_state(qp) == IBV_QPS_ERR;

	/* The sign may have been a completion from before a reset. */
	if (suspect && !flush_receives(qp))
		__atomic_store_n(&qp->seems_failed, false, __ATOMIC_RELAXED);
	return 0;
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	static const struct posting how = { vacant_recv, .write_recv = write_recv, publish_recv,
					    flush_if_failed };
	struct qp *qp = qp_of(verbs);

	return post_recvs(&how, qp, &rxe_qp_of(qp)->recv.lock, wr, bad_wr);
}

static int poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc)
{
	struct rxe_cq *cq = rxe_cq_of(cq_of(verbs));
	const void *entry;
	int count = 0;

	if (!can_poll(&cq->base, capacity, wc))
		return refuse_poll(&cq->base, capacity);

	pthread_spin_lock(&cq->ring.lock);
	while (count < capacity && (entry = rxe_ring_oldest(&cq->ring))) {
		memcpy(&wc[count++], entry, sizeof(*wc));
		rxe_ring_consume(&cq->ring);
	}
	pthread_spin_unlock(&cq->ring.lock);
	return finish_poll(&cq->base, wc, count);
}

static int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct ib_uverbs_req_notify_cq command = { verbs->handle, solicited_only != 0 };
	struct uverbs_call call = { IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, UVERBS_IN(command) };
	struct cq *cq = cq_of(verbs);

	if (!*cq->original)
		return refuse_forked("ibv_req_notify_cq");

	int result = uverbs_invoke(cq->device->fd, RDMA_DRIVER_RXE, &call);
	return result < 0 ? refuse_command("ibv_req_notify_cq", -result) : 0;
}

static struct sent_request read_send(const struct rxe_send_wqe *wqe)
{
	enum ibv_wr_opcode opcode = (enum ibv_wr_opcode)wqe->wr.opcode;

	if (opcode_is_atomic(opcode))
		return (struct sent_request){ opcode, wqe->wr.wr.atomic.rkey,
					      wqe->wr.wr.atomic.remote_addr, ATOMIC_SIZE };
	return (struct sent_request){ opcode, wqe->wr.wr.rdma.rkey, wqe->wr.wr.rdma.remote_addr,
				      wqe->dma.length };
}

/* If the peer refuses a request that is only part sent, Linux 6.1 then marks its slot flushed. */
static bool failed_with(const struct rxe_send_wqe *wqe, enum ibv_wc_status status)
{
	bool part_sent = wqe->dma.resid && wqe->dma.resid < wqe->dma.length;
	bool refused = status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
		       status == IBV_WC_REM_OP_ERR;

	return wqe->status == status ||
	       (refused && part_sent && wqe->status == IBV_WC_WR_FLUSH_ERR);
}

/* The driver leaves the status in the slot, which tells apart requests that share an id. */
static bool find_failed_send(struct qp *qp, const struct ibv_wc *wc, struct sent_request *request)
{
	struct rxe_ring *ring = &rxe_qp_of(qp)->send;
	bool found = false;

	pthread_spin_lock(&ring->lock);
	uint32_t newest = ring->shared->producer_index - 1;
	for (uint64_t age = 0; age <= ring->mask && !found; age++) {
		const struct rxe_send_wqe *wqe = rxe_ring_slot(ring, newest - (uint32_t)age);

		found = wqe->wr.wr_id == wc->wr_id && failed_with(wqe, wc->status);
		if (found)
			*request = read_send(wqe);
	}
	pthread_spin_unlock(&ring->lock);
	return found;
}

const struct datapath rxe_datapath = {
	.name = "rxe",
	.cq_size = sizeof(struct rxe_cq),
	.qp_size = sizeof(struct rxe_qp),
	.attach_cq = attach_cq,
	.detach_cq = detach_cq,
	.attach_qp = attach_qp,
	.detach_qp = detach_qp,
	.post_send = post_send,
	.post_recv = post_recv,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.flush_receives = flush_receives,
	.find_failed_send = find_failed_send,
};
