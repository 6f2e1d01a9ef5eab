#include "proto/driver/rxe.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>

#include "proto/pausable-lock.h"
#include "proto/qp.h"
#include "proto/uverbs.h"

#define SLOT_SHIFT_MAX 20

_Static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc),
	       "completions are copied whole");
_Static_assert(sizeof(struct ibv_sge) == sizeof(struct rxe_sge), "SGEs are copied whole");

static bool has_sound_layout(const struct rxe_ring *ring, uint64_t slot_size)
{
	uint64_t slots = ring->mask + 1ULL;

	return ring->slot_shift <= SLOT_SHIFT_MAX && 1ULL << ring->slot_shift >= slot_size &&
	       !(slots & ring->mask) &&
	       sizeof(*ring->shared) + (slots << ring->slot_shift) <= ring->size;
}

/* Maps a ring whose slots must hold `slot_size` bytes. */
static int map_ring(struct rxe_ring *ring, int context_fd, const Rbk__Ring *wire,
		    uint64_t slot_size, struct error *error)
{
	if (!wire || wire->size < sizeof(*ring->shared))
		return reply_malformed(error, "does not say where a ring is");
	ring->shared =
		driver_map(context_fd, wire->offset, wire->size, PROT_READ | PROT_WRITE, error);
	if (!ring->shared)
		return error_result(error);
	ring->size = wire->size;
	ring->mask = ring->shared->index_mask;
	ring->slot_shift = ring->shared->log2_elem_size;
	if (!has_sound_layout(ring, slot_size))
		return reply_malformed(error, "has a ring that is too small for its queue");
	return 0;
}

static void unmap_ring(struct rxe_ring *ring)
{
	if (ring->shared)
		munmap(ring->shared, ring->size);
}

int rxe_attach_cq(void *state, const Rbk__Cq *wire, const struct queue_source *source,
		  struct error *error)
{
	struct rxe_cq *cq = state;

	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	cq->context_fd = source->context_fd;
	cq->handle = wire->handle;
	return map_ring(&cq->ring, cq->context_fd, wire->ring, sizeof(struct ib_uverbs_wc), error);
}

void rxe_detach_cq(void *state)
{
	unmap_ring(&((struct rxe_cq *)state)->ring);
}

static uint64_t recv_slot_size(uint64_t sge_count)
{
	return sizeof(struct rxe_recv_wqe) + sge_count * sizeof(struct rxe_sge);
}

void rxe_pause_cq(void *state, bool paused)
{
	struct rxe_cq *cq = state;

	set_paused(&cq->lock, &cq->paused, paused);
}

int rxe_move_cq(void *state, const Rbk__Cq *wire, struct error *error)
{
	struct rxe_cq *cq = state;
	struct rxe_ring ring = { 0 };
	int result =
		map_ring(&ring, cq->context_fd, wire->ring, sizeof(struct ib_uverbs_wc), error);

	unmap_ring(result < 0 ? &ring : &cq->ring);
	if (result == 0)
		cq->ring = ring;
	return result;
}

int rxe_attach_qp(void *state, const struct qp_parts *parts, const Rbk__Qp *wire,
		  const struct queue_source *source, struct error *error)
{
	struct ibv_qp_cap cap = qp_caps_from_wire(wire->caps);
	uint64_t send_list = (uint64_t)cap.max_send_sge * sizeof(struct rxe_sge);
	uint64_t send_slot = sizeof(struct rxe_send_wqe) + MAX(send_list, cap.max_inline_data);
	struct rxe_qp *qp = state;

	qp->context_fd = source->context_fd;
	qp->handle = wire->handle;
	if (map_ring(&qp->send, qp->context_fd, wire->send_ring, send_slot, error) < 0)
		return error_result(error);
	if (parts->srq)
		return 0;
	return map_ring(&qp->recv, qp->context_fd, wire->recv_ring,
			recv_slot_size(cap.max_recv_sge), error);
}

void rxe_detach_qp(void *state, bool forked)
{
	struct rxe_qp *qp = state;

	(void)forked;
	unmap_ring(&qp->send);
	unmap_ring(&qp->recv);
}

int rxe_attach_srq(void *state, const Rbk__Srq *wire, const struct queue_source *source,
		   struct error *error)
{
	return map_ring(&((struct rxe_srq *)state)->ring, source->context_fd, wire->ring,
			recv_slot_size(wire->sge), error);
}

void rxe_detach_srq(void *state)
{
	unmap_ring(&((struct rxe_srq *)state)->ring);
}

/* A post of no requests makes the kernel look at the ring. */
int rxe_ring_sends(void *state)
{
	const struct rxe_qp *qp = state;
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send command = {
		.qp_handle = qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	struct uverbs_call call = { IB_USER_VERBS_CMD_POST_SEND, UVERBS_IN(command),
				    UVERBS_OUT(response) };

	return uverbs_invoke(qp->context_fd, RDMA_DRIVER_RXE, &call);
}

/*
 * rxe has no doorbell for receives, and flushes them only as a QP is moved to the error state. The
 * query comes first since the handle may by now be that of another session's QP.
 */
bool rxe_flush_recvs(void *state)
{
	const struct rxe_qp *qp = state;
	struct ib_uverbs_query_qp query = { .qp_handle = qp->handle, .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_query_qp_resp found = { 0 };
	struct ib_uverbs_modify_qp modify = { .qp_handle = qp->handle,
					      .attr_mask = IBV_QP_STATE,
					      .qp_state = IBV_QPS_ERR };

	uverbs_invoke(qp->context_fd, RDMA_DRIVER_RXE,
		      &(struct uverbs_call){ IB_USER_VERBS_CMD_QUERY_QP, UVERBS_IN(query),
					     UVERBS_OUT(found) });
	/* An SRQ's receives are not flushed, and each move would raise another event. */
	if (found.qp_state == IBV_QPS_ERR && qp->recv.shared)
		uverbs_invoke(
			qp->context_fd, RDMA_DRIVER_RXE,
			&(struct uverbs_call){ IB_USER_VERBS_CMD_MODIFY_QP, UVERBS_IN(modify) });
	return found.qp_state == IBV_QPS_ERR;
}

int rxe_poll(void *state, int capacity, struct ibv_wc *wc)
{
	struct rxe_cq *cq = state;
	const void *entry;
	int count = 0;

	lock_when_resumed(&cq->lock, &cq->paused);
	while (count < capacity && (entry = rxe_ring_oldest(&cq->ring))) {
		memcpy(&wc[count++], entry, sizeof(*wc));
		rxe_ring_consume(&cq->ring);
	}
	pthread_spin_unlock(&cq->lock);
	return count;
}

int rxe_arm(void *state, bool solicited_only)
{
	const struct rxe_cq *cq = state;
	struct ib_uverbs_req_notify_cq command = { cq->handle, solicited_only };
	struct uverbs_call call = { IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, UVERBS_IN(command) };

	return uverbs_invoke(cq->context_fd, RDMA_DRIVER_RXE, &call);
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

/* The kernel leaves the status in the slot, which tells apart requests that share an id. */
bool rxe_find_failed_send(void *state, const struct ibv_wc *wc, struct sent_request *request)
{
	const struct rxe_ring *ring = &((struct rxe_qp *)state)->send;
	uint32_t newest = ring->shared->producer_index - 1;

	for (uint64_t age = 0; age <= ring->mask; age++) {
		const struct rxe_send_wqe *wqe = rxe_ring_slot(ring, newest - (uint32_t)age);

		if (wqe->wr.wr_id == wc->wr_id && failed_with(wqe, wc->status)) {
			*request = read_send(wqe);
			return true;
		}
	}
	return false;
}
