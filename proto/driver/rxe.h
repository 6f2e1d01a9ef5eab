/* The driver for Soft-RoCE: the kernel's own rings, and a doorbell by ioctl. */
#pragma once

#include <pthread.h>

#include "proto/driver/driver.h"
#include "proto/driver/rxe-ring.h"

struct rxe_cq {
	pthread_spinlock_t lock;
	struct rxe_ring ring;
	int context_fd;
	uint32_t handle;
	bool paused;
};

struct rxe_qp {
	struct rxe_ring send;
	struct rxe_ring recv;
	int context_fd;
	uint32_t handle;
};

struct rxe_srq {
	struct rxe_ring ring;
};

int rxe_attach_cq(void *state, const Rbk__Cq *wire, const struct queue_source *source,
		  struct error *error);
void rxe_detach_cq(void *state);
void rxe_pause_cq(void *state, bool paused);
int rxe_move_cq(void *state, const Rbk__Cq *wire, struct error *error);
int rxe_attach_qp(void *state, const struct qp_parts *parts, const Rbk__Qp *wire,
		  const struct queue_source *source, struct error *error);
void rxe_detach_qp(void *state, bool forked);
int rxe_attach_srq(void *state, const Rbk__Srq *wire, const struct queue_source *source,
		   struct error *error);
void rxe_detach_srq(void *state);
int rxe_ring_sends(void *state);
bool rxe_flush_recvs(void *state);
bool rxe_find_failed_send(void *state, const struct ibv_wc *wc, struct sent_request *request);
int rxe_poll(void *state, int capacity, struct ibv_wc *wc);
int rxe_arm(void *state, bool solicited_only);

static inline bool rxe_send_has_room(void *qp)
{
	return rxe_ring_has_room(&((struct rxe_qp *)qp)->send);
}

static inline uint32_t rxe_send_room(void *qp)
{
	return rxe_ring_room(&((struct rxe_qp *)qp)->send);
}

static inline bool rxe_recv_has_room(void *qp)
{
	return rxe_ring_has_room(&((struct rxe_qp *)qp)->recv);
}

static inline bool rxe_srq_has_room(void *srq)
{
	return rxe_ring_has_room(&((struct rxe_srq *)srq)->ring);
}

static inline void rxe_start_transfer(struct rxe_dma_info *dma, int sge_count, uint32_t length)
{
	dma->length = length;
	dma->resid = length;
	dma->cur_sge = 0;
	dma->num_sge = (uint32_t)sge_count;
	dma->sge_offset = 0;
}

static inline void rxe_copy_sges(struct rxe_dma_info *dma, const struct ibv_sge *list, int count)
{
	for (int i = 0; i < count; i++)
		memcpy(&dma->sge[i], &list[i], sizeof(*list));
}

static inline void rxe_write_bind(struct rxe_send_wr *to, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	to->wr.mw.addr = info->addr;
	to->wr.mw.length = info->length;
	to->wr.mw.mr_lkey = info->mr ? info->mr->lkey : 0;
	to->wr.mw.mw_rkey = wr->bind_mw.mw->rkey;
	to->wr.mw.rkey = wr->bind_mw.rkey;
	to->wr.mw.access = info->mw_access_flags;
}

/* The kernel keeps the address, and finds it by the AH's number when it sends. */
static inline void rxe_write_destination(struct rxe_send_wr *to, const struct ibv_send_wr *wr,
					 const struct rxe_create_ah_resp *address)
{
	to->wr.ud.remote_qpn = wr->wr.ud.remote_qpn;
	to->wr.ud.remote_qkey = wr->wr.ud.remote_qkey;
	to->wr.ud.ah_num = address->ah_num;
}

static inline void rxe_write_remote(struct rxe_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->iova = wqe->wr.wr.rdma.remote_addr = wr->wr.rdma.remote_addr;
	wqe->wr.wr.rdma.rkey = wr->wr.rdma.rkey;
}

static ALWAYS_INLINE struct rxe_send_wqe *rxe_begin_wqe(const struct rxe_ring *ring,
							const struct ibv_send_wr *wr)
{
	struct rxe_send_wqe *wqe = rxe_ring_vacant(ring);

	memset(wqe, 0, sizeof(*wqe));
	wqe->wr.wr_id = wr->wr_id;
	wqe->wr.opcode = wr->opcode;
	wqe->wr.send_flags = wr->send_flags;
	wqe->wr.ex.imm_data = wr->imm_data;
	return wqe;
}

static ALWAYS_INLINE void rxe_write_send(void *qp, const struct ibv_send_wr *wr, uint32_t length,
					 const void *address)
{
	struct rxe_ring *ring = &((struct rxe_qp *)qp)->send;
	struct rxe_send_wqe *wqe = rxe_begin_wqe(ring, wr);

	if (address) {
		rxe_write_destination(&wqe->wr, wr, address);
	} else if (opcode_is_atomic(wr->opcode)) {
		wqe->iova = wqe->wr.wr.atomic.remote_addr = wr->wr.atomic.remote_addr;
		wqe->wr.wr.atomic.compare_add = wr->wr.atomic.compare_add;
		wqe->wr.wr.atomic.swap = wr->wr.atomic.swap;
		wqe->wr.wr.atomic.rkey = wr->wr.atomic.rkey;
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		rxe_write_bind(&wqe->wr, wr);
	} else {
		rxe_write_remote(wqe, wr);
	}
	rxe_start_transfer(&wqe->dma, wr->num_sge, length);
	if (wr->send_flags & IBV_SEND_INLINE || wr->opcode == IBV_WR_ATOMIC_WRITE)
		copy_inline(wqe->dma.inline_data, wr);
	else
		rxe_copy_sges(&wqe->dma, wr->sg_list, wr->num_sge);
	rxe_ring_publish(ring);
}

static ALWAYS_INLINE void rxe_write_plain(void *qp, const struct ibv_send_wr *wr, uint32_t length,
					  bool is_inline)
{
	struct rxe_ring *ring = &((struct rxe_qp *)qp)->send;
	struct rxe_send_wqe *wqe = rxe_begin_wqe(ring, wr);

	rxe_write_remote(wqe, wr);
	rxe_start_transfer(&wqe->dma, 1, length);
	if (is_inline)
		copy_short(wqe->dma.inline_data, (const void *)(uintptr_t)wr->sg_list->addr,
			   length);
	else
		rxe_copy_sges(&wqe->dma, wr->sg_list, 1);
	rxe_ring_publish(ring);
}

static ALWAYS_INLINE void rxe_append_recv(struct rxe_ring *ring, const struct ibv_recv_wr *wr,
					  uint32_t length)
{
	struct rxe_recv_wqe *wqe = rxe_ring_vacant(ring);

	wqe->wr_id = wr->wr_id;
	rxe_start_transfer(&wqe->dma, wr->num_sge, length);
	rxe_copy_sges(&wqe->dma, wr->sg_list, wr->num_sge);
	rxe_ring_publish(ring);
}

static ALWAYS_INLINE void rxe_write_recv(void *qp, const struct ibv_recv_wr *wr, uint32_t length)
{
	rxe_append_recv(&((struct rxe_qp *)qp)->recv, wr, length);
}

static inline void rxe_write_srq_recv(void *srq, const struct ibv_recv_wr *wr, uint32_t length)
{
	rxe_append_recv(&((struct rxe_srq *)srq)->ring, wr, length);
}

static const struct driver rxe_driver = {
	.cq_size = sizeof(struct rxe_cq),
	.qp_size = sizeof(struct rxe_qp),
	.srq_size = sizeof(struct rxe_srq),
	.attach_cq = rxe_attach_cq,
	.detach_cq = rxe_detach_cq,
	.pause_cq = rxe_pause_cq,
	.move_cq = rxe_move_cq,
	.attach_qp = rxe_attach_qp,
	.detach_qp = rxe_detach_qp,
	.attach_srq = rxe_attach_srq,
	.detach_srq = rxe_detach_srq,
	.send_has_room = rxe_send_has_room,
	.send_room = rxe_send_room,
	.write_send = rxe_write_send,
	.write_plain = rxe_write_plain,
	.recv_has_room = rxe_recv_has_room,
	.write_recv = rxe_write_recv,
	.srq_has_room = rxe_srq_has_room,
	.write_srq_recv = rxe_write_srq_recv,
	.ring_sends = rxe_ring_sends,
	.flush_recvs = rxe_flush_recvs,
	.find_failed_send = rxe_find_failed_send,
	.poll = rxe_poll,
	.arm = rxe_arm,
};
