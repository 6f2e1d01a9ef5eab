#include "daemon/device/relay/pacing.h"

#include "daemon/device/relay/queue.h"

#define SLOTS_MIN 2
/* A QP that waits for its peer costs the device nothing, so after a while it loses its slot. */
#define TIMEOUT_FACTOR 4
#define TIMEOUT_MIN_NS 1000000
#define TIMEOUT_MAX_NS 100000000
#define USUAL_WEIGHT 8

void pacing_init(struct pacing *pacing, const struct device *device)
{
	*pacing = (struct pacing){ .usual_ns = TIMEOUT_MIN_NS };
	list_init(&pacing->waiting);
	if (device->works_in_threads)
		pacing->slots = (unsigned int)MAX(SLOTS_MIN, sysconf(_SC_NPROCESSORS_ONLN) / 2);
}

static void release(struct relay_qp *qp)
{
	struct pacing *pacing = &qp->context->pacing;
	struct relay_qp *next = list_first(&pacing->waiting, struct relay_qp, pace.link);

	task_set_timer(&qp->task, 0);
	qp->pace.state = PACE_IDLE;
	if (!next) {
		pacing->taken--;
		return;
	}
	list_remove(&next->pace.link);
	next->pace.state = PACE_GRANTED;
	task_wake(&next->task);
}

void pacing_leave(struct relay_qp *qp)
{
	if (qp->pace.state == PACE_WAITING)
		list_remove(&qp->pace.link);
	else if (qp->pace.state != PACE_IDLE)
		release(qp);
	qp->pace = (struct pace){ 0 };
}

static void start_clock(struct relay_qp *qp, uint64_t now)
{
	uint64_t timeout = TIMEOUT_FACTOR * qp->context->pacing.usual_ns;

	qp->pace.since_ns = now;
	qp->pace.retired = qp->send.retired;
	task_set_timer(&qp->task, now + MIN(MAX(timeout, TIMEOUT_MIN_NS), TIMEOUT_MAX_NS));
}

/* Also of a QP that has lost its slot: else the timeout would never grow to fit long messages. */
static void follow_progress(struct relay_qp *qp)
{
	struct pacing *pacing = &qp->context->pacing;
	struct pace *pace = &qp->pace;
	uint64_t now = monotonic_ns();

	if (pace->retired != qp->send.retired) {
		pacing->usual_ns += MIN(now - pace->since_ns, TIMEOUT_MAX_NS) / USUAL_WEIGHT;
		pacing->usual_ns -= pacing->usual_ns / (USUAL_WEIGHT + 1);
		pace->since_ns = 0;
		if (pace->state == PACE_SENDING && queue_outstanding(&qp->send))
			start_clock(qp, now);
	}
	if (pace->state == PACE_SENDING &&
	    (!queue_outstanding(&qp->send) || now >= qp->task.deadline_ns))
		release(qp);
}

bool pacing_admits(struct relay_qp *qp, bool can_send)
{
	struct pacing *pacing = &qp->context->pacing;
	struct pace *pace = &qp->pace;

	if (!pacing->slots)
		return true;
	if (!can_send || !engine_is_shared(qp->context->engine)) {
		pacing_leave(qp);
		return true;
	}
	if (pace->since_ns)
		follow_progress(qp);
	if (!queue_has_entry(qp, &qp->send)) {
		if (pace->state == PACE_GRANTED)
			release(qp);
		return false;
	}
	if (pace->state == PACE_IDLE && pacing->taken < pacing->slots) {
		pacing->taken++;
		pace->state = PACE_GRANTED;
	} else if (pace->state == PACE_IDLE) {
		list_append(&pacing->waiting, &pace->link);
		pace->state = PACE_WAITING;
	}
	if (pace->state != PACE_GRANTED)
		return pace->state == PACE_SENDING && list_empty(&pacing->waiting);
	pace->state = PACE_SENDING;
	start_clock(qp, monotonic_ns());
	return true;
}
