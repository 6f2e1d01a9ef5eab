/* Mapping the queues of an mlx5 adapter. Nothing that the daemon says of them is taken on trust. */
#include "proto/driver/mlx5.h"

#include <sys/mman.h>

#include "proto/qp.h"

#ifdef HAVE_MLX5

#define DOORBELLS_END (MLX5_SEND_DOORBELL + sizeof(uint64_t))
#define RECV_SHIFT_MAX 12
/* A WQE gives its size in 6 bits. */
#define SEGMENTS_MAX 63

/* A later daemon may send more. */
static bool read_info(void *info, size_t size, const ProtobufCBinaryData *wire)
{
	if (wire->len >= size)
		memcpy(info, wire->data, size);
	return wire->len >= size;
}

static bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

int mlx5_map_doorbells(struct doorbell_page *page, const Rbk__Device *wire, int context_fd,
		       struct error *error)
{
	struct mlx5_context_info info;

	if (!read_info(&info, sizeof(info), &wire->driver) || info.uar_size < DOORBELLS_END)
		return reply_malformed(error, "does not say where the doorbells are");
	page->start = driver_map(context_fd, info.uar_offset, info.uar_size, PROT_WRITE, error);
	page->size = info.uar_size;
	return page->start ? 0 : error_result(error);
}

/* Maps rings of `ring_size` bytes and the record after them. Gives the record, or NULL. */
static struct mlx5_record *map_queue(int fd, uint64_t ring_size, uint32_t record_offset,
				     void **start, size_t *size, struct error *error)
{
	if (record_offset < ring_size || record_offset % _Alignof(struct mlx5_record)) {
		reply_malformed(error, "has a ring that is too small for its queue");
		return NULL;
	}
	*size = record_offset + sizeof(struct mlx5_record);
	*start = driver_map(fd, 0, *size, PROT_READ | PROT_WRITE, error);
	return *start ? (void *)((uint8_t *)*start + record_offset) : NULL;
}

int mlx5_attach_cq(void *state, const Rbk__Cq *wire, const struct queue_source *source,
		   struct error *error)
{
	uint64_t slots = wire->entries + 1ULL;
	struct mlx5_cq *cq = state;
	struct mlx5_cq_info info;
	void *start = NULL;

	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	if (!read_info(&info, sizeof(info), &wire->driver) || !is_power_of_two(slots))
		return reply_malformed(error, "has a CQ of an impossible size");
	cq->doorbells = source->doorbells;
	cq->mask = wire->entries;
	cq->number = info.number;
	cq->record = map_queue(source->ring_fd, slots * sizeof(*cq->entries), info.record_offset,
			       &start, &cq->size, error);
	cq->entries = start;
	return cq->record ? 0 : error_result(error);
}

void mlx5_detach_cq(void *state)
{
	struct mlx5_cq *cq = state;

	if (cq->entries)
		munmap(cq->entries, cq->size);
}

/* Posting counts requests, and relies on the ring to hold that many of the largest. */
static bool holds_sends(const struct mlx5_qp_info *info, const struct ibv_qp_cap *cap,
			enum ibv_qp_type type)
{
	uint64_t largest =
		mlx5_largest_wqe(type == IBV_QPT_UD, cap->max_send_sge, cap->max_inline_data);

	return is_power_of_two(info->send_blocks) && info->send_blocks <= MLX5_SLOTS_MAX &&
	       largest <= (uint64_t)SEGMENTS_MAX * MLX5_SEGMENT &&
	       largest * cap->max_send_wr <= (uint64_t)info->send_blocks * MLX5_BLOCK;
}

static bool has_slots(uint64_t slots, uint32_t shift, uint64_t segments)
{
	return is_power_of_two(slots) && slots <= MLX5_SLOTS_MAX && shift <= RECV_SHIFT_MAX &&
	       segments * MLX5_SEGMENT <= 1U << shift && slots << shift >= MLX5_BLOCK;
}

static bool holds_receives(const struct mlx5_qp_info *info, const struct ibv_qp_cap *cap,
			   bool has_srq)
{
	if (has_srq)
		return !info->recv_slots && !info->recv_shift;
	return has_slots(info->recv_slots, info->recv_shift, MAX(cap->max_recv_sge, 1)) &&
	       cap->max_recv_wr <= info->recv_slots;
}

static bool open_queue(struct mlx5_queue *queue, uint32_t slots, uint32_t depth,
		       uint32_t user_index)
{
	queue->mask = slots - 1;
	queue->depth = (uint16_t)depth;
	queue->requests = calloc(slots, sizeof(*queue->requests));
	return queue->requests && mlx5_cq_add(queue, user_index);
}

int mlx5_attach_qp(void *state, const struct qp_parts *parts, const Rbk__Qp *wire,
		   const struct queue_source *source, struct error *error)
{
	struct ibv_qp_cap cap = qp_caps_from_wire(wire->caps);
	struct mlx5_qp *qp = state;
	struct mlx5_qp_info info;

	if (!read_info(&info, sizeof(info), &wire->driver) ||
	    !holds_sends(&info, &cap, parts->type) || !holds_receives(&info, &cap, parts->srq))
		return reply_malformed(error, "has a ring that is too small for its queue");

	uint64_t recv_size = (uint64_t)info.recv_slots << info.recv_shift;
	qp->record = map_queue(source->ring_fd, recv_size + (uint64_t)info.send_blocks * MLX5_BLOCK,
			       info.record_offset, &qp->mapping, &qp->size, error);
	if (!qp->record)
		return error_result(error);
	qp->doorbells = source->doorbells;
	qp->srq = parts->srq;
	qp->number = wire->qpn;
	qp->number_word = htobe32(wire->qpn << 8);
	qp->recv_shift = info.recv_shift;
	/* The adapter knows no such setting of a QP. */
	qp->added_flags = info.signal_all ? IBV_SEND_SIGNALED : 0;
	qp->recv = (struct mlx5_queue){ .ring = qp->mapping, .qp = qp, .cq = parts->recv_cq };
	qp->send = (struct mlx5_queue){ .ring = qp->recv.ring + recv_size,
					.qp = qp,
					.cq = parts->send_cq };
	if (!open_queue(&qp->send, info.send_blocks, cap.max_send_wr, info.user_index) ||
	    !(qp->srq ? mlx5_cq_add(&qp->recv, info.user_index)
		      : open_queue(&qp->recv, info.recv_slots, cap.max_recv_wr, info.user_index)))
		return error_no_memory(error);
	return 0;
}

void mlx5_detach_qp(void *state, bool forked)
{
	struct mlx5_qp *qp = state;

	if (!forked) {
		mlx5_cq_remove(&qp->send);
		mlx5_cq_remove(&qp->recv);
	}
	free(qp->send.requests);
	free(qp->recv.requests);
	if (qp->mapping)
		munmap(qp->mapping, qp->size);
}

int mlx5_attach_srq(void *state, const Rbk__Srq *wire, const struct queue_source *source,
		    struct error *error)
{
	uint64_t slots = wire->depth + 1ULL;
	struct mlx5_srq *srq = state;
	struct mlx5_srq_info info;
	void *start = NULL;

	pthread_spin_init(&srq->tail_lock, PTHREAD_PROCESS_PRIVATE);
	if (!read_info(&info, sizeof(info), &wire->driver) ||
	    !has_slots(slots, info.shift, 1ULL + MAX(wire->sge, 1)))
		return reply_malformed(error, "has a ring that is too small for its queue");
	srq->mask = wire->depth;
	srq->tail = (uint16_t)wire->depth;
	srq->shift = info.shift;
	srq->record = map_queue(source->ring_fd, slots << info.shift, info.record_offset, &start,
				&srq->size, error);
	srq->ring = start;
	if (!srq->record)
		return error_result(error);
	srq->wr_ids = calloc(slots, sizeof(*srq->wr_ids));
	return srq->wr_ids ? 0 : error_no_memory(error);
}

void mlx5_detach_srq(void *state)
{
	struct mlx5_srq *srq = state;

	free(srq->wr_ids);
	if (srq->ring)
		munmap(srq->ring, srq->size);
}

/* The kernel resets the adapter's counts, and leaves the record and the CQs to user space. */
void mlx5_reset_qp(void *state)
{
	struct mlx5_qp *qp = state;

	mlx5_cq_forget(&qp->send);
	mlx5_cq_forget(&qp->recv);
	qp->next_block = 0;
	qp->record->words[MLX5_SND_DBR] = qp->record->words[MLX5_RCV_DBR] = 0;
}
#endif
