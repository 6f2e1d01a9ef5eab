#include "tests/integration/server/bystander.h"

#include <inttypes.h>

#include "tests/support/memory.h"

static struct footprint measure(const struct daemon *daemon)
{
	struct footprint now = { .daemon = daemon, .fds = count_fds(daemon->process->pid) };

	now.kernel_objects = count_own_kernel_objects();
	now.status = daemon_status(daemon);
	now.fds -= MIN(now.fds, now.status->reserve_memfds);
	return now;
}

struct footprint take_footprint(const struct daemon *daemon)
{
	await_quiet(daemon->process->pid);
	return measure(daemon);
}

static const char *find_growth(const struct footprint *before)
{
	struct footprint now = measure(before->daemon);

	for (size_t i = 0; i < now.status->n_usage; i++)
		if (now.status->usage[i]->used > before->status->usage[i]->used)
			return format("%" PRIu64 " more of %s",
				      now.status->usage[i]->used - before->status->usage[i]->used,
				      now.status->usage[i]->key);
	if (now.fds > before->fds)
		return format("%u more fds", now.fds - before->fds);
	if (now.kernel_objects > before->kernel_objects)
		return format("%" PRIu64 " more kernel objects",
			      now.kernel_objects - before->kernel_objects);
	return NULL;
}

void await_footprint(const struct footprint *before)
{
	const char *growth;

	for (uint64_t since = monotonic_ms(); (growth = find_growth(before));)
		if (!keep_waiting(since))
			fail_test("the daemon still holds %s\n%s", growth,
				  run("sh", "-c", "rdma resource show; rdma resource show cm_id")
					  ->out);
}

struct rbk_session *open_other_domain(uid_t uid)
{
	return open_session(.domain = format("%u", uid), .flags = RBK_OPEN_ADMIN);
}

struct pair pair_with_session(struct rbk_session *session)
{
	struct pair pair = { make_end(session, NULL), make_end(session, NULL) };

	reset_pair(&pair, REMOTE_ALL);
	return pair;
}

void assert_served(const struct pair *bystander)
{
	struct rbk_session *session = bystander->a.session;
	struct rbk_event *event;

	assert_data_moves(bystander);
	assert_ok(rbk_region_release(make_region(session, 4096, ACCESS_ALL)));
	assert_ok(rbk_qp_destroy(make_qp(session, .send_cq = bystander->a.qp->send_cq)));
	assert_refused(rbk_event_next(session, 0, &event), EAGAIN, RBK_E_NOT_READY);
}

struct bystander {
	struct pair pair;
	struct footprint footprint;
};

static void check_at_end(void *argument)
{
	struct bystander *bystander = argument;

	assert_served(&bystander->pair);
	await_footprint(&bystander->footprint);
}

const struct pair *add_bystander(const struct daemon *daemon)
{
	struct bystander *bystander = allocate(sizeof(*bystander));

	daemon_use(daemon);
	bystander->pair = pair_with_session(open_other_domain(OTHER_UID));
	bystander->footprint = take_footprint(daemon);
	defer(check_at_end, bystander);
	return &bystander->pair;
}

uint64_t quota_used(const struct daemon *daemon, const char *key)
{
	const Rbk__Status *status = daemon_status(daemon);

	for (size_t i = 0; i < status->n_usage; i++)
		if (strcmp(status->usage[i]->key, key) == 0)
			return status->usage[i]->used;
	fail_test("the status has no %s", key);
}
