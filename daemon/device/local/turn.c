#include "daemon/device/local/turn.h"

enum ibv_wc_status wait_for(struct local_qp *qp, enum local_wait what, uint64_t limit_ns,
			    enum ibv_wc_status giving_up)
{
	if (qp->wait != what) {
		qp->wait = what;
		qp->give_up_ns = limit_ns == UINT64_MAX ? 0 : monotonic_ns() + limit_ns;
		task_set_timer(&qp->relay.task, qp->give_up_ns);
	}
	return qp->give_up_ns && monotonic_ns() >= qp->give_up_ns ? giving_up : UNFINISHED;
}

void stop_waiting(struct local_qp *qp)
{
	if (qp->wait)
		task_set_timer(&qp->relay.task, 0);
	qp->wait = WAIT_NONE;
	list_remove(&qp->wait_link);
}

void join_waiters(struct list *waiters, struct local_qp *qp)
{
	list_remove(&qp->wait_link);
	list_append(waiters, &qp->wait_link);
}

bool wake_waiters(struct list *waiters, size_t count)
{
	bool any = !list_empty(waiters);

	list_for_each(struct local_qp, waiter, waiters, wait_link) {
		if (!count--)
			break;
		list_remove(&waiter->wait_link);
		task_wake(&waiter->relay.task);
	}
	return any;
}

bool copy_on(struct turn *turn, const struct span *to, const struct span *from, uint64_t length)
{
	struct local_qp *qp = turn->qp;
	/* Only a datagram that is being loaded has no peer, and it goes to the daemon's memory. */
	struct local_qp *receiver = turn->fetches || !turn->peer ? qp : turn->peer;

	stop_waiting(qp);
	while (qp->bytes_done < length && turn->bytes_left) {
		uint64_t step = MIN(length - qp->bytes_done, turn->bytes_left);
		enum copy_status status =
			party_copy(&qp->party, &receiver->party, to, from, qp->bytes_done, &step);

		turn->own_side_failed =
			status == (turn->fetches ? COPY_BAD_TARGET : COPY_BAD_SOURCE);
		turn->peer_failed = status == (turn->fetches ? COPY_BAD_SOURCE : COPY_BAD_TARGET);
		if (status != COPY_DONE)
			return false;
		qp->bytes_done += (uint32_t)step;
		turn->bytes_left -= step;
		turn->worked = true;
	}
	return qp->bytes_done >= length;
}
