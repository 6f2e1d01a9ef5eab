/* Kept regions, as a program that starts again finds them. */
#include <sys/mman.h>
#include <sys/random.h>

#include "tests/integration/region/kept-helpers.h"

static struct rbk_session *session_for_cache(void)
{
	delete_at_end("cache");
	return open_session();
}

static const Rbk__Status *status(void)
{
	return daemon_status(shared_daemon());
}

TEST(bytes_address_and_keys_are_the_same_with_no_new_pinning)
{
	struct rbk_session *first = session_for_cache();
	struct rbk_descriptor before = leave_kept(first, "cache");
	uint64_t pinned = status_number(shared_daemon()->process->pid, "VmPin");
	uint64_t charged = status()->pinned_bytes;

	close_session(first);

	struct rbk_session *second = open_session();
	struct ibv_mr *mr = keep(second, "cache");
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_same_descriptor(describe(mr), before);
	assert_int_equal((uintptr_t)mr->addr, before.address);
	assert_int_equal(status_number(shared_daemon()->process->pid, "VmPin"), pinned);
	assert_int_equal(status()->pinned_bytes, charged);

	struct pair pair = pair_in(second);
	assert_write_lands(&pair, &before, 0, mr->addr);
}

TEST(only_the_first_caller_is_told_that_it_created, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();
	uint32_t told = RBK_REGION_CREATED | RBK_REGION_KEEP | RBK_REGION_UNCLEAN;

	assert_int_equal(region_info(keep(session, "cache")).flags & told,
			 RBK_REGION_CREATED | RBK_REGION_KEEP);
	close_session(session);
	assert_int_equal(region_info(keep(open_session(), "cache")).flags & told, RBK_REGION_KEEP);
}

TEST(a_killed_holder_leaves_it_unclean_until_a_clean_release, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();

	process_stop(start_holder("cache"), SIGKILL);

	struct ibv_mr *mr = keep(session, "cache");
	assert_true(has_flag(mr, RBK_REGION_UNCLEAN));
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_release(mr));
	assert_false(has_flag(keep(session, "cache"), RBK_REGION_UNCLEAN));
}

TEST(an_open_that_fails_does_not_hide_an_unclean_ending, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();
	struct ibv_mr *mr = keep(session, "cache");
	void *address = mr->addr;

	assert_ok(rbk_region_release(mr));
	process_stop(start_holder("cache"), SIGKILL);
	assert_ptr_equal(mmap(address, KEPT_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 address);
	assert_refused(rbk_region_open(session, "cache",
				       RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_SAME_ADDRESS),
				       &mr),
		       EADDRNOTAVAIL, RBK_E_ADDRESS_TAKEN);
	assert_sys(munmap(address, KEPT_BYTES));
	assert_true(has_flag(keep(session, "cache"), RBK_REGION_UNCLEAN));
}

TEST(a_dead_predecessors_qps_are_gone_when_the_open_returns)
{
	delete_at_end("cache");

	struct process *holder = start_holder("cache");
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__OpenRegion *open =
		MESSAGE(OpenRegion, open_region, .name = "cache", .exclusive = true);

	/* The request is there before the daemon learns of the death. */
	assert_int_equal(status()->qps, 2);
	daemon_pause(shared_daemon());
	raw_send(raw, REQUEST(OPEN_REGION, open_region, open), NULL);
	process_stop(holder, SIGKILL);
	daemon_resume(shared_daemon());
	assert_true(assert_reply(raw_receive(raw), REGION)->region->unclean);
	assert_int_equal(status()->qps, 0);
	assert_reply(raw_call(raw, REQUEST(GOODBYE, goodbye, EMPTY)), DONE);
}

TEST(a_dead_holder_is_found_among_many_that_live, NEEDS_ONCE)
{
	struct rbk_session *living = session_for_cache();

	for (int i = 0; i < 100; i++)
		keep(living, "cache");

	struct process *holder = start_holder("cache");
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__OpenRegion *open = MESSAGE(OpenRegion, open_region, .name = "cache", .no_keys = true);

	keep(living, "cache");
	daemon_pause(shared_daemon());
	raw_send(raw, REQUEST(OPEN_REGION, open_region, open), NULL);
	process_stop(holder, SIGKILL);
	daemon_resume(shared_daemon());
	assert_true(assert_reply(raw_receive(raw), REGION)->region->unclean);
	assert_reply(raw_call(raw, REQUEST(GOODBYE, goodbye, EMPTY)), DONE);
}

TEST(exclusive_ownership_keeps_others_out_and_waits_for_them, NEEDS_ONCE)
{
	struct rbk_session *first = session_for_cache();
	struct rbk_session *second = open_session();
	struct ibv_mr *mr = keep(first, "cache", .flags = RBK_REGION_EXCLUSIVE);
	struct ibv_mr *other;

	assert_refused(try_keep(second, "cache", &other), EBUSY, RBK_E_IN_USE, "exclusively",
		       format("pid %d", getpid()));
	assert_refused(rbk_region_open(second, "cache", NULL, &other), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_region_release(mr));
	keep(second, "cache");
	assert_refused(try_keep(first, "cache", &other, .flags = RBK_REGION_EXCLUSIVE), EBUSY,
		       RBK_E_IN_USE);
}

TEST(a_taken_address_is_refused_only_if_the_same_was_asked_for)
{
	struct rbk_session *session = session_for_cache();
	void *address = (void *)(uintptr_t)leave_kept(session, "cache").address;
	struct ibv_mr *mr;

	assert_ptr_equal(mmap(address, PAGE, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
			 address);
	assert_int_not_equal(try_keep(session, "cache", &mr, .flags = RBK_REGION_SAME_ADDRESS), 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_ADDRESS_TAKEN);
	mr = keep(session, "cache");
	assert_ptr_not_equal(mr->addr, address);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
}

TEST(a_fresh_rkey_shuts_out_an_old_peer)
{
	struct rbk_session *session = session_for_cache();
	struct rbk_descriptor old = leave_kept(session, "cache");
	struct ibv_mr *mr = keep(session, "cache");
	struct pair pair = pair_in(session);

	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &old), IBV_WC_SUCCESS);
	assert_ok(rbk_region_release(mr));
	mr = keep(session, "cache", .flags = RBK_REGION_FRESH_RKEY);

	struct rbk_descriptor fresh = describe(mr);
	assert_int_equal(fresh.address, old.address);
	assert_int_not_equal(fresh.generation, old.generation);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &old);
	assert_stale(session, old);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_write_lands(&pair, &fresh, 0, mr->addr);
}

TEST(a_fresh_rkey_is_refused_while_another_holds_it, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();
	struct rbk_descriptor held = describe(keep(session, "cache"));
	struct ibv_mr *mr;

	assert_refused(try_keep(open_session(), "cache", &mr, .flags = RBK_REGION_FRESH_RKEY),
		       EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_descriptor_check(session, &held));
}

TEST(lingering_ends_only_a_region_that_nobody_holds, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *held = keep(session, "held", .linger_ms = 1);
	struct ibv_mr *mr;

	assert_ok(rbk_region_release(keep(session, "patient", .linger_ms = HOUR_MS)));
	assert_ok(rbk_region_release(keep(session, "brief", .linger_ms = 20)));
	wait_until(status()->regions == 2);
	assert_refused(rbk_region_open(session, "brief", NULL, &mr), ENOENT, RBK_E_NO_SUCH_REGION);
	assert_ok(rbk_region_delete(session, "patient"));
	assert_ok(rbk_region_release(held));
	wait_until(status()->regions == 0);
}

TEST(a_mismatch_is_named_and_leaves_the_region_alone, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();
	struct rbk_descriptor before = leave_kept(session, "cache");
	const struct rbk_region_opts *opts =
		RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_FRESH_RKEY, .linger_ms = 1);
	struct ibv_mr *mr;

	assert_refused(rbk_region_open_or_create(session, "cache", 100, ACCESS_ALL, opts, &mr),
		       EEXIST, RBK_E_MISMATCH, "8192", "100");
	assert_refused(rbk_region_open_or_create(session, "cache", KEPT_BYTES,
						 IBV_ACCESS_LOCAL_WRITE, opts, &mr),
		       EEXIST, RBK_E_MISMATCH, "remote-write");
	mr = open_region(session, "cache");
	assert_same_descriptor(describe(mr), before);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
}

TEST(a_descriptor_is_stale_once_its_region_is_made_again)
{
	struct rbk_session *session = session_for_cache();
	struct rbk_descriptor old = leave_kept(session, "cache");

	assert_ok(rbk_descriptor_check(session, &old));
	assert_ok(rbk_region_delete(session, "cache"));
	assert_stale(session, old);

	struct rbk_descriptor new = describe(keep(session, "cache"));
	assert_int_not_equal(new.generation, old.generation);
	assert_stale(session, old);
	assert_ok(rbk_descriptor_check(session, &new));
	/* The address and the rkey may well be given out again. */
	new.generation = old.generation;
	assert_stale(session, new);
}

TEST(processes_of_one_pd_share_it_pinned_once)
{
	share_one_pd();

	struct rbk_session *session = session_for_cache();
	struct ibv_mr *mr = keep(session, "cache");
	uint64_t pinned = status_number(shared_daemon()->process->pid, "VmPin");
	uint64_t charged = status()->pinned_bytes;

	assert_same_descriptor(describe(keep(open_session(), "cache")), describe(mr));
	assert_int_equal(status_number(shared_daemon()->process->pid, "VmPin"), pinned);
	assert_int_equal(status()->pinned_bytes, charged);
	start_holder("cache");
	assert_pattern(mr->addr, KEPT_BYTES, 1);
}

#define assert_option_refused(call, name) assert_refused(call, EINVAL, RBK_E_INVALID_ARGUMENT, name)
#define try_open(session, mr, ...)                                                                 \
	rbk_region_open(session, "cache", RBK_OPTS(rbk_region_opts, __VA_ARGS__), mr)

TEST(options_that_would_have_no_effect_are_refused, NEEDS_ONCE)
{
	struct rbk_session *session = session_for_cache();
	struct ibv_mr *mr = keep(session, "cache", .name = "cache");

	assert_option_refused(try_keep(session, "cache", &mr, .name = "other"), "name");
	assert_option_refused(try_open(session, &mr, .name = "other"), "name");
	assert_option_refused(try_open(session, &mr, .page_size = 2 * MIB), "page_size");
	assert_option_refused(try_open(session, &mr, .numa_node = RBK_ZERO), "numa_node");
	assert_option_refused(try_open(session, &mr, .linger_ms = 1), "linger_ms");
}

TEST(a_read_only_hold_leaves_the_unclean_flag_and_the_keys_alone)
{
	struct rbk_session *session = session_for_cache();
	struct ibv_mr *mr, *again;

	process_stop(start_holder("cache"), SIGKILL);
	assert_ok(try_open(session, &mr, .flags = RBK_REGION_READ_ONLY));
	assert_ok(rbk_region_register(mr, NULL, &again));
	assert_true(has_flag(again, RBK_REGION_READ_ONLY));
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_int_equal(getrandom(mr->addr, 1, 0), -1);
	assert_int_equal(describe(mr).access, ACCESS_ALL);
	assert_ok(rbk_region_release(again));
	assert_ok(rbk_region_release(mr));
	assert_true(has_flag(keep(session, "cache"), RBK_REGION_UNCLEAN));
}
