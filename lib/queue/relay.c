/* Posting to the relay. */
#include "lib/queue/relay.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/queue/posting.h"
#include "lib/queue/shortcut.h"

#define YIELDS_BEFORE_SLEEP 1000

static struct relay_qp *relay_qp_of(struct qp *qp)
{
	return container_of(qp, struct relay_qp, base);
}

static void open_queue(struct relay_qp *qp, struct relay_queue *queue, uint32_t *shared_retired,
		       struct ibv_cq *cq)
{
	pthread_spin_init(&queue->lock, PTHREAD_PROCESS_PRIVATE);
	queue->ring = qp->ring;
	queue->device = qp->base.device;
	queue->qp = qp;
	queue->cq = cq_of(cq);
	queue->shared_retired = shared_retired;
	relay_cq_add(relay_cq_of(cq_of(cq)), queue);
}

static void join_srq(struct relay_qp *qp, struct relay_srq *srq)
{
	pthread_spin_lock(&srq->queue.lock);
	DL_APPEND(srq->qps, qp);
	srq->queue.cq = srq->qps->recv.cq;
	pthread_spin_unlock(&srq->queue.lock);
}

static void leave_srq(struct relay_qp *qp, struct relay_srq *srq)
{
	pthread_spin_lock(&srq->queue.lock);
	DL_DELETE(srq->qps, qp);
	srq->queue.cq = srq->qps ? srq->qps->recv.cq : NULL;
	pthread_spin_unlock(&srq->queue.lock);
}

static int attach_qp(struct qp *base, const Rbk__Qp *wire, int ring_fd, struct error *error)
{
	struct relay_qp *qp = relay_qp_of(base);
	const struct ibv_qp_cap *cap = &base->cap;

	if (MAX(cap->max_send_sge, cap->max_recv_sge) > RING_SGE_MAX ||
	    cap->max_inline_data > RING_INLINE_MAX)
		return reply_malformed(error, "has a QP with entries of an impossible size");
	qp->send.shape = ring_send_shape(cap);
	qp->recv.shape = ring_recv_shape(cap);

	size_t end = ring_end(&qp->recv.shape);
	struct stat file;
	bool has_receipt = fstat(ring_fd, &file) == 0 &&
			   (uint64_t)file.st_size == end + sizeof(struct ring_receipt);
	qp->size = end + (has_receipt ? sizeof(struct ring_receipt) : 0);
	qp->ring = driver_map(ring_fd, 0, qp->size, PROT_READ | PROT_WRITE, error);
	if (!qp->ring)
		return error_result(error);
	if (has_receipt)
		qp->recv.receipt = (void *)((char *)qp->ring + end);
	open_queue(qp, &qp->send, &qp->ring->send_retired, base->verbs.send_cq);
	open_queue(qp, &qp->recv, &qp->ring->recv_retired, base->verbs.recv_cq);
	if (base->srq)
		join_srq(qp, relay_srq_of(base->srq));
	return 0;
}

static void detach_qp(struct qp *base)
{
	struct relay_qp *qp = relay_qp_of(base);

	relay_cq_remove(relay_cq_of(cq_of(base->verbs.send_cq)), &qp->send);
	relay_cq_remove(relay_cq_of(cq_of(base->verbs.recv_cq)), &qp->recv);
	/* In a child of fork() the lock may have been copied held. */
	if (qp->prev && *base->unforked)
		leave_srq(qp, relay_srq_of(base->srq));
	shortcut_detach(qp);
	if (qp->ring)
		munmap(qp->ring, qp->size);
}

static int attach_srq(struct srq *base, const Rbk__Srq *wire, int ring_fd, struct error *error)
{
	struct relay_srq *srq = relay_srq_of(base);
	struct relay_queue *queue = &srq->queue;

	if (base->max_sge > RING_SGE_MAX)
		return reply_malformed(error, "has an SRQ with entries of an impossible size");
	pthread_spin_init(&queue->lock, PTHREAD_PROCESS_PRIVATE);
	queue->device = base->device;
	queue->shape = ring_srq_shape(base->depth, base->max_sge);
	queue->ring =
		driver_map(ring_fd, 0, ring_srq_size(&queue->shape), PROT_READ | PROT_WRITE, error);
	if (!queue->ring)
		return error_result(error);
	queue->shared_retired = &queue->ring->recv_retired;
	queue->receipt = (void *)((char *)queue->ring + ring_end(&queue->shape));
	srq->held = (void *)(queue->receipt + 1);
	return 0;
}

static void detach_srq(struct srq *base)
{
	struct relay_queue *queue = &relay_srq_of(base)->queue;

	if (queue->ring)
		munmap(queue->ring, ring_srq_size(&queue->shape));
}

/* The daemon's cache line is read only when the queue looks full. */
static inline bool has_room(void *state)
{
	struct relay_queue *queue = state;

	if (queue->posted - queue->retired >= queue->shape.depth)
		queue->retired = ring_load(queue->shared_retired);
	return queue->posted - queue->retired < queue->shape.depth;
}

static uint32_t send_room(struct qp *base)
{
	struct relay_queue *queue = &relay_qp_of(base)->send;

	return queue->shape.depth - relay_unretired(queue);
}

static void *next_slot(const struct relay_queue *queue)
{
	return ring_slot(queue->ring, &queue->shape, queue->posted);
}

static inline int ring_doorbell(void *state)
{
	struct relay_queue *queue = state;

	relay_wake_daemon(queue);
	if (cq_is_hung_up(queue->cq))
		cq_wake(queue->cq);
	return 0;
}

static void copy_sges(struct ibv_sge *to, const struct ibv_sge *list, int count)
{
	for (int i = 0; i < count; i++)
		to[i] = list[i];
}

static void write_bind(struct ring_send *entry, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	entry->remote_addr = info->addr;
	entry->rkey = wr->bind_mw.rkey;
	entry->immediate = wr->bind_mw.mw->rkey;
	entry->bind.length = info->length;
	entry->bind.lkey = info->mr ? info->mr->lkey : 0;
	entry->bind.access = info->mw_access_flags;
}

static inline void write_target(struct ring_send *entry, const struct relay_qp *qp,
				const struct ibv_send_wr *wr)
{
	if (qp->base.verbs.qp_type == IBV_QPT_UD) {
		entry->datagram.ah = ah_of(wr->wr.ud.ah)->number;
		entry->datagram.qkey = wr->wr.ud.remote_qkey;
		entry->rkey = wr->wr.ud.remote_qpn;
	} else {
		entry->remote_addr = wr->wr.rdma.remote_addr;
		entry->rkey = wr->wr.rdma.rkey;
	}
}

static inline void write_entry(struct relay_queue *queue, const struct ibv_send_wr *wr,
			       uint32_t length, uint8_t flags)
{
	struct ring_send *entry = next_slot(queue);
	bool is_inline = wr->send_flags & IBV_SEND_INLINE || wr->opcode == IBV_WR_ATOMIC_WRITE;

	entry->opcode = (uint8_t)wr->opcode;
	entry->flags = (uint8_t)(flags | (wr->send_flags & RING_SEND_FLAGS) |
				 (is_inline ? IBV_SEND_INLINE : 0));
	entry->count = (uint16_t)(is_inline ? length : (uint32_t)wr->num_sge);
	entry->wr_id = wr->wr_id;
	entry->immediate = wr->imm_data;
	if (opcode_is_atomic(wr->opcode)) {
		entry->remote_addr = wr->wr.atomic.remote_addr;
		entry->rkey = wr->wr.atomic.rkey;
		entry->atomic.compare_add = wr->wr.atomic.compare_add;
		entry->atomic.swap = wr->wr.atomic.swap;
		copy_sges(entry->atomic.sges, wr->sg_list, wr->num_sge);
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		write_bind(entry, wr);
	} else {
		write_target(entry, queue->qp, wr);
		if (is_inline)
			copy_inline(entry->bytes, wr);
		else
			copy_sges(entry->sges, wr->sg_list, wr->num_sge);
	}
	ring_store(&entry->mark, ++queue->posted);
}

static inline void write_send(void *state, const struct ibv_send_wr *wr, uint32_t length)
{
	write_entry(state, wr, length, 0);
}

static inline void write_recv(void *state, const struct ibv_recv_wr *wr, uint32_t length)
{
	struct relay_queue *queue = state;
	struct ring_recv *entry = next_slot(queue);

	entry->count = (uint32_t)wr->num_sge;
	entry->wr_id = wr->wr_id;
	copy_sges(entry->sges, wr->sg_list, wr->num_sge);
	ring_store(&entry->mark, ++queue->posted);
}

static inline bool has_local_room(void *state)
{
	return has_room(&((struct shortcut_post *)state)->qp->send);
}

static inline void write_local_send(void *state, const struct ibv_send_wr *wr, uint32_t length)
{
	struct shortcut_post *post = state;
	struct relay_qp *qp = post->qp;
	enum shortcut_result result = shortcut_try(post, wr, length);
	bool is_done = result == SHORTCUT_COPIED;

	if (result == SHORTCUT_COMPLETED)
		return;
	qp->done_in_a_row = is_done ? MIN(qp->done_in_a_row + 1, qp->send.shape.depth) : 0;
	post->used_ring = true;
	write_entry(&qp->send, wr, length, is_done ? RING_SEND_DONE : 0);
}

static inline int finish_local_post(void *state)
{
	struct shortcut_post *post = state;

	if (post->used_ring)
		ring_doorbell(&post->qp->send);
	if (post->missed)
		shortcut_follow_miss(post);
	return 0;
}

static int post_local(struct relay_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	static const struct posting how = { has_local_room, .write_send = write_local_send, NULL,
					    finish_local_post };

	return post_sends(&how, &qp->base, &(struct shortcut_post){ .qp = qp }, &qp->send.lock, wr,
			  bad_wr);
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	static const struct posting how = { has_room, .write_send = write_send, NULL,
					    ring_doorbell };
	struct relay_qp *qp = relay_qp_of(qp_of(verbs));

	/* Peers' regions could crowd a small address space. */
	if (sizeof(void *) == sizeof(uint64_t) && relay_cq_of(qp->send.cq)->is_local)
		return post_local(qp, wr, bad_wr);
	return post_sends(&how, &qp->base, &qp->send, &qp->send.lock, wr, bad_wr);
}

/* Ends early if the daemon dies, which hangs up the CQ's fd. No message comes without a CQ. */
static COLD void await_receives(struct relay_queue *queue)
{
	pthread_spin_lock(&queue->lock);
	uint32_t posted = queue->posted;
	struct pollfd hang_up = { queue->cq ? queue->cq->fd : -1, 0, 0 };
	pthread_spin_unlock(&queue->lock);

	for (unsigned int yields = 0; hang_up.fd >= 0 && ring_load(&queue->receipt->awaited) &&
				      (int32_t)(ring_load(&queue->receipt->taken) - posted) < 0;) {
		if (yields < YIELDS_BEFORE_SLEEP) {
			yields++;
			sched_yield();
		} else if (poll(&hang_up, 1, 1) > 0) {
			return;
		} else {
			/* In case the program has written over the ring's header. */
			ring_store(&queue->ring->asleep, 1);
			relay_wake_daemon(queue);
		}
	}
}

static inline int submit_receives(void *state)
{
	struct relay_queue *queue = state;

	ring_doorbell(queue);
	if (queue->receipt)
		await_receives(queue);
	return 0;
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	static const struct posting how = { has_room, .write_recv = write_recv, NULL,
					    submit_receives };
	struct relay_qp *qp = relay_qp_of(qp_of(verbs));

	return post_recvs(&how, &qp->base, &qp->recv, &qp->recv.lock, wr, bad_wr);
}

static inline int submit_to_srq(void *state)
{
	struct relay_srq *srq = container_of(state, struct relay_srq, queue);
	struct relay_queue *queue = state;

	relay_wake_daemon(queue);
	if (__atomic_load_n(&srq->is_orphaned, __ATOMIC_RELAXED)) {
		pthread_spin_lock(&queue->lock);
		if (queue->cq)
			cq_wake(queue->cq);
		pthread_spin_unlock(&queue->lock);
	} else if (ring_load(&queue->receipt->awaited)) {
		await_receives(queue);
	}
	return 0;
}

static int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	static const struct posting how = { has_room, .write_recv = write_recv, NULL,
					    submit_to_srq };
	struct relay_srq *srq = relay_srq_of(srq_of(verbs));

	return post_srq_recvs(&how, &srq->base, &srq->queue, &srq->queue.lock, wr, bad_wr);
}

static struct sent_request read_send(const struct qp *qp, const struct ring_send *entry)
{
	struct sent_request request = { entry->opcode, entry->rkey, entry->remote_addr,
					entry->count };

	if (opcode_is_atomic(request.opcode))
		request.length = ATOMIC_SIZE;
	else if (!(entry->flags & IBV_SEND_INLINE))
		request.length = (uint32_t)sge_total(entry->sges,
						     (int)MIN(entry->count, qp->cap.max_send_sge));
	return request;
}

static bool find_failed_send(struct qp *base, const struct ibv_wc *wc, struct sent_request *request)
{
	struct relay_queue *queue = &relay_qp_of(base)->send;
	bool found = false;

	pthread_spin_lock(&queue->lock);
	for (uint64_t age = 0; age <= queue->shape.mask && !found; age++) {
		const struct ring_send *entry =
			ring_slot(queue->ring, &queue->shape, queue->posted - 1 - (uint32_t)age);

		found = entry->flags & RING_SEND_FAILED && entry->wr_id == wc->wr_id;
		if (found)
			*request = read_send(base, entry);
	}
	pthread_spin_unlock(&queue->lock);
	return found;
}

const struct datapath relay_datapath = {
	.name = "relay",
	.has_ring_fds = true,
	.max_window_length = UINT64_MAX,
	.cq_size = sizeof(struct relay_cq),
	.qp_size = sizeof(struct relay_qp),
	.srq_size = sizeof(struct relay_srq),
	.attach_cq = relay_attach_cq,
	.detach_cq = relay_detach_cq,
	.pause_cq = relay_pause_cq,
	.move_cq = relay_move_cq,
	.count_owed = relay_count_owed,
	.attach_qp = attach_qp,
	.detach_qp = detach_qp,
	.attach_srq = attach_srq,
	.detach_srq = detach_srq,
	.post_send = post_send,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
	.poll_cq = relay_poll_cq,
	.req_notify_cq = relay_req_notify_cq,
	.send_room = send_room,
	.find_failed_send = find_failed_send,
};
