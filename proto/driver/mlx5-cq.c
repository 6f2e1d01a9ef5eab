/* Reading completions on mlx5, and asking for events. */
#include "proto/driver/mlx5.h"

#ifdef HAVE_MLX5

/* The words of a CQ's record, which mlx5dv.h does not name. */
#define RECORD_CONSUMED 0
#define RECORD_ARM 1
#define KEY_RECEIVES (1ULL << 63)

/* A QP's number can be given out again while completions of the old one wait, its index cannot. */
static inline uint64_t key_for(uint32_t user_index, uint32_t qpn, bool is_send)
{
	uint64_t mask = (uint64_t)MLX5_NUMBER_MASK << 32 | MLX5_NUMBER_MASK;

	return (((uint64_t)user_index << 32 | qpn) & mask) | (is_send ? 0 : KEY_RECEIVES);
}

static bool is_send_queue(const struct mlx5_queue *queue)
{
	return !(queue->key & KEY_RECEIVES);
}

bool mlx5_cq_add(struct mlx5_queue *queue, uint32_t user_index)
{
	struct mlx5_cq *cq = queue->cq;

	queue->key = key_for(user_index, queue->qp->number, queue == &queue->qp->send);
	pthread_spin_lock(&cq->lock);
	HASH_ADD_BYHASHVALUE(in_cq, cq->queues, key, sizeof(queue->key), (unsigned int)queue->key,
			     queue);
	/* The daemon may have destroyed it already. */
	cq->has_gone_qp |= mlx5_is_gone(queue->qp);
	pthread_spin_unlock(&cq->lock);
	return queue->in_cq.tbl;
}

/* It flips with each pass over the ring. */
static inline bool owner_bit(const struct mlx5_cq *cq, uint32_t position)
{
	return position & (cq->mask + 1);
}

/* NULL until the adapter has written it. */
static inline struct mlx5_cqe64 *entry_at(const struct mlx5_cq *cq, uint32_t position)
{
	struct mlx5_cqe64 *cqe = &cq->entries[position & cq->mask];
	uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);

	if (op_own >> 4 == MLX5_CQE_INVALID ||
	    (op_own & MLX5_CQE_OWNER_MASK) != owner_bit(cq, position))
		return NULL;
	barrier_from_device();
	return cqe;
}

static inline uint64_t key_of(const struct mlx5_cqe64 *cqe)
{
	int kind = cqe->op_own >> 4;

	return key_for(be32toh(cqe->srqn_uidx), be32toh(cqe->sop_drop_qpn),
		       kind == MLX5_CQE_REQ || kind == MLX5_CQE_REQ_ERR);
}

/* Release: the entries have been read before the adapter may write them again. */
static inline void give_back_entries(struct mlx5_cq *cq)
{
	__atomic_store_n(&cq->record->words[RECORD_CONSUMED],
			 htobe32(cq->consumed & MLX5_NUMBER_MASK), __ATOMIC_RELEASE);
}

/* Frees the slot that a completion names, and gives its id. Release: posting may now follow the
 * link. */
static inline uint64_t retire_shared(struct mlx5_srq *srq, const struct mlx5_cqe64 *cqe)
{
	uint16_t slot = (uint16_t)(be16toh(cqe->wqe_counter) & srq->mask);
	uint64_t wr_id = srq->wr_ids[slot];

	pthread_spin_lock(&srq->tail_lock);
	mlx5_srq_slot(srq->ring, srq->shift, srq->tail)->next_wqe_index = htobe16(slot);
	__atomic_store_n(&srq->tail, slot, __ATOMIC_RELEASE);
	pthread_spin_unlock(&srq->tail_lock);
	return wr_id;
}

/* The others move up towards the newest, so that the room is free without a poll. */
static void drop_entries(const struct mlx5_queue *queue)
{
	struct mlx5_srq *srq = is_send_queue(queue) ? NULL : queue->qp->srq;
	struct mlx5_cq *cq = queue->cq;
	uint32_t end = cq->consumed;

	while (end - cq->consumed <= cq->mask && entry_at(cq, end))
		end++;

	uint32_t kept = end;
	while (end != cq->consumed) {
		struct mlx5_cqe64 cqe = cq->entries[--end & cq->mask];

		if (key_of(&cqe) == queue->key) {
			if (srq)
				retire_shared(srq, &cqe);
			continue;
		}
		kept--;
		cqe.op_own = (uint8_t)((cqe.op_own & ~MLX5_CQE_OWNER_MASK) | owner_bit(cq, kept));
		cq->entries[kept & cq->mask] = cqe;
	}
	cq->consumed = kept;
	barrier_to_device();
	give_back_entries(cq);
}

void mlx5_cq_remove(struct mlx5_queue *queue)
{
	if (!queue->cq)
		return;
	pthread_spin_lock(&queue->cq->lock);
	if (queue->in_cq.tbl) {
		drop_entries(queue);
		queue->cq->recent[queue->key % MLX5_RECENT_QUEUES] = NULL;
		HASH_DELETE(in_cq, queue->cq->queues, queue);
	}
	pthread_spin_unlock(&queue->cq->lock);
}

void mlx5_cq_forget(struct mlx5_queue *queue)
{
	struct mlx5_cq *cq = queue->cq;

	pthread_spin_lock(&cq->lock);
	drop_entries(queue);
	queue->posted = queue->committed = queue->retired = 0;
	if (is_send_queue(queue)) {
		queue->qp->oldest_block = 0;
		queue->qp->failed_status = IBV_WC_SUCCESS;
	}
	pthread_spin_unlock(&cq->lock);
}

static enum ibv_wc_status status_of(uint8_t syndrome)
{
#define STATUS(theirs, ours) [MLX5_CQE_SYNDROME_##theirs##_ERR] = IBV_WC_##ours##_ERR
	static const uint8_t statuses[UINT8_MAX + 1] = {
		STATUS(LOCAL_LENGTH, LOC_LEN),
		STATUS(LOCAL_QP_OP, LOC_QP_OP),
		STATUS(LOCAL_PROT, LOC_PROT),
		STATUS(WR_FLUSH, WR_FLUSH),
		STATUS(MW_BIND, MW_BIND),
		STATUS(BAD_RESP, BAD_RESP),
		STATUS(LOCAL_ACCESS, LOC_ACCESS),
		STATUS(REMOTE_INVAL_REQ, REM_INV_REQ),
		STATUS(REMOTE_ACCESS, REM_ACCESS),
		STATUS(REMOTE_OP, REM_OP),
		STATUS(TRANSPORT_RETRY_EXC, RETRY_EXC),
		STATUS(RNR_RETRY_EXC, RNR_RETRY_EXC),
		STATUS(REMOTE_ABORTED, REM_ABORT),
	};
#undef STATUS

	return statuses[syndrome] ? statuses[syndrome] : IBV_WC_GENERAL_ERR;
}

/* A QP fails once, and flushes the rest. The WQE is read before its slot is given up. */
static void note_failure(struct mlx5_qp *qp, uint32_t slot, enum ibv_wc_status status)
{
	const struct mlx5_wqe_head *wqe = (void *)(qp->send.ring + (size_t)slot * MLX5_BLOCK);
	const struct mlx5_request *request = &qp->send.requests[slot];

	if (status == IBV_WC_WR_FLUSH_ERR)
		return;
	qp->failed_status = status;
	qp->failed_wr_id = request->wr_id;
	qp->failed_request = (struct sent_request){
		request->opcode,
		be32toh(wqe->remote.rkey),
		be64toh(wqe->remote.raddr),
		opcode_is_atomic(request->opcode) ? ATOMIC_SIZE : request->length,
	};
}

bool mlx5_find_failed_send(void *state, const struct ibv_wc *wc, struct sent_request *request)
{
	struct mlx5_qp *qp = state;

	pthread_spin_lock(&qp->send.cq->lock);
	bool found = qp->failed_status == wc->status && qp->failed_wr_id == wc->wr_id;
	if (found)
		*request = qp->failed_request;
	pthread_spin_unlock(&qp->send.cq->lock);
	return found;
}

/* Also gives up the unsignalled requests before it. Release: posting may now fill their slots. */
static ALWAYS_INLINE void retire_send(struct mlx5_qp *qp, uint16_t block, struct ibv_wc *wc)
{
	static const struct {
		uint8_t opcode;
		uint8_t flags;
	} results[] = {
		[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE, 0 },
		[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, IBV_WC_WITH_IMM },
		[IBV_WR_SEND] = { IBV_WC_SEND, 0 },
		[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, IBV_WC_WITH_IMM },
		[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, 0 },
		[IBV_WR_ATOMIC_CMP_AND_SWP] = { IBV_WC_COMP_SWAP, 0 },
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = { IBV_WC_FETCH_ADD, 0 },
		[IBV_WR_LOCAL_INV] = { IBV_WC_LOCAL_INV, 0 },
		[IBV_WR_BIND_MW] = { IBV_WC_BIND_MW, 0 },
		[IBV_WR_SEND_WITH_INV] = { IBV_WC_SEND, 0 },
	};
	const struct mlx5_request *request = &qp->send.requests[block & qp->send.mask];

	wc->wr_id = request->wr_id;
	wc->opcode = results[request->opcode].opcode;
	wc->wc_flags = results[request->opcode].flags;
	if (request->opcode == IBV_WR_RDMA_READ)
		wc->byte_len = request->length;
	else if (opcode_is_atomic(request->opcode))
		wc->byte_len = ATOMIC_SIZE;
	qp->oldest_block = (uint16_t)(block + request->blocks);
	__atomic_store_n(&qp->send.retired, request->number, __ATOMIC_RELEASE);
}

/* Receives complete in order. */
static inline void retire_recv(struct mlx5_queue *queue, struct ibv_wc *wc)
{
	wc->wr_id = queue->requests[queue->retired & queue->mask].wr_id;
	wc->opcode = IBV_WC_RECV;
	__atomic_store_n(&queue->retired, (uint16_t)(queue->retired + 1), __ATOMIC_RELEASE);
}

static inline void read_message(const struct mlx5_cqe64 *cqe, int kind, struct ibv_wc *wc)
{
	uint32_t source = be32toh(cqe->flags_rqpn);

	wc->byte_len = be32toh(cqe->byte_cnt);
	wc->src_qp = source & MLX5_NUMBER_MASK;
	wc->sl = source >> 24 & 0xf;
	wc->slid = be16toh(cqe->slid);
	wc->dlid_path_bits = cqe->ml_path & 0x7f;
	wc->wc_flags = source >> 28 & 3 ? IBV_WC_GRH : 0;
	if (kind == MLX5_CQE_RESP_WR_IMM)
		wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	if (kind == MLX5_CQE_RESP_WR_IMM || kind == MLX5_CQE_RESP_SEND_IMM) {
		wc->wc_flags |= IBV_WC_WITH_IMM;
		wc->imm_data = cqe->imm_inval_pkey;
	} else if (kind == MLX5_CQE_RESP_SEND_INV) {
		wc->wc_flags |= IBV_WC_WITH_INV;
		wc->invalidated_rkey = be32toh(cqe->imm_inval_pkey);
	}
}

static inline void read_entry(struct mlx5_queue *queue, const struct mlx5_cqe64 *cqe,
			      struct ibv_wc *wc)
{
	uint16_t block = be16toh(cqe->wqe_counter);
	int kind = cqe->op_own >> 4;

	*wc = (struct ibv_wc){ .qp_num = queue->qp->number };
	if (kind == MLX5_CQE_REQ_ERR || kind == MLX5_CQE_RESP_ERR) {
		const uint8_t *bytes = (const uint8_t *)cqe;

		wc->status = status_of(bytes[offsetof(struct mlx5_err_cqe, syndrome)]);
		wc->vendor_err = bytes[offsetof(struct mlx5_err_cqe, vendor_err_synd)];
	}
	if (kind == MLX5_CQE_REQ_ERR)
		note_failure(queue->qp, block & queue->mask, wc->status);
	if (is_send_queue(queue)) {
		retire_send(queue->qp, block, wc);
		return;
	}
	if (queue->qp->srq) {
		wc->wr_id = retire_shared(queue->qp->srq, cqe);
		wc->opcode = IBV_WC_RECV;
	} else {
		retire_recv(queue, wc);
	}
	if (kind != MLX5_CQE_RESP_ERR)
		read_message(cqe, kind, wc);
}

/* The short path: takes the next entry if it is the success of a send on a recent queue. */
static inline bool take_plain(struct mlx5_cq *cq, struct ibv_wc *wc)
{
	uint32_t position = cq->consumed;
	const struct mlx5_cqe64 *cqe = &cq->entries[position & cq->mask];

	if (__atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED) !=
	    (MLX5_CQE_REQ << 4 | owner_bit(cq, position)))
		return false;
	barrier_from_device();

	uint64_t key = key_for(be32toh(cqe->srqn_uidx), be32toh(cqe->sop_drop_qpn), true);
	struct mlx5_queue *queue = cq->recent[key % MLX5_RECENT_QUEUES];
	if (!queue || queue->key != key)
		return false;
	*wc = (struct ibv_wc){ .qp_num = (uint32_t)key };
	retire_send(container_of(queue, struct mlx5_qp, send), be16toh(cqe->wqe_counter), wc);
	cq->consumed = position + 1;
	return true;
}

/* A QP that the client has given up on can still complete, and is passed over. */
static __attribute__((noinline)) bool take_any(struct mlx5_cq *cq, struct ibv_wc *wc)
{
	for (const struct mlx5_cqe64 *cqe; (cqe = entry_at(cq, cq->consumed));
	     give_back_entries(cq)) {
		uint64_t key = key_of(cqe);
		struct mlx5_queue *queue;

		cq->consumed++;
		HASH_FIND_BYHASHVALUE(in_cq, cq->queues, &key, sizeof(key), (unsigned int)key,
				      queue);
		if (!queue)
			continue;
		if (is_send_queue(queue))
			cq->recent[key % MLX5_RECENT_QUEUES] = queue;
		read_entry(queue, cqe, wc);
		return true;
	}
	return false;
}

static int flush_queue(struct mlx5_queue *queue, int capacity, struct ibv_wc *wc)
{
	uint16_t committed = __atomic_load_n(&queue->committed, __ATOMIC_ACQUIRE);
	int count = 0;

	for (; count < capacity && queue->retired != committed; count++) {
		wc[count] = (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR,
					     .qp_num = queue->qp->number };
		if (is_send_queue(queue))
			retire_send(queue->qp, queue->qp->oldest_block, &wc[count]);
		else
			retire_recv(queue, &wc[count]);
	}
	return count;
}

/* What the adapter wrote before a QP went comes first, so a flush waits for an empty ring. */
static __attribute__((cold, noinline)) int flush_gone_qps(struct mlx5_cq *cq, int capacity,
							  struct ibv_wc *wc)
{
	int count = 0;

	__atomic_exchange_n(&cq->record->gone, 0, __ATOMIC_ACQ_REL);
	cq->has_gone_qp = false;
	for (struct mlx5_queue *queue = cq->queues; queue; queue = queue->in_cq.next) {
		if (!mlx5_is_gone(queue->qp))
			continue;
		cq->has_gone_qp = true;
		if (!entry_at(cq, cq->consumed))
			count += flush_queue(queue, capacity - count, wc + count);
	}
	return count;
}

int mlx5_poll(void *state, int capacity, struct ibv_wc *wc)
{
	struct mlx5_cq *cq = state;
	int count = 0;

	pthread_spin_lock(&cq->lock);
	for (struct ibv_wc *next = wc;
	     count < capacity && (take_plain(cq, next) || take_any(cq, next)); next++)
		count++;
	if (count)
		give_back_entries(cq);
	else if (cq->has_gone_qp || __atomic_load_n(&cq->record->gone, __ATOMIC_RELAXED))
		count = flush_gone_qps(cq, capacity, wc);
	pthread_spin_unlock(&cq->lock);
	return count;
}

/* The adapter ignores a request whose sequence number is not the count of its events so far. */
int mlx5_arm(void *state, bool solicited_only)
{
	struct mlx5_cq *cq = state;

	pthread_spin_lock(&cq->lock);
	uint32_t word = (cq->events & 3) << 28 | (cq->consumed & MLX5_NUMBER_MASK) |
			(solicited_only ? MLX5_CQ_DB_REQ_NOT_SOL : MLX5_CQ_DB_REQ_NOT);
	__atomic_store_n(&cq->record->words[RECORD_ARM], htobe32(word), __ATOMIC_RELAXED);
	mmio_write64(cq->doorbells + MLX5_CQ_DOORBELL, htobe64((uint64_t)word << 32 | cq->number));
	pthread_spin_unlock(&cq->lock);
	return 0;
}

void mlx5_count_event(void *state)
{
	struct mlx5_cq *cq = state;

	pthread_spin_lock(&cq->lock);
	cq->events++;
	pthread_spin_unlock(&cq->lock);
}
#endif
