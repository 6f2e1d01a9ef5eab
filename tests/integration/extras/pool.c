/* Buffer pools, from one thread. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/extras/pool-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"
#include "tests/support/memory.h"

#define SLAB (64 * KIB)

static struct rbk_descriptor describe_buffer(struct rbk_pool *pool, const struct rbk_buffer *buffer)
{
	struct rbk_descriptor descriptor;

	assert_ok(rbk_buffer_describe(pool, buffer, &descriptor));
	return descriptor;
}

TEST(buffers_carry_data_with_their_slabs_keys)
{
	struct pair pair = make_pair(NULL);
	struct rbk_pool *pool = make_pool(pair.a.session, .slab_size = SLAB);
	struct rbk_buffer *from = get_buffer(pool, 1000);
	struct rbk_buffer *to = get_buffer(pool, 1000);
	struct rbk_descriptor remote = describe_buffer(pool, to);

	assert_int_equal(remote.length, 1024);
	assert_int_equal(remote.rkey, to->mr->rkey);
	fill_pattern(from->addr, 1000, 3);
	assert_ok(rbk_post_write(pair.a.qp, 1, from->mr, from->addr, 1000, &remote, 0));
	expect_success(pair.a.qp->send_cq);
	assert_pattern(to->addr, 1000, 3);
}

TEST(a_window_exposes_one_buffer_alone)
{
	struct pair pair = make_pair(NULL);
	struct rbk_pool *pool = make_pool(pair.a.session, .slab_size = SLAB);
	struct rbk_buffer *buffer = (get_buffer(pool, 256), get_buffer(pool, 256));
	struct rbk_descriptor alone;
	struct rbk_window *window;

	assert_ok(rbk_buffer_window(pool, buffer, IBV_ACCESS_REMOTE_WRITE, NULL, &window));
	assert_ok(rbk_window_describe(window, &alone));
	assert_int_not_equal(alone.rkey, buffer->mr->rkey);
	assert_exposes_exactly(&pair, &alone, buffer->addr, 256);
}

TEST(sizes_round_up_to_aligned_classes, NEEDS_ONCE)
{
	static const size_t cases[][2] = {
		{ 1, 64 }, { 64, 64 }, { 65, 128 }, { 4096, 4096 }, { SLAB + 1, 2 * SLAB },
	};
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rbk_buffer *buffer = get_buffer(pool, cases[i][0]);

		assert_int_equal(buffer->length, cases[i][1]);
		assert_int_equal((uintptr_t)buffer->addr % MIN(buffer->length, PAGE), 0);
	}
	assert_int_equal(pool_info(pool).slabs, 4);
	assert_int_equal(pool_info(pool).bytes_out, 64 + 64 + 128 + 4096 + 2 * SLAB);
}

TEST(buffers_do_not_overlap_and_may_all_be_overwritten, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *buffers[600];

	for (unsigned round = 0; round < 2; round++) {
		for (unsigned i = 0; i < ARRAY_SIZE(buffers); i++) {
			buffers[i] = get_buffer(pool, 256);
			fill_pattern(buffers[i]->addr, 256, i);
		}

		struct ibv_mr *slab = buffers[0]->mr;
		for (unsigned i = 0; i < ARRAY_SIZE(buffers); i++) {
			assert_pattern(buffers[i]->addr, 256, i);
			assert_ok(rbk_pool_put(pool, buffers[i]));
		}
		/* As a peer with the slab's rkey could. */
		memset(slab->addr, 0xff, slab->length);
	}
	assert_int_equal(pool_info(pool).slabs, 3);
	assert_ok(rbk_pool_destroy(pool));
}

TEST(it_grows_to_its_limit_and_no_further, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB, .max_bytes = 2 * SLAB);
	struct rbk_buffer *first = get_buffer(pool, SLAB), *none;

	get_buffer(pool, SLAB);
	assert_refused(rbk_pool_get(pool, 64, &none), ENOBUFS, RBK_E_POOL_FULL, "128 KiB");
	assert_ok(rbk_pool_put(pool, first));
	/* The idle slab makes way for another class. */
	get_buffer(pool, 64);
	assert_int_equal(pool_info(pool).slab_bytes, 2 * SLAB);
}

TEST(idle_slabs_make_way_under_a_quota, NEEDS_ONCE)
{
	use_policy("[default]\nmax-regions = 1");
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *small = get_buffer(pool, 64), *none;

	assert_refused(rbk_pool_get(pool, 128, &none), EDQUOT, RBK_E_QUOTA, "max-regions");
	assert_string_equal(rbk_last_error()->operation, "rbk_pool_get");
	assert_ok(rbk_pool_put(pool, small));
	assert_int_equal(get_buffer(pool, 128)->length, 128);
}

TEST(puts_release_idle_slabs_past_the_allowance, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB, .idle_bytes = SLAB);
	struct rbk_buffer *buffers[8 * SLAB / 512];

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffers[i] = get_buffer(pool, 512);
	assert_int_equal(pool_info(pool).slabs, 8);
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		assert_ok(rbk_pool_put(pool, buffers[i]));
	/* One is idle, and the cache holds buffers of the first and the last. */
	assert_in_range(pool_info(pool).slabs, 1, 3);
	assert_int_equal(daemon_status(shared_daemon())->regions, pool_info(pool).slabs);
}

TEST(trim_keeps_only_slabs_with_a_buffer_out)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *kept = get_buffer(pool, 64);

	fill_pattern(kept->addr, 64, 1);
	assert_ok(rbk_pool_put(pool, get_buffer(pool, 128)));
	assert_ok(rbk_pool_trim(pool));
	assert_int_equal(pool_info(pool).slabs, 1);
	assert_int_equal(daemon_status(shared_daemon())->regions, 1);
	assert_pattern(kept->addr, 64, 1);
	fill_pattern(get_buffer(pool, 128)->addr, 128, 2);
}

TEST(a_second_put_is_refused_even_after_its_slab_has_gone, NEEDS_ONCE)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 64);
	struct rbk_descriptor descriptor;

	assert_ok(rbk_pool_put(pool, buffer));
	assert_refused(rbk_pool_put(pool, buffer), EINVAL, RBK_E_BAD_HANDLE, "already back");
	assert_ok(rbk_pool_trim(pool));
	assert_refused(rbk_pool_put(pool, buffer), EINVAL, RBK_E_BAD_HANDLE, "already back");
	assert_refused(rbk_buffer_describe(pool, buffer, &descriptor), EINVAL, RBK_E_BAD_HANDLE);
	assert_ptr_not_equal(get_buffer(pool, 64), get_buffer(pool, 64));
}

TEST(a_foreign_pointer_is_refused, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 64), copy = *buffer;
	void *foreign[] = { &copy, buffer->addr, &buffer->length, (void *)64,
			    get_buffer(make_pool(session, .slab_size = SLAB), 64) };

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
		assert_refused(rbk_pool_put(pool, foreign[i]), EINVAL, RBK_E_BAD_HANDLE,
			       "not a buffer of this pool");
	assert_refused(rbk_pool_put(pool, NULL), EINVAL, RBK_E_INVALID_ARGUMENT, "buffer");
	assert_int_equal(pool_info(pool).buffers_out, 1);
}

TEST(bad_arguments_are_named, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .max_bytes = MIB), *none;
	struct rbk_buffer *buffer;

	assert_ok(rbk_pool_put(pool, get_buffer(pool, 1)));
	assert_refused(rbk_pool_get(pool, 0, &buffer), EINVAL, RBK_E_INVALID_ARGUMENT, "1 byte");
	assert_refused(rbk_pool_get(pool, MIB + 1, &buffer), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "1 MiB");
	assert_refused(rbk_pool_get(pool, SIZE_MAX, &buffer), EINVAL, RBK_E_INVALID_ARGUMENT);
	assert_refused(rbk_pool_get(pool, 1, NULL), EINVAL, RBK_E_INVALID_ARGUMENT, "buffer");
	assert_refused(rbk_pool_get(NULL, 1, &buffer), EINVAL, RBK_E_INVALID_ARGUMENT, "pool");
	assert_refused(
		rbk_pool_create(session, 0, RBK_OPTS(rbk_pool_opts, .slab_size = 5000), &none),
		EINVAL, RBK_E_INVALID_ARGUMENT, "slab_size", "power of two");
	assert_refused(
		rbk_pool_create(session, 0, RBK_OPTS(rbk_pool_opts, .max_bytes = 100), &none),
		EINVAL, RBK_E_INVALID_ARGUMENT, "max_bytes");
	assert_ok(rbk_pool_create(session, IBV_ACCESS_REMOTE_WRITE, NULL, &pool));
	assert_refused(rbk_pool_get(pool, 1, &buffer), EINVAL, RBK_E_ACCESS_NEEDS_LOCAL_WRITE);
}

TEST(a_slab_cannot_be_released_from_under_it, NEEDS_ONCE)
{
	struct ibv_mr *slab = get_buffer(make_pool(open_session(), .slab_size = SLAB), 64)->mr;

	assert_refused(rbk_region_release(slab), EBUSY, RBK_E_IN_USE, "slab");
	assert_refused(rbk_region_release_batch(&slab, 1), EBUSY, RBK_E_IN_USE, "slab");
}

TEST(destroy_waits_for_buffers_and_windows)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 64);
	struct rbk_window *window;

	assert_refused(rbk_pool_destroy(pool), EBUSY, RBK_E_IN_USE, "buffers out (1)");
	assert_ok(rbk_buffer_window(pool, buffer, IBV_ACCESS_REMOTE_READ, NULL, &window));
	assert_ok(rbk_pool_put(pool, buffer));
	assert_refused(rbk_pool_destroy(pool), EBUSY, RBK_E_IN_USE, "window");
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_pool_destroy(pool));
	assert_int_equal(daemon_status(shared_daemon())->regions, 0);
	assert_refused(rbk_pool_get(pool, 64, &buffer), EINVAL, RBK_E_BAD_HANDLE, "pool");
}

TEST(a_buffers_descriptor_is_fresh_while_its_slab_lasts, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB);
	struct rbk_buffer *buffer = (get_buffer(pool, SLAB / 2), get_buffer(pool, SLAB / 2));
	struct rbk_descriptor part = describe_buffer(pool, buffer);

	assert_ok(rbk_descriptor_check(session, &part));
	part.length = SLAB + 1;
	assert_refused(rbk_descriptor_check(session, &part), ESTALE, RBK_E_STALE);
	part.length = UINT64_MAX;
	assert_refused(rbk_descriptor_check(session, &part), ESTALE, RBK_E_STALE);
}

static void revoke_slab(struct rbk_session *session, struct rbk_pool *pool,
			const struct ibv_mr *slab)
{
	run_ok("rdmabrokerctl", "revoke", format("%ju", (uintmax_t)region_info(slab).id));

	const struct rbk_event *event = expect_event(session, RBK_EVENT_REGION_REVOKED);
	assert_ptr_equal(event->mr, slab);
	assert_ptr_equal(event->pool, pool);
}

TEST(a_revoked_slab_gives_no_more_buffers_and_ends_once_they_are_back)
{
	struct pair pair = make_pair(NULL);
	struct rbk_pool *pool = make_pool(pair.a.session, .slab_size = SLAB, .max_bytes = 2 * SLAB);
	struct rbk_buffer *old = get_buffer(pool, 64), *fresh = NULL;

	/* With a buffer out, others in the cache, and more not yet cut. */
	revoke_slab(pair.a.session, pool, old->mr);
	for (unsigned i = 0; i < 100; i++) {
		fresh = get_buffer(pool, 64);
		assert_ptr_not_equal(fresh->mr, old->mr);
	}

	struct rbk_descriptor remote = describe_buffer(pool, fresh);
	assert_write_lands(&pair, &remote, 0, fresh->addr);
	assert_ok(rbk_pool_put(pool, old));
	assert_ptr_equal(get_buffer(pool, 64)->mr, fresh->mr);
	assert_int_equal(pool_info(pool).slabs, 1);
}

TEST(a_revoked_idle_slab_makes_way, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB, .max_bytes = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, SLAB);
	struct ibv_mr *slab = buffer->mr;

	assert_ok(rbk_pool_put(pool, buffer));
	revoke_slab(session, pool, slab);

	struct rbk_descriptor remote = describe_buffer(pool, get_buffer(pool, SLAB));
	assert_ok(rbk_descriptor_check(session, &remote));
}

TEST(zero_idle_bytes_keeps_no_idle_slab, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB, .idle_bytes = RBK_ZERO);

	assert_ok(rbk_pool_put(pool, get_buffer(pool, 64)));
	assert_int_equal(pool_info(pool).slabs, 0);
	assert_refused(
		rbk_pool_create(session, 0, RBK_OPTS(rbk_pool_opts, .max_bytes = RBK_ZERO), &pool),
		EINVAL, RBK_E_INVALID_ARGUMENT, "max_bytes");
	assert_refused(
		rbk_pool_create(session, 0, RBK_OPTS(rbk_pool_opts, .idle_bytes = -1), &pool),
		EINVAL, RBK_E_INVALID_ARGUMENT, "idle_bytes");
}

TEST(a_slab_whose_release_timed_out_is_not_used_again, NEEDS_ONCE)
{
	struct rbk_session *session = open_session(.timeout_ms = 1000);
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB);

	assert_ok(rbk_pool_put(pool, get_buffer(pool, 64)));
	daemon_pause(shared_daemon());
	assert_refused(rbk_pool_trim(pool), ETIMEDOUT, RBK_E_TIMEOUT);
	daemon_resume(shared_daemon());
	wait_until(daemon_status(shared_daemon())->regions == 0);

	struct rbk_descriptor remote = describe_buffer(pool, get_buffer(pool, 64));
	assert_ok(rbk_descriptor_check(session, &remote));
	assert_int_equal(pool_info(pool).slabs, 1);
}

TEST(destroy_gives_a_device_failure_only_if_it_has_freed_the_pool, NEEDS_ONCE)
{
	use_faulty_daemon("deregistration-fails-once");
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *small = get_buffer(pool, 64);
	struct rbk_window *window;

	assert_ok(rbk_buffer_window(pool, small, IBV_ACCESS_REMOTE_READ, NULL, &window));
	assert_ok(rbk_pool_put(pool, small));
	assert_ok(rbk_pool_put(pool, get_buffer(pool, 128)));
	assert_refused(rbk_pool_destroy(pool), EBUSY, RBK_E_IN_USE, "window");
	assert_int_equal(pool_info(pool).slabs, 1);
}

TEST(closing_the_session_ends_it, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 64);

	close_session(session);
	assert_refused(rbk_pool_put(pool, buffer), EINVAL, RBK_E_BAD_HANDLE, "pool");
	assert_refused(rbk_pool_get(pool, 64, &buffer), EINVAL, RBK_E_BAD_HANDLE, "pool");
}

TEST(it_can_be_emptied_and_destroyed_after_the_daemon_dies, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 64), *none;

	kill_daemon_and_keeper(daemon);
	process_wait(daemon->process);
	assert_refused(rbk_pool_get(pool, 128, &none), ECONNRESET, RBK_E_SESSION_LOST);
	assert_ok(rbk_pool_put(pool, buffer));
	assert_ok(rbk_pool_destroy(pool));
}

TEST(buffers_keep_their_bytes_and_get_working_keys_after_a_restart)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct rbk_pool *pool = make_pool(session, .slab_size = SLAB);
	struct rbk_buffer *buffer = get_buffer(pool, 256);

	fill_pattern(buffer->addr, 256, 5);
	broker_restart(broker, SIGKILL);
	assert_ok(rbk_ping(session));
	assert_pattern(buffer->addr, 256, 5);

	struct pair pair = { make_end(open_session(), NULL), make_end(session, NULL) };
	struct rbk_descriptor remote = describe_buffer(pool, buffer);
	connect_ends(&pair.a, &pair.b);
	assert_int_equal(remote.rkey, buffer->mr->rkey);
	assert_write_lands(&pair, &remote, 0, buffer->addr);
	assert_ok(rbk_pool_put(pool, buffer));
	assert_ok(rbk_pool_destroy(pool));
}

struct inheritance {
	struct rbk_session *session;
	struct rbk_pool *pool;
	struct rbk_buffer *buffer;
};

static void use_the_parents_pool(void *argument)
{
	struct inheritance *parents = argument;
	struct rbk_buffer *none;

	assert_int_not_equal(rbk_pool_get(parents->pool, 64, &none), 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_FORKED);
	assert_int_not_equal(rbk_pool_put(parents->pool, parents->buffer), 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_FORKED);
	rbk_close(parents->session);
	get_buffer(make_pool(open_session(), .slab_size = SLAB), 64);
}

TEST(a_child_gets_none_of_its_parents_buffers, NEEDS_ONCE)
{
	struct inheritance mine = { .session = open_session() };

	mine.pool = make_pool(mine.session, .slab_size = SLAB);
	mine.buffer = get_buffer(mine.pool, 64);
	assert_status(run_with(.function = use_the_parents_pool, .argument = &mine), 0);
	assert_ok(rbk_pool_put(mine.pool, mine.buffer));
	assert_ok(rbk_pool_destroy(mine.pool));
}

#define ALLOW(call)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),                                           \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void die_at_any_system_call(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(SYS_exit_group),
		/* The sanitizers map memory of their own. */
		ALLOW(SANITIZED ? SYS_mmap : SYS_exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	assert_sys(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_sys(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static bool cycle(struct rbk_pool *pool)
{
	struct rbk_buffer *buffers[300];
	int failed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		failed |= rbk_pool_get(pool, 64U << i % 3, &buffers[i]);
	for (size_t i = 0; i < ARRAY_SIZE(buffers) && !failed; i++)
		failed |= rbk_pool_put(pool, buffers[i]);
	return !failed;
}

static void cycle_without_system_calls(void *warm)
{
	struct rbk_pool *pool = make_pool(open_session(), .slab_size = SLAB);

	if (warm)
		assert_true(cycle(pool));
	assert_sys(prctl(PR_SET_DUMPABLE, 0));
	die_at_any_system_call();
	for (unsigned i = 0; i < 10; i++)
		if (!cycle(pool))
			syscall(SYS_exit_group, 1);
	syscall(SYS_exit_group, 0);
}

TEST(a_warm_pool_makes_no_system_call, NEEDS_ONCE)
{
	assert_status(run_with(.function = cycle_without_system_calls, .argument = "warm"), 0);
	assert_status(run_with(.function = cycle_without_system_calls), 128 + SIGSYS);
}
