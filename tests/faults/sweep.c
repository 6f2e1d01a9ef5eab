#include "tests/faults/sweep.h"
#include "tests/support/memory.h"

#include <fnmatch.h>
#include <inttypes.h>

#define TIMEOUT_SECONDS 300
#define FULL_TIMEOUT_SECONDS 3000

struct plan {
	struct subject *subject;
	const struct scenario *scenario;
	struct order order;
	/* Of a run with no fault. */
	struct census prepared, done, idle;
};

const char *chosen_in_full(void)
{
	return getenv("RBK_TEST_SWEEP");
}

bool sweep_includes(const char *name)
{
	test_set_timeout(chosen_in_full() ? FULL_TIMEOUT_SECONDS : TIMEOUT_SECONDS);
	return !chosen_in_full() || fnmatch(chosen_in_full(), name, FNM_EXTMATCH) == 0;
}

static void take_step(trial_step *step, struct trial *trial)
{
	if (step)
		step(trial);
}

static struct trial *trial_begin(const struct plan *plan)
{
	struct trial *trial = allocate(sizeof(*trial));

	trial->subject = plan->subject;
	trial->client.trial = trial->other.trial = trial->admin.trial = trial;
	take_step(plan->scenario->prepare, trial);
	return trial;
}

static void close_sessions(struct trial *trial)
{
	party_close(&trial->client);
	party_close(&trial->other);
	party_close(&trial->admin);
}

static void trial_end(const struct plan *plan, struct trial *trial)
{
	close_sessions(trial);
	take_step(plan->scenario->clean_up, trial);
	close_sessions(trial);
}

static struct fault expose(const struct plan *plan, struct trial *trial)
{
	subject_steer(plan->subject, plan->order);
	trial->exposed = true;
	plan->scenario->act(trial);

	struct fault fault = subject_steer(plan->subject, (struct order){ .hurry = true }).fault;
	party_catch_up(&trial->client);
	party_catch_up(&trial->other);
	party_catch_up(&trial->admin);
	trial->exposed = false;
	return fault;
}

static void rehearse(struct plan *plan)
{
	const struct scenario *scenario = plan->scenario;
	struct trial *trial = trial_begin(plan);

	plan->prepared = census_take(plan->subject);
	expose(plan, trial);
	if (trial->error_count)
		fail_test("with no fault injected, the daemon says: %s", trial->errors[0]->message);
	assert_true(!scenario->kind || trial->kinds_sent[scenario->kind]);
	take_step(scenario->verify, trial);
	plan->done = census_take(plan->subject);
	trial_end(plan, trial);
	plan->idle = census_take(plan->subject);
}

/* The daemon keeps some things from their first use on, such as librdmacm's own context. */
static void learn_what_is_usual(struct plan *plan)
{
	struct census cold = census_take(plan->subject);

	rehearse(plan);
	if (memcmp(cold.amount, plan->idle.amount, sizeof(cold.amount)) != 0)
		rehearse(plan);
}

static bool names_cause(const struct plan *plan, const Rbk__Error *error, const struct fault *fault)
{
	if (error->code == RBK_E_NO_MEMORY || error->code == RBK_E_FD_LIMIT)
		return error->retry;
	if (error->code == RBK_E_REJECTED)
		return plan->scenario->flags & PEER_SUFFERS;
	/* The error of a reload is whatever kept the file from being put in force. */
	if (error->code == RBK_E_BAD_CONFIG)
		return strstr(error->message, strerror(fault->errnum)) ||
		       strstr(error->message, "memory");
	return error->code == RBK_E_DEVICE_FAILURE && fault->keeps_object;
}

/* When two ends fail, one is told the cause and the other that its peer is gone. */
static void assert_explained(const struct plan *plan, const struct trial *trial,
			     const struct fault *fault)
{
	for (size_t i = 0; i < trial->error_count; i++)
		if (names_cause(plan, trial->errors[i], fault))
			return;
	fail_test("the error hides its cause: %s: %s", trial->errors[0]->name,
		  trial->errors[0]->message);
}

/* Only the failure of a session's own socket is reason to end it. */
static void assert_may_end_session(const struct plan *plan, const struct fault *fault)
{
	unsigned flags = plan->scenario->flags;

	if (strcmp(fault->call, "sendmsg") != 0 && strcmp(fault->call, "recvmsg") != 0 &&
	    !(flags & (ADMITS | CONGESTED)))
		fail_test("the fault has cost a client its session");
}

static void retry(const struct plan *plan, struct trial *trial, const struct fault *fault)
{
	const struct scenario *scenario = plan->scenario;
	bool spent = scenario->flags & SPENDS || fault->keeps_object;

	if (spent)
		take_step(scenario->prepare, trial);
	scenario->act(trial);
	take_step(scenario->verify, trial);
	if (!spent)
		census_await(plan->subject, BUT_FOR_RESTARTS, &plan->done, "after a retry");
}

static void assert_nothing_was_kept(const struct plan *plan)
{
	struct census most = plan->prepared;

	/* libmlx5 keeps the page of doorbells that it mapped for a QP, until the context closes. */
	if (driver_is("mlx5") && test_datapath() == RBK_DATAPATH_RELAY &&
	    plan->scenario->kind == RBK__REQUEST__BODY_CREATE_QP)
		most.amount[MEASURE_MAPPINGS]++;
	census_await(plan->subject, AT_MOST, &most, "after a refusal");
}

/* Returns how the request ended. */
static const char *judge(const struct plan *plan, struct trial *trial, const struct fault *fault)
{
	if (!trial->error_count) {
		take_step(plan->scenario->verify, trial);
		/* What the device would not destroy is charged until its context goes. */
		if (!fault->keeps_object)
			census_await(plan->subject,
				     plan->scenario->flags & RESHUFFLES ? AT_MOST
									: BUT_FOR_RESTARTS,
				     &plan->done, "after a success");
		return "succeeded";
	}
	assert_explained(plan, trial, fault);
	if (trial->client.lost || trial->other.lost || trial->admin.lost) {
		assert_may_end_session(plan, fault);
		return "ended the session";
	}
	/* A refused hello leaves its connection open, to try again. */
	if (!(plan->scenario->flags & (ADMITS | FIRST_IN_PD)))
		assert_nothing_was_kept(plan);
	else
		census_take(plan->subject); /* which waits for what the daemon has put off */
	retry(plan, trial, fault);
	return trial->errors[0]->name;
}

static const char *current_point = "";

void point_end(const char *outcome)
{
	const char *path = getenv("RBK_TEST_SWEEP_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;

	if (!log)
		return;
	fprintf(log, "%s: %s\n", current_point, outcome);
	fclose(log);
}

/* Every failed assertion aborts. */
static void name_current_point(int number)
{
	(void)number;
	fprintf(stderr, "in %s\n", current_point); /* NOLINT(bugprone-signal-handler) */
}

void point_begin(const char *name)
{
	current_point = name;
	signal(SIGABRT, name_current_point);
}

/*
 * On siw a key that the device keeps would reach whatever is mapped at its address next. So the
 * daemon gives up those addresses for good, and its list of free ones has other heap blocks.
 */
static void settle_without_addresses(struct plan *plan)
{
	struct order order = plan->order;

	plan->idle.amount[MEASURE_BLOCKS] += 64; /* one for each bit of an address */
	census_await(plan->subject, BUT_FOR_RESTARTS, &plan->idle, "with its clients gone");
	plan->order.fail_at = 0;
	rehearse(plan);
	plan->order = order;
}

/* Returns whether the run met its fault. */
static bool try_point(struct plan *plan)
{
	current_point = format("%s, call %u%s", plan->scenario->name, plan->order.fail_at,
			       plan->order.memory_stays_out ? " and all later allocations" : "");

	struct trial *trial = trial_begin(plan);
	struct fault fault = expose(plan, trial);

	if (*fault.call)
		current_point =
			format("%s, %s at %#" PRIx64, current_point, fault.call, fault.site);
	else if (trial->error_count)
		fail_test("with no fault injected, the daemon says: %s", trial->errors[0]->message);

	const char *outcome = judge(plan, trial, &fault);
	trial_end(plan, trial);
	if (driver_is("siw") && strcmp(fault.call, "ibv_dereg_mr") == 0)
		settle_without_addresses(plan);
	else
		census_await(plan->subject, EXACTLY, &plan->idle, "with its clients gone");
	if (*fault.call)
		point_end(outcome);
	return *fault.call;
}

static void try_each_point(struct plan *plan)
{
	for (plan->order.fail_at = 1; try_point(plan);)
		plan->order.fail_at++;
	/* Else the daemon is not the faulty one, or the scenario does not reach the device. */
	assert_true(plan->order.fail_at > 1);
}

static void sweep_one(struct subject *subject, const struct scenario *scenario)
{
	struct plan plan = { subject, scenario,
			     .order = {
				     .device_only = test_offers() & NEEDS_VERBS &&
						    !chosen_in_full() &&
						    !(scenario->flags & EVERY_CALL),
				     .hurry = scenario->flags & HURRIED,
				     .congested = scenario->flags & CONGESTED,
			     } };

	if (plan.order.device_only && !(scenario->flags & ON_DEVICE))
		return;
	point_begin(scenario->name);
	if (scenario->flags & FULL_ONLY && !chosen_in_full()) {
		if (test_offers() & NEEDS_LOCAL)
			rehearse(&plan);
		return;
	}
	learn_what_is_usual(&plan);
	try_each_point(&plan);
	plan.order.memory_stays_out = true;
	/* A reply that is queued waits for memory to return, and the scenario for the reply. */
	if (chosen_in_full() && !(scenario->flags & CONGESTED))
		try_each_point(&plan);
}

/* The flags of the scenarios that cannot run here. */
static unsigned unmet_needs(void)
{
	bool is_local = test_offers() & NEEDS_LOCAL, is_direct = test_offers() & NEEDS_DIRECT;

	return (device_has(IBV_ACCESS_MW_BIND) ? 0 : WITH_MW) |
	       (device_is_iwarp() ? WITH_UD | NOT_IWARP : 0) |
	       (is_direct && driver_is("mlx5") ? RESIZES : 0) |
	       (is_direct || is_local ? 0 : OWN_MEMORY) | (is_local ? 0 : ONLY_LOCAL) |
	       (is_local && kernel_allows_own_shortcut() ? 0 : OWN_SHORTCUT) |
	       (can_register_udmabuf() ? 0 : WITH_DMABUF) |
	       (test_offers() & NEEDS_ROOT ? 0 : AS_ROOT);
}

void sweep(const struct scenario *scenarios)
{
	struct subject subject = subject_start(trial_config());
	unsigned unmet = unmet_needs();

	for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
		if (sweep_includes(scenario->name) && !(scenario->flags & unmet))
			sweep_one(&subject, scenario);
	current_point = "stopping the daemon";
}
