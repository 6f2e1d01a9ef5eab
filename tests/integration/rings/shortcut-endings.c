/* Each way of ending access also ends the shortcut of `local`, whatever its poster is doing. */
#include <sys/mman.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/rings/shortcut-helpers.h"
#include "tests/support/broker.h"

#define NEEDS (NEEDS_LOCAL | NEEDS_ONCE)
#define TARGET_BYTES (256 * KIB)

enum ending {
	RELEASE,
	WINDOW_END,
	REVOKE,
	KICK,
	DESTROY_QP,
	FAIL_QP,
	ENDINGS,
};

struct race {
	struct pair pair;
	struct ibv_mr *target;
	struct rbk_window *window;
	struct ibv_send_wr *request;
	_Atomic unsigned writes;
};

static void *write_until_refused(void *argument)
{
	struct race *race = argument;

	for (;; race->writes++) {
		post(&race->pair.a, race->request);
		if (poll_next(race->pair.a.qp->send_cq).status != IBV_WC_SUCCESS)
			return NULL;
	}
}

/* The first, which has made it. */
static const char *holder_of(const struct ibv_mr *mr)
{
	json_object *region = tool_json("show", decimal(region_info(mr).id));

	return decimal(json_number(json_item(region, "holders", 0), "session"));
}

static void end_access(const struct race *race, enum ending ending)
{
	const struct end *b = &race->pair.b;

	if (ending == RELEASE)
		assert_ok(rbk_region_release(race->target));
	else if (ending == WINDOW_END)
		assert_ok(rbk_window_revoke(race->window));
	else if (ending == REVOKE)
		tool_ok("revoke", decimal(region_info(race->target).id));
	else if (ending == KICK)
		tool_ok("kick", holder_of(race->target));
	else if (ending == DESTROY_QP)
		assert_ok(rbk_qp_destroy(b->qp));
	else
		assert_ok(rbk_qp_modify(b->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
					IBV_QP_STATE, NULL));
}

TEST(no_byte_changes_once_access_has_ended, NEEDS)
{
	daemon_use(start_daemon());
	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		struct race race = { .pair = connect_pair(NULL) };
		struct end *a = &race.pair.a;
		const char *name = format("target%d", ending);
		pthread_t writer;

		race.target =
			make_region(race.pair.b.session, TARGET_BYTES, ACCESS_ALL, .name = name);
		uint8_t *view = open_region(open_session(), name)->addr;
		struct rbk_descriptor to = describe(race.target);
		if (ending == WINDOW_END) {
			assert_ok(rbk_window_create(race.target, 0, TARGET_BYTES,
						    IBV_ACCESS_REMOTE_WRITE, NULL, &race.window));
			assert_ok(rbk_window_describe(race.window, &to));
		}
		a->mr = make_region(a->session, TARGET_BYTES, ACCESS_ALL);
		a->bytes = memset(a->mr->addr, 1, TARGET_BYTES);
		await_shortcut(IBV_WR_RDMA_WRITE, a, &to);
		race.request = make_request(IBV_WR_RDMA_WRITE, a, TARGET_BYTES, &to);
		assert_int_equal(pthread_create(&writer, NULL, write_until_refused, &race), 0);
		wait_until(race.writes);

		end_access(&race, ending);
		memset(view, 0, TARGET_BYTES);
		/* Else a request waits for a peer that is gone, until its retries run out. */
		if (ending >= KICK)
			assert_ok(rbk_qp_modify(a->qp,
						&(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
						IBV_QP_STATE, NULL));
		pthread_join(writer, NULL);
		assert_true(is_zero(view, TARGET_BYTES));
	}
}

TEST(the_daemons_death_ends_it_at_once, NEEDS)
{
	struct broker *broker = start_broker();
	struct pair pair = make_pair(NULL);

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region);
	broker_end(broker, SIGKILL);
	fill_pattern(pair.a.bytes, 8, 1);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region), IBV_WC_WR_FLUSH_ERR);
	assert_true(is_zero(pair.b.bytes, 8));
}

static void stop_here(int signal)
{
	raise(SIGSTOP);
}

/* Its inline data cannot be read, so it faults inside the copy. */
static void stop_in_a_copy(void *unused)
{
	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .max_inline = 8));
	struct rbk_descriptor to = describe(open_region(pair.b.session, "target"));
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &to);

	await_shortcut(IBV_WR_RDMA_WRITE, &pair.a, &to);
	printf("qp %s\n", decimal(qp_info(pair.a.qp).id));
	fflush(stdout);
	request->send_flags |= IBV_SEND_INLINE;
	request->sg_list->addr =
		(uintptr_t)mmap(NULL, 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGSEGV, stop_here);
	post(&pair.a, request);
}

TEST(a_poster_that_stops_in_a_copy_fails_the_call_until_it_dies, NEEDS)
{
	daemon_use(start_daemon());

	struct pair bystander = make_pair(NULL);
	struct ibv_mr *target =
		make_region(bystander.a.session, 4096, ACCESS_ALL, .name = "target");
	struct process *poster = start_with(.function = stop_in_a_copy);
	const char *qp = decimal(strtoull(process_await_output(poster, "qp ") + 3, NULL, 10));

	wait_until(threads_are(poster->pid, 'T'));

	struct process *revoke = start("rdmabrokerctl", "revoke", qp);
	await_shortcut(IBV_WR_RDMA_WRITE, &bystander.a, &bystander.b.region);
	assert_ok(rbk_region_release(bystander.b.mr));
	assert_status(process_wait(revoke), 1);

	process_stop(poster, SIGKILL);
	tool_ok("revoke", decimal(region_info(target).id));
}
