#include "daemon/region/unheld.h"

#include "daemon/region/save.h"

struct pd_move {
	struct registration *registration;
	struct dev_mr mr; /* the worker's copy */
	bool allocates;
	int result;
	struct list waiters;
	struct completion_counter *pending;
	struct job job;
};

static void move_on_worker(struct job *job)
{
	struct pd_move *move = container_of(job, struct pd_move, job);
	struct pd *pd = move->registration->pd;
	struct dev_context *context = &pd->context->dev;

	if (move->allocates && (move->result = pd_allocate(pd)) < 0)
		move->allocates = false;
	else
		move->result = context->backend->move_mr(context, &move->mr, &pd->dev);
}

static bool is_live(const struct registration *registration)
{
	return !list_empty(&registration->link);
}

/* The region's serial queue keeps the registration in being, even if it has been destroyed
 * meanwhile. */
static void moved(struct job *job)
{
	struct pd_move *move = container_of(job, struct pd_move, job);
	struct registration *registration = move->registration;

	registration->move = NULL;
	if (move->allocates) {
		registration->pd->ready = true;
		save_pd(registration->pd);
	}
	if (move->result < 0) {
		pd_unref(registration->pd, NULL);
		registration->pd = pd_ref(registration->former_pd);
		if (is_live(registration))
			registration_destroy(registration, move->pending);
	} else {
		if (is_live(registration)) {
			registration_set_keys(registration, &move->mr);
			save_registration(registration);
			list_append(&registration->pd->unheld, &registration->unheld_link);
		}
		registration_finish_leaving(registration, 0, NULL);
	}
	counter_done(move->pending);
	/* The call that wanted it has been cancelled, or has failed after all. */
	if (!list_empty(&registration->unheld_link))
		unheld_keep(registration, NULL);
	calls_resume(&move->waiters, NULL);
	free(move);
}

void unheld_move(struct registration *registration, struct pd *pd,
		 struct completion_counter *pending)
{
	/* A memory window that is bound to it would go on reaching it from the PD that it leaves.
	 */
	bool may_be_bound = registration->access & IBV_ACCESS_MW_BIND && registration->pd->mw_count;
	struct pd_move *move = pd && !may_be_bound ? calloc(1, sizeof(*move)) : NULL;

	if (!move) {
		registration_destroy(registration, pending);
		return;
	}
	*move = (struct pd_move){ registration, registration->mr, .allocates = !pd->ready,
				  .pending = counter_add(pending) };
	list_init(&move->waiters);
	registration_start_leaving(registration);
	pd_unref(registration->pd, NULL);
	registration->pd = pd_ref(pd);
	registration->move = move;
	save_registration(registration);
	job_submit(&move->job, &pd->context->domain->destroy_queue,
		   &registration->region->serial_queue, move_on_worker, moved);
}

int unheld_await_move(struct call *call, struct registration *registration)
{
	return call_wait(call, &registration->move->waiters);
}

static bool has_peers(const struct pd *pd)
{
	list_for_each(struct qp, qp, &pd->connected, pd_link)
		if (qp->known_state != IBV_QPS_ERR)
			return true;
	return false;
}

static void put_away(struct registration *registration, struct completion_counter *pending)
{
	struct context *context = registration->context;
	struct pd *alone = context->dev.device->moves_mrs ? pd_new(context, 0) : NULL;

	unheld_move(registration, alone, pending);
	pd_unref(alone, NULL);
}

void unheld_keep(struct registration *registration, struct completion_counter *pending)
{
	list_remove(&registration->unheld_link);
	list_append(&registration->pd->unheld, &registration->unheld_link);
	if (has_peers(registration->pd))
		put_away(registration, pending);
}

void unheld_prune(struct registration *registration, struct completion_counter *pending)
{
	list_for_each(struct registration, other, &registration->region->registrations, link)
		if (other != registration && !other->holds && !other->holder_died &&
		    other->context == registration->context &&
		    other->program == registration->program &&
		    other->session != registration->session)
			registration_destroy(other, pending);
}

struct registration *unheld_choose(struct region *region, const struct context *context,
				   uint64_t program)
{
	struct registration *best = NULL;

	list_for_each(struct registration, registration, &region->registrations, link)
		if (!registration->holds && registration->context == context &&
		    (!best || program_likeness(registration->program, program) >
				      program_likeness(best->program, program)))
			best = registration;
	return best;
}

void unheld_note_peer(struct qp *qp)
{
	if (list_empty(&qp->pd_link))
		list_append(&qp->pd->pd->connected, &qp->pd_link);
}

static bool any(const struct registration *registration, const struct session *session)
{
	return true;
}

static bool of_session(const struct registration *registration, const struct session *session)
{
	return registration->session == session->id;
}

static bool of_process(const struct registration *registration, const struct session *session)
{
	return registration->pid == session->identity.credentials.pid;
}

static int clear(struct call *call, struct qp *qp,
		 bool (*must_go)(const struct registration *, const struct session *))
{
	struct pd *pd = qp->pd->pd;

	if (pd->keeps_unheld)
		return error_set(
			&call->error, RBK_E_DEVICE_FAILURE, "pd",
			"%s would not take a released region out of the QP's PD, so a peer "
			"could reach it; use another PD",
			qp_device(qp)->name);
	unheld_note_peer(qp);
	list_for_each(struct registration, registration, &pd->unheld, unheld_link)
		if (must_go(registration, qp->session))
			put_away(registration, NULL);
	return pd->leaving ? call_wait(call, &pd->waiters) : 0;
}

/* A peer that may only send reaches no more than this session can have posted a receive for. */
int unheld_await_none(struct call *call, struct qp *qp, uint32_t access)
{
	return clear(call, qp, !access && qp_device(qp)->checks_qp_access ? of_session : any);
}

/* The peer is the program itself, which is no reason to end the keys of its last run. */
int unheld_await_none_for_pair(struct call *call, struct qp *qp)
{
	return qp_device(qp)->moves_mrs || !qp->access ? unheld_await_none(call, qp, qp->access)
						       : clear(call, qp, of_process);
}
