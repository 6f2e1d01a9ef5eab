/* Opening a region for its bytes alone. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

#define try_open(session, mr, ...)                                                                 \
	rbk_region_open(session, "cache", RBK_OPTS(rbk_region_opts, __VA_ARGS__), mr)
#define ONLY_LOOKS (RBK_REGION_NO_KEYS | RBK_REGION_READ_ONLY)

TEST(it_gives_the_bytes_and_nothing_that_needs_keys)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *own = make_region(session, KEPT_BYTES, ACCESS_ALL, .name = "cache");
	uint64_t objects = count_own_kernel_objects();
	struct rbk_descriptor descriptor;
	struct rbk_window *window;
	struct ibv_mr *mr, *keyed;

	assert_ok(try_open(open_session(), &mr, .flags = RBK_REGION_NO_KEYS));
	assert_int_equal(count_own_kernel_objects(), objects);
	fill_pattern(mr->addr, KEPT_BYTES, 1);
	assert_pattern(own->addr, KEPT_BYTES, 1);
	assert_true(has_flag(mr, RBK_REGION_NO_KEYS));
	assert_null(mr->pd);
	assert_refused(rbk_region_describe(mr, &descriptor), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "without keys");
	assert_refused(rbk_window_create(mr, 0, 8, 0, NULL, &window), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "without keys");
	assert_refused(
		try_open(session, &keyed, .flags = RBK_REGION_NO_KEYS | RBK_REGION_FRESH_RKEY),
		EINVAL, RBK_E_INVALID_ARGUMENT, "without keys");
	assert_ok(rbk_region_register(mr, NULL, &keyed));
	assert_int_not_equal(describe(keyed).rkey, 0);
	assert_ok(rbk_region_release(mr));
}

TEST(an_exclusive_region_can_be_dumped_and_not_loaded, NEEDS_ONCE)
{
	delete_at_end("cache");

	struct ibv_mr *mr = keep(open_session(), "cache", .flags = RBK_REGION_EXCLUSIVE), *keyed;
	fill_pattern(mr->addr, KEPT_BYTES, 1);

	struct process *dump = tool_ok("dump", "cache");
	assert_int_equal(dump->out_length, KEPT_BYTES);
	assert_pattern(dump->out, KEPT_BYTES, 1);
	assert_complaint(tool("load", "cache", pattern_file(16, 2)), 1, "[in-use]");
	assert_ok(try_open(open_session(), &mr, .flags = ONLY_LOOKS));
	assert_refused(rbk_region_register(mr, NULL, &keyed), EBUSY, RBK_E_IN_USE);
}

TEST(a_viewer_is_not_in_an_exclusive_holders_way_even_after_a_restart, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session(), *viewer = open_session();
	struct ibv_mr *mr;

	leave_kept(session, "cache");
	assert_ok(try_open(viewer, &mr, .flags = ONLY_LOOKS));
	broker_restart(broker, SIGKILL);
	assert_ok(rbk_region_release(
		keep(session, "cache", .flags = RBK_REGION_EXCLUSIVE | RBK_REGION_FRESH_RKEY)));
	assert_refused(rbk_region_delete(session, "cache"), EBUSY, RBK_E_IN_USE);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_release(mr));
	assert_ok(rbk_region_delete(session, "cache"));
}
