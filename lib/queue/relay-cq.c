/* Completions from the relay, and in its place once the daemon is gone. */
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/queue/relay.h"
#include "lib/queue/verbs-checks.h"
#include "proto/pausable-lock.h"

/* A program that only polls learns of the daemon's death after this long without a completion. */
#define SILENCE_MS 100
#define EMPTY_POLLS_PER_CLOCK 16
#define EMPTY_POLLS_BEFORE_YIELDING 256
#define EMPTY_POLLS_PER_YIELD 16
/* Beyond these, the relay completes the shortcut's requests. */
#define OWN_COMPLETIONS_MAX 4096U

int relay_attach_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error)
{
	struct relay_cq *cq = relay_cq_of(base);

	pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
	pthread_spin_init(&cq->own.lock, PTHREAD_PROCESS_PRIVATE);
	cq->is_local = strcmp(base->device->info.name, "local") == 0;
	cq->yields = cq->is_local || sysconf(_SC_NPROCESSORS_ONLN) == 1;
	cq->mask = ring_mask_for(wire->entries);
	cq->size = ring_cq_size(wire->entries);
	cq->ring = driver_map(ring_fd, 0, cq->size, PROT_READ | PROT_WRITE, error);
	return cq->ring ? 0 : error_result(error);
}

void relay_detach_cq(struct cq *base)
{
	struct relay_cq *cq = relay_cq_of(base);

	free(cq->own.slots);
	if (cq->ring)
		munmap(cq->ring, cq->size);
}

void relay_pause_cq(struct cq *base, bool paused)
{
	struct relay_cq *cq = relay_cq_of(base);

	set_paused(&cq->own.lock, &cq->own.paused, paused);
	set_paused(&cq->lock, &cq->paused, paused);
}

/* The completions have kept their positions. */
int relay_move_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error)
{
	struct relay_cq *cq = relay_cq_of(base);
	size_t size = ring_cq_size(wire->entries);
	struct ring_cq *ring = driver_map(ring_fd, 0, size, PROT_READ | PROT_WRITE, error);

	if (!ring)
		return error_result(error);
	munmap(cq->ring, cq->size);
	cq->ring = ring;
	cq->size = size;
	cq->mask = ring_mask_for(wire->entries);
	ring_store(&ring->consumed, cq->consumed);
	ring_store(&ring->own_consumed, cq->own.consumed);
	ring_store(&ring->own_produced, cq->own.produced);
	return 0;
}

/* A device may complete a send before the post returns, and programs count on that to shrink. */
uint64_t relay_count_owed(struct cq *base)
{
	struct relay_cq *cq = relay_cq_of(base);
	uint64_t sends = 0;
	uint32_t held = 0;

	pthread_spin_lock(&cq->lock);
	for (struct relay_queue *queue = cq->queues; queue; queue = queue->next)
		if (queue->qp && queue == &queue->qp->send)
			sends += relay_unretired(queue);
	/* A send is staged here before it is retired, so none is missed. */
	while (held <= cq->mask &&
	       ring_load(&cq->ring->slots[(cq->consumed + held) & cq->mask].staged) ==
		       cq->consumed + held + 1)
		held++;
	held += ring_load(&cq->own.produced) - cq->own.consumed;
	pthread_spin_unlock(&cq->lock);
	return sends + held;
}

void relay_cq_add(struct relay_cq *cq, struct relay_queue *queue)
{
	pthread_spin_lock(&cq->lock);
	DL_APPEND(cq->queues, queue);
	pthread_spin_unlock(&cq->lock);
}

void relay_cq_remove(struct relay_cq *cq, struct relay_queue *queue)
{
	/* In a child of fork() the lock may have been copied held, and nothing polls there. */
	if (!queue->prev || !*cq->base.unforked)
		return;
	pthread_spin_lock(&cq->lock);
	DL_DELETE(cq->queues, queue);
	pthread_spin_unlock(&cq->lock);
}

bool relay_cq_prepare(struct relay_cq *cq)
{
	struct own_completions *own = &cq->own;

	if (!own->slots) {
		own->mask = MIN(cq->mask, OWN_COMPLETIONS_MAX - 1);
		own->slots = calloc(own->mask + 1, sizeof(*own->slots));
	}
	return own->slots;
}

/* Brings `staged` up to date, and gives how many of the daemon's completions are not polled. */
static uint32_t count_staged(struct relay_cq *cq)
{
	uint32_t *staged = &cq->own.staged;

	for (;;) {
		while (ring_load(&cq->ring->slots[*staged & cq->mask].staged) == *staged + 1)
			++*staged;

		uint32_t consumed = ring_load(&cq->ring->consumed);
		if (*staged - consumed <= cq->mask + 1)
			return *staged - consumed;
		/* Pollers have gone past it, so its slot may have been used again. */
		*staged = consumed;
	}
}

/* Only the daemon can send an event, or report that the CQ has overrun. */
bool relay_cq_complete(struct relay_cq *cq, const struct ibv_wc *wc)
{
	struct own_completions *own = &cq->own;

	pthread_spin_lock(&own->lock);
	uint32_t held = own->produced - ring_load(&own->consumed);
	bool fits = !own->paused && held <= own->mask &&
		    (uint32_t)__atomic_load_n(&cq->ring->arming, __ATOMIC_RELAXED) != RING_ARMED &&
		    held + count_staged(cq) < (uint32_t)cq->base.verbs.cqe;
	if (fits) {
		own->slots[own->produced & own->mask] = (struct own_completion){ own->staged, *wc };
		ring_store(&cq->ring->own_produced, own->produced + 1);
		ring_store(&own->produced, own->produced + 1);
	}
	pthread_spin_unlock(&own->lock);
	return fits;
}

static bool take_own(struct relay_cq *cq, struct ibv_wc *wc)
{
	struct own_completions *own = &cq->own;

	if (ring_load(&own->produced) == own->consumed)
		return false;

	const struct own_completion *slot = &own->slots[own->consumed & own->mask];
	if ((int32_t)(slot->position - cq->consumed) > 0)
		return false;
	*wc = slot->wc;
	ring_store(&cq->ring->own_consumed, own->consumed + 1);
	ring_store(&own->consumed, own->consumed + 1);
	return true;
}

static int take_marked(struct relay_cq *cq, int capacity, struct ibv_wc *wc)
{
	int count = 0;

	for (; count < capacity; count++) {
		const struct ring_completion *slot = &cq->ring->slots[cq->consumed & cq->mask];
		/* Read first, so that one of our own that was made before it is seen. */
		bool is_marked = ring_load(&slot->mark) == cq->consumed + 1;

		if (take_own(cq, &wc[count]))
			continue;
		if (!is_marked)
			break;
		wc[count] = slot->wc;
		cq->consumed++;
	}
	if (count) {
		ring_store(&cq->ring->consumed, cq->consumed);
		cq->check_at_ms = 0;
	}
	return count;
}

static bool is_receive_queue(const struct relay_queue *queue)
{
	return queue == &queue->qp->recv;
}

/* The SRQ that stands in for it, or NULL. */
static struct relay_srq *srq_behind(const struct relay_queue *queue)
{
	struct srq *srq = queue->qp->base.srq;

	return srq && is_receive_queue(queue) ? relay_srq_of(srq) : NULL;
}

/* The daemon may have died between any two of its stores, so this counts afresh. */
static void settle_srq(struct relay_srq *srq)
{
	struct relay_queue *queue = &srq->queue;
	uint32_t taken = ring_load(&queue->receipt->taken);
	uint32_t retired = taken;

	for (struct ring_held *held = srq->held; held < srq->held + queue->shape.depth; held++) {
		held->in_use = held->in_use && held->position != taken;
		retired -= held->in_use;
	}
	ring_store(queue->shared_retired, retired);
	__atomic_store_n(&srq->is_orphaned, true, __ATOMIC_RELAXED);
}

static void retire_staged(struct relay_queue *queue, uint32_t retired)
{
	struct relay_srq *srq = srq_behind(queue);

	if (!srq)
		ring_store(queue->shared_retired, retired);
	else if (retired < srq->queue.shape.depth)
		ring_store(&srq->held[retired].in_use, 0);
}

/* Finishes what the daemon was doing if it died between staging a completion and marking it. */
static void mark_staged(struct relay_cq *cq)
{
	struct ring_completion *slot = &cq->ring->slots[cq->consumed & cq->mask];

	if (ring_load(&slot->staged) != cq->consumed + 1)
		return;
	for (struct relay_queue *queue = cq->queues; queue; queue = queue->next)
		if (queue->qp->base.verbs.qp_num == slot->wc.qp_num &&
		    is_receive_queue(queue) == !!slot->is_recv)
			retire_staged(queue, slot->retired);
	ring_store(&slot->mark, slot->staged);
}

/* Gives the id of a receive that the daemon had taken, or else of the next in the ring. */
static bool take_from_srq(struct relay_srq *srq, uint64_t *wr_id)
{
	struct relay_queue *queue = &srq->queue;
	uint32_t position = queue->receipt->taken;

	while (srq->flushed < queue->shape.depth) {
		const struct ring_held *held = &srq->held[srq->flushed++];

		*wr_id = held->wr_id;
		if (held->in_use)
			return true;
	}
	if (queue->posted - position - 1 >= queue->shape.depth)
		return false;
	*wr_id = ((struct ring_recv *)ring_slot(queue->ring, &queue->shape, position))->wr_id;
	ring_store(&queue->receipt->taken, position + 1);
	return true;
}

/* An SRQ has no CQ, so its receives go to whichever of its QPs is polled first. */
static int flush_srq(struct relay_srq *srq, uint32_t qpn, int capacity, struct ibv_wc *wc)
{
	struct relay_queue *queue = &srq->queue;
	uint64_t wr_id;
	int count = 0;

	pthread_spin_lock(&queue->lock);
	if (!srq->is_orphaned)
		settle_srq(srq);
	while (count < capacity && take_from_srq(srq, &wr_id))
		wc[count++] = (struct ibv_wc){ .wr_id = wr_id,
					       .status = IBV_WC_WR_FLUSH_ERR,
					       .qp_num = qpn };
	ring_store(queue->shared_retired, *queue->shared_retired + (uint32_t)count);
	pthread_spin_unlock(&queue->lock);
	return count;
}

static int flush_queue(struct relay_queue *queue, int capacity, struct ibv_wc *wc)
{
	struct relay_qp *qp = queue->qp;
	int count = 0;

	if (qp_state(&qp->base) != IBV_QPS_RESET)
		qp_set_state(&qp->base, IBV_QPS_ERR);
	if (srq_behind(queue))
		return flush_srq(srq_behind(queue), qp->base.verbs.qp_num, capacity, wc);
	pthread_spin_lock(&queue->lock);
	uint32_t position = ring_load(queue->shared_retired);
	for (; count < capacity && queue->posted - position - 1 < queue->shape.depth; position++) {
		const void *slot = ring_slot(qp->ring, &queue->shape, position);

		wc[count++] = (struct ibv_wc){
			.wr_id = is_receive_queue(queue) ? ((const struct ring_recv *)slot)->wr_id
							 : ((const struct ring_send *)slot)->wr_id,
			.status = IBV_WC_WR_FLUSH_ERR,
			.qp_num = qp->base.verbs.qp_num,
		};
	}
	ring_store(queue->shared_retired, position);
	pthread_spin_unlock(&queue->lock);
	return count;
}

/* All that the daemon completed comes first, and then the rest as flushed. */
static COLD int take_after_hang_up(struct relay_cq *cq, int capacity, struct ibv_wc *wc)
{
	int count = take_marked(cq, capacity, wc);

	if (count)
		return count;
	mark_staged(cq);
	count = take_marked(cq, capacity, wc);
	for (struct relay_queue *queue = cq->queues; queue; queue = queue->next)
		count += flush_queue(queue, capacity - count, wc + count);
	return count;
}

static bool daemon_is_gone(struct relay_cq *cq)
{
	struct pollfd notifications = { cq->base.fd, 0, 0 };
	struct timespec now;

	if (cq_is_hung_up(&cq->base))
		return true;
	if (++cq->empty_polls % EMPTY_POLLS_PER_CLOCK)
		return false;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);

	uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
	bool is_due = cq->check_at_ms && now_ms >= cq->check_at_ms;
	if (is_due || !cq->check_at_ms)
		cq->check_at_ms = now_ms + SILENCE_MS;
	if (!is_due)
		return false;
	/* The CQ is locked. */
	cancel_hold();
	if (poll(&notifications, 1, 0) > 0 && notifications.revents & POLLHUP)
		cq_set_hung_up(&cq->base);
	cancel_release();
	return cq_is_hung_up(&cq->base);
}

/*
 * The daemon's threads do the work for which a poller waits. Where processors are few,
 * one that only spun would keep them waiting for the rest of its time slice, at every message.
 * It yields before it looks, so that "empty" is fresh: libfabric crashes if it then finds the
 * peer's disconnect while the peer's last message is still in the CQ.
 */
static void yield_if_idle(unsigned int empty_polls)
{
	if (empty_polls >= EMPTY_POLLS_BEFORE_YIELDING && empty_polls % EMPTY_POLLS_PER_YIELD == 0)
		sched_yield();
}

int relay_poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc)
{
	static _Thread_local unsigned int empty_polls; /* in a row, of any CQ that yields */
	struct relay_cq *cq = relay_cq_of(cq_of(verbs));

	if (!can_poll(&cq->base, capacity, wc))
		return refuse_poll(&cq->base, capacity);
	if (cq->yields)
		yield_if_idle(empty_polls);

	lock_when_resumed(&cq->lock, &cq->paused);
	int count = take_marked(cq, capacity, wc);
	if (!count && capacity && daemon_is_gone(cq))
		count = take_after_hang_up(cq, capacity, wc);
	pthread_spin_unlock(&cq->lock);
	if (cq->yields)
		empty_polls = count ? 0 : empty_polls + 1;
	return finish_poll(&cq->base, wc, count);
}

int relay_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct relay_cq *cq = relay_cq_of(cq_of(verbs));

	if (!*cq->base.unforked)
		return refuse_forked("ibv_req_notify_cq");

	lock_when_resumed(&cq->lock, &cq->paused);
	pthread_spin_lock(&cq->own.lock);
	/* As with verbs, asking for solicited completions does not narrow a request for all. */
	bool all = !solicited_only ||
		   (uint32_t)__atomic_load_n(&cq->ring->arming, __ATOMIC_RELAXED) == RING_ARMED;
	__atomic_store_n(&cq->ring->arming,
			 (uint64_t)cq->consumed << 32 | (all ? RING_ARMED : RING_ARMED_SOLICITED),
			 __ATOMIC_RELAXED);
	pthread_spin_unlock(&cq->own.lock);
	pthread_spin_unlock(&cq->lock);
	ring_fence();
	return 0;
}
