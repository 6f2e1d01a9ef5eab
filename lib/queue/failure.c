#include "lib/queue/failure.h"

#include "lib/queue/datapath.h"

int failure_track(struct qp *qp, struct error *error)
{
	struct device *device = qp->device;

	pthread_mutex_lock(&device->qps_lock);
	HASH_ADD(by_number, device->qps, verbs.qp_num, sizeof(qp->verbs.qp_num), qp);
	bool added = qp->by_number.tbl;
	pthread_mutex_unlock(&device->qps_lock);
	return added ? 0 : error_no_memory(error);
}

void failure_untrack(struct qp *qp)
{
	struct device *device = qp->device;

	/* A child of fork() may have inherited the lock held, and only frees the whole table. */
	bool locks = *qp->unforked;

	if (locks)
		pthread_mutex_lock(&device->qps_lock);
	if (qp->by_number.tbl)
		HASH_DELETE(by_number, device->qps, qp);
	qp->by_number.tbl = NULL;
	if (locks)
		pthread_mutex_unlock(&device->qps_lock);
}

static struct failure look_up(struct qp *qp, const struct ibv_wc *wc)
{
	struct failure failure = { .status = wc->status, .wr_id = wc->wr_id };

	if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
		failure.has_request =
			qp->device->datapath->find_failed_send(qp, wc, &failure.request);
	return failure;
}

void failure_flush_receives(struct qp *qp)
{
	const struct datapath *datapath = qp->device->datapath;

	if (datapath->flush_receives &&
	    !__atomic_exchange_n(&qp->seems_failed, true, __ATOMIC_SEQ_CST))
		datapath->flush_receives(qp);
}

void failure_note(struct device *device, const struct ibv_wc *wc)
{
	struct qp *qp;

	if (wc->status == IBV_WC_WR_FLUSH_ERR && !device->datapath->flush_receives)
		return;
	pthread_mutex_lock(&device->qps_lock);
	HASH_FIND(by_number, device->qps, &wc->qp_num, sizeof(wc->qp_num), qp);
	if (qp)
		failure_flush_receives(qp);
	if (qp && wc->status != IBV_WC_WR_FLUSH_ERR && qp->first_failure.status == IBV_WC_SUCCESS)
		qp->first_failure = look_up(qp, wc);
	pthread_mutex_unlock(&device->qps_lock);
}

void failure_clear(struct qp *qp)
{
	pthread_mutex_lock(&qp->device->qps_lock);
	qp->first_failure = (struct failure){ 0 };
	__atomic_store_n(&qp->seems_failed, false, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&qp->device->qps_lock);
}

struct failure failure_first(struct qp *qp)
{
	pthread_mutex_lock(&qp->device->qps_lock);
	struct failure first = qp->first_failure;
	pthread_mutex_unlock(&qp->device->qps_lock);
	return first;
}

struct failure failure_of(struct qp *qp, const struct ibv_wc *wc)
{
	struct failure first = failure_first(qp);

	return first.status == wc->status && first.wr_id == wc->wr_id ? first : look_up(qp, wc);
}
