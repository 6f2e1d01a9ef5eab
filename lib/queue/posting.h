/*
 * The loops of ibv_post_send(), ibv_post_recv() and ibv_post_srq_recv(). A back end passes a
 * constant table, so that all of its functions are inlined and a post makes no indirect call.
 */
#pragma once

#include "lib/queue/verbs-checks.h"
#include "lib/region/mw.h"

/* How to fill a send queue or a receive queue. Each function gets the back end's `state`. */
struct posting {
	/* These run under the queue's lock. `commit` ends a run of writes, and is optional. */
	bool (*has_room)(void *state);
	union {
		void (*write_send)(void *state, const struct ibv_send_wr *wr, uint32_t length);
		void (*write_recv)(void *state, const struct ibv_recv_wr *wr, uint32_t length);
	};
	void (*commit)(void *state);
	/* Optional. It gives 0 or a negative errno, and for receives must not fail. */
	int (*ring_doorbell)(void *state);
};

static ALWAYS_INLINE enum fault enqueue_send(const struct posting *how, struct qp *qp, void *state,
					     const struct ibv_send_wr *wr)
{
	uint32_t length = 0;
	enum fault fault = check_send(qp, wr, &length);

	if (fault)
		return fault;
	if (!how->has_room(state))
		return FAULT_FULL;
	if (wr->opcode == IBV_WR_BIND_MW)
		mw_note_bind(qp->object.id, wr);
	how->write_send(state, wr, length);
	return FAULT_NONE;
}

/* Frees the lock, and has the device take the requests from `first` on. */
static ALWAYS_INLINE int submit_sends(const struct posting *how, void *state,
				      pthread_spinlock_t *lock, struct ibv_send_wr *first,
				      struct ibv_send_wr **bad_wr)
{
	if (how->commit)
		how->commit(state);
	pthread_spin_unlock(lock);

	int result = how->ring_doorbell ? how->ring_doorbell(state) : 0;
	if (result >= 0)
		return 0;
	*bad_wr = first;
	return refuse_command("ibv_post_send", -result);
}

/* Goes on with a post that has the lock, and has enqueued the requests before `wr`. */
static ALWAYS_INLINE int finish_sends(const struct posting *how, struct qp *qp, void *state,
				      pthread_spinlock_t *lock, struct ibv_send_wr *first,
				      struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	enum fault fault = FAULT_NONE;
	int result = 0;

	while (wr && !(fault = enqueue_send(how, qp, state, wr)))
		wr = wr->next;
	if (wr == first)
		pthread_spin_unlock(lock);
	else
		result = submit_sends(how, state, lock, first, bad_wr);
	return fault && !result ? refuse_send(qp, fault, wr, bad_wr) : result;
}

static ALWAYS_INLINE int post_sends(const struct posting *how, struct qp *qp, void *state,
				    pthread_spinlock_t *lock, struct ibv_send_wr *first,
				    struct ibv_send_wr **bad_wr)
{
	enum fault fault = check_post(qp, IBV_QPS_RTS, first, bad_wr);

	if (__builtin_expect(fault == FAULT_STATE, 0) && qp_is_connected_by_now(qp))
		fault = FAULT_NONE;
	if (fault)
		return refuse_send(qp, fault, first, bad_wr);
	pthread_spin_lock(lock);
	return finish_sends(how, qp, state, lock, first, first, bad_wr);
}

static ALWAYS_INLINE enum fault enqueue_recv(const struct posting *how, struct recv_limits limits,
					     void *state, const struct ibv_recv_wr *wr)
{
	uint32_t length = 0;
	enum fault fault =
		check_sges(limits.max_length, wr->sg_list, wr->num_sge, limits.max_sge, &length);

	if (fault)
		return fault;
	if (!how->has_room(state))
		return FAULT_FULL;
	how->write_recv(state, wr, length);
	return FAULT_NONE;
}

/* `fault` is that of the call as a whole. */
static ALWAYS_INLINE int submit_recvs(const struct posting *how, struct recv_limits limits,
				      enum fault fault, void *state, pthread_spinlock_t *lock,
				      struct ibv_recv_wr *first, struct ibv_recv_wr **bad_wr)
{
	struct ibv_recv_wr *wr = first;

	if (fault)
		return refuse_recv(limits, fault, wr, bad_wr);

	pthread_spin_lock(lock);
	while (wr && !(fault = enqueue_recv(how, limits, state, wr)))
		wr = wr->next;
	if (how->commit && wr != first)
		how->commit(state);
	pthread_spin_unlock(lock);
	if (how->ring_doorbell)
		how->ring_doorbell(state);
	return fault ? refuse_recv(limits, fault, wr, bad_wr) : 0;
}

static ALWAYS_INLINE int post_recvs(const struct posting *how, const struct qp *qp, void *state,
				    pthread_spinlock_t *lock, struct ibv_recv_wr *first,
				    struct ibv_recv_wr **bad_wr)
{
	struct recv_limits limits = { qp->max_message_length, qp->cap.max_recv_sge,
				      qp->cap.max_recv_wr, false };
	enum fault fault = check_post(qp, IBV_QPS_INIT, first, bad_wr);

	return submit_recvs(how, limits, !fault && qp->srq ? FAULT_HAS_SRQ : fault, state, lock,
			    first, bad_wr);
}

static ALWAYS_INLINE int post_srq_recvs(const struct posting *how, const struct srq *srq,
					void *state, pthread_spinlock_t *lock,
					struct ibv_recv_wr *first, struct ibv_recv_wr **bad_wr)
{
	struct recv_limits limits = { srq->max_message_length, srq->max_sge, srq->depth, true };

	return submit_recvs(how, limits, check_srq_post(srq, first, bad_wr), state, lock, first,
			    bad_wr);
}
