#include "daemon/region/unheld.h"

struct pd_move {
	struct registration *registration;
	struct dev_mr mr; /* the worker's copy */
	bool allocates;
	int result;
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

/* If it has been destroyed meanwhile, the job that frees it is behind this one in the queue. */
static void moved(struct job *job)
{
	struct pd_move *move = container_of(job, struct pd_move, job);
	struct registration *registration = move->registration;

	registration->is_moving = false;
	if (move->allocates) {
		registration->pd->ready = true;
		pd_save(registration->pd);
	}
	if (move->result < 0) {
		pd_unref(registration->pd, NULL);
		registration->pd = pd_ref(registration->former_pd);
		if (is_live(registration))
			registration_destroy(registration, move->pending);
	} else {
		if (is_live(registration)) {
			registration_set_keys(registration, &move->mr);
			registration_save(registration);
			list_append(&registration->pd->unheld, &registration->unheld_link);
		}
		registration_finish_leaving(registration, 0, NULL);
	}
	counter_done(move->pending);
	/* The call that wanted it has been cancelled, or has failed after all. */
	if (!list_empty(&registration->unheld_link))
		unheld_keep(registration, NULL);
	calls_resume(&registration->region->waiters, NULL);
	free(move);
}

/*
 * Its keys stay the same if they can. It is destroyed instead if `pd` is NULL, or if the device
 * refuses. Whoever wants it there takes hold of it when `pending` is done.
 */
static void move_to(struct registration *registration, struct pd *pd,
		    struct completion_counter *pending)
{
	/* A memory window that is bound to it would go on reaching it from the old PD. */
	bool may_be_bound = registration->access & IBV_ACCESS_MW_BIND && registration->pd->mw_count;
	struct pd_move *move = pd && !may_be_bound ? calloc(1, sizeof(*move)) : NULL;

	if (!move) {
		registration_destroy(registration, pending);
		return;
	}
	*move = (struct pd_move){ registration, registration->mr, .allocates = !pd->ready,
				  .pending = counter_add(pending) };
	registration_start_leaving(registration);
	pd_unref(registration->pd, NULL);
	registration->pd = pd_ref(pd);
	registration->is_moving = true;
	registration_save(registration);
	job_submit(&move->job, &pd->context->domain->destroy_queue,
		   &registration->region->serial_queue, move_on_worker, moved);
}

static bool has_peers(const struct pd *pd)
{
	list_for_each(struct pd_peer, peer, &pd->peers, link)
		if (*peer->qp_state != IBV_QPS_ERR)
			return true;
	return false;
}

static void put_away(struct registration *registration, struct completion_counter *pending)
{
	struct context *context = registration->context;
	struct pd *alone = context->dev.device->moves_mrs ? pd_new(context, 0) : NULL;

	move_to(registration, alone, pending);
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

int unheld_fetch(struct call *call, struct region *region, struct pd *pd)
{
	struct registration *present = registration_in_pd(region, pd);
	struct registration *found =
		present ? present : unheld_choose(region, pd->context, call->session->program);

	if (found && found->is_moving)
		return call_wait(call, &region->waiters);
	if (present || !found)
		return 0;
	if (pd->context->dev.device->moves_mrs)
		move_to(found, pd, &call->pending);
	else if (found->program == call->session->program)
		registration_destroy(found, &call->pending);
	else
		return 0;
	return STEP_REPEAT;
}

void unheld_settle(struct region *region)
{
	list_for_each(struct registration, registration, &region->registrations, link) {
		if (registration->holds || registration->is_moving)
			continue;
		if (registration->context->domain != region->domain)
			registration_destroy(registration, NULL);
		else
			unheld_keep(registration, NULL);
	}
}

void unheld_note_peer(struct pd *pd, struct pd_peer *peer)
{
	if (list_empty(&peer->link))
		list_append(&pd->peers, &peer->link);
}

static bool must_leave(const struct registration *registration, const struct session *session,
		       uint32_t access, bool is_pair)
{
	const struct device *device = registration->context->dev.device;

	/* A peer that may only send reaches just what this session can have posted receives for. */
	if (!access && device->checks_qp_access)
		return registration->session == session->id;
	/* The peer is the program itself, which is no reason to end the keys of its last run. */
	if (is_pair && access && !device->moves_mrs)
		return registration->pid == session->identity.credentials.pid;
	return true;
}

int unheld_await_none(struct call *call, struct pd *pd, struct pd_peer *peer, uint32_t access,
		      bool is_pair)
{
	if (pd->keeps_unheld)
		return error_set(
			&call->error, RBK_E_DEVICE_FAILURE, "pd",
			"%s would not take a released region out of the QP's PD, so a peer "
			"could reach it; use another PD",
			pd->context->dev.device->name);
	unheld_note_peer(pd, peer);
	list_for_each(struct registration, registration, &pd->unheld, unheld_link)
		if (must_leave(registration, call->session, access, is_pair))
			put_away(registration, NULL);
	return pd->leaving ? call_wait(call, &pd->waiters) : 0;
}
