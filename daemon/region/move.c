#include "daemon/region/move.h"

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

void registration_move(struct registration *registration, struct pd *pd,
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
