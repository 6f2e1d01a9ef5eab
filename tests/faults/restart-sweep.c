/*
 * A daemon is killed, and one call of its successor fails. That one may give up, or lose sessions.
 * But it must not crash, and what outlasts sessions must still be there for the daemon after it.
 */
#include <inttypes.h>

#include "tests/faults/sweep.h"

#define NAME "survivor"
#define LENGTH 4096
/* The short form tries only a few points. */
#define SHORT_STRIDE 199

static void with_what_lasts(struct trial *trial)
{
	Rbk__CreateDomain domain = RBK__CREATE_DOMAIN__INIT;
	struct rbk_session *session = open_session();

	fill_pattern(
		make_region(session, LENGTH, ACCESS_ALL, .name = NAME, .flags = RBK_REGION_KEEP)
			->addr,
		LENGTH, 1);
	close_session(session);
	domain.name = NAME;
	with_admin(trial);
	ASK(&trial->admin, CREATE_DOMAIN, create_domain, &domain);
	party_close(&trial->admin);
}

static void check_and_remove_what_lasts(struct trial *trial)
{
	Rbk__DestroyDomain domain = RBK__DESTROY_DOMAIN__INIT;
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = open_region(session, NAME);

	assert_pattern(mr->addr, LENGTH, 1);
	assert_ok(rbk_region_release(mr));
	assert_ok(rbk_region_delete(session, NAME));
	close_session(session);
	domain.name = NAME;
	with_admin(trial);
	ASK(&trial->admin, DESTROY_DOMAIN, destroy_domain, &domain);
	party_close(&trial->admin);
}

/* Gives how the start ended, or NULL if it had no call left to fail. */
static const char *start_under_order(struct trial *trial, struct order order, const char *point)
{
	struct subject *subject = trial->subject;

	if (!subject_spawn(subject, order)) {
		const struct process *daemon = assert_status(subject->broker->daemon->process, 1);

		assert_string_not_equal(daemon->err, "");
		return "gave up";
	}

	struct fault fault = subject_steer(subject, (struct order){ .hurry = true }).fault;
	point_begin(format("%s, %s at %#" PRIx64, point, fault.call, fault.site));
	party_close(&trial->client);
	wait_until(!subject_steer(subject, (struct order){ .hurry = true }).sessions);
	broker_end(subject->broker, SIGKILL);
	return *fault.call ? "succeeded" : NULL;
}

static const char *try_restart(struct subject *subject, struct order order)
{
	const char *point = format("restart, call %u%s", order.fail_at,
				   order.memory_stays_out ? " and all later allocations" : "");
	struct trial *trial = allocate(sizeof(*trial));

	point_begin(point);
	trial->subject = subject;
	trial->client.trial = trial->admin.trial = trial;
	with_what_lasts(trial);
	with_every_kind(trial);
	broker_end(subject->broker, SIGKILL);

	const char *outcome = start_under_order(trial, order, point);
	party_close(&trial->client);
	assert_true(subject_spawn(subject, (struct order){ 0 }));
	subject_survey(subject);
	check_and_remove_what_lasts(trial);
	return outcome;
}

static void try_each_point(struct subject *subject, const struct census *idle, struct order order)
{
	uint32_t stride = chosen_in_full() ? 1 : SHORT_STRIDE;

	for (order.fail_at = stride;; order.fail_at += stride) {
		const char *outcome = try_restart(subject, order);

		census_await(subject, BUT_FOR_RESTARTS, idle, "after a further restart");
		if (!outcome)
			break;
		point_end(outcome);
	}
	assert_true(order.fail_at > stride);
}

void sweep_restart(void)
{
	if (!sweep_includes("restart"))
		return;

	struct subject subject = subject_start(trial_config());

	try_restart(&subject, (struct order){ 0 });

	struct census idle = census_take(&subject);
	try_each_point(&subject, &idle, (struct order){ 0 });
	if (chosen_in_full())
		try_each_point(&subject, &idle, (struct order){ .memory_stays_out = true });
}
