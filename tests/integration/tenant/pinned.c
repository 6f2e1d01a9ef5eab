/* max-pinned bounds the pages that devices really hold, whatever a client does to its memfd. */
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"
#include "tests/support/memory.h"

#define LENGTH (64 * KIB)

static void replace_page(const struct ibv_mr *mr, uint64_t offset)
{
	char *page = (char *)round_down((uintptr_t)mr->addr + offset, PAGE);

	assert_sys(madvise(page, PAGE, MADV_REMOVE));
	assert_sys(madvise(page, PAGE, MADV_POPULATE_WRITE));
}

static void replace_pages(int fd)
{
	assert_sys(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LENGTH));
	assert_sys(fallocate(fd, 0, 0, LENGTH));
}

static int try_window(struct ibv_mr *mr, uint64_t offset, uint64_t length)
{
	struct rbk_window *window;

	return rbk_window_create(mr, offset, length, IBV_ACCESS_REMOTE_READ, NULL, &window);
}

#define assert_hole(call) assert_refused(call, EINVAL, RBK_E_BAD_MEMFD, "hole")

TEST(an_import_that_is_punched_and_refilled_gets_no_window, NEEDS_VERBS)
{
	int fd = make_memfd(LENGTH, F_SEAL_SHRINK);
	struct ibv_mr *mr = import_region(open_session(), fd, 0, RBK_TO_END, ACCESS_ALL);

	assert_ok(try_window(mr, 0, LENGTH));
	for (int round = 0; round < 3; round++) {
		replace_pages(fd);
		assert_hole(try_window(mr, 0, LENGTH));
	}
}

TEST(only_the_replaced_page_of_a_range_is_refused, NEEDS_VERBS)
{
	struct ibv_mr *mr = import_region(open_session(), make_memfd(2 * LENGTH, F_SEAL_SHRINK),
					  PAGE + 100, LENGTH, ACCESS_ALL);

	replace_page(mr, 2 * PAGE);
	assert_ok(try_window(mr, 0, 2 * PAGE - 100));
	assert_hole(try_window(mr, 0, 2 * PAGE - 99));
	assert_hole(try_window(mr, 3 * PAGE - 101, 1));
	assert_ok(try_window(mr, 3 * PAGE - 100, RBK_TO_END));
}

/* The second and later come from the reserve, whose pieces are longer. */
TEST(the_daemons_own_memfds_are_watched_too, NEEDS_VERBS)
{
	struct daemon *daemon = use_policy("");
	struct rbk_session *session = open_session();

	for (int round = 0; round < 2; round++) {
		struct ibv_mr *mr = make_region(session, 3 * MIB, ACCESS_ALL);

		assert_ok(try_window(mr, 0, RBK_TO_END));
		replace_page(mr, mr->length - 1);
		assert_hole(try_window(mr, 0, RBK_TO_END));
		wait_until(daemon_status(daemon)->reserve_memfds > 0);
	}
	assert_int_equal(quota_used(daemon, "max-pinned"), 6 * MIB);
}

TEST(a_guests_keys_and_fresh_ones_pin_no_second_set, NEEDS_VERBS)
{
	delete_at_end("holed");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr =
		make_region(session, LENGTH, ACCESS_ALL, .name = "holed", .flags = RBK_REGION_KEEP);
	const struct rbk_region_opts *owner =
		RBK_OPTS(rbk_region_opts, .owner = domain_of(NULL, ""));
	const struct rbk_region_opts *fresh =
		RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_FRESH_RKEY);
	struct ibv_mr *lent, *late;

	for (uid_t uid = OTHER_UID; uid <= OTHER_UID + 1; uid++)
		assert_ok(
			rbk_region_share(session, "holed", format("%u", uid), RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(open_other_domain(OTHER_UID), "holed", owner, &lent));
	replace_page(mr, 0);
	assert_hole(rbk_region_open(open_other_domain(OTHER_UID + 1), "holed", owner, &late));
	assert_ok(rbk_region_release(mr));
	assert_hole(rbk_region_open(session, "holed", fresh, &mr));

	assert_ok(rbk_region_release(lent));
	assert_ok(rbk_region_open(session, "holed", fresh, &mr));
	assert_ok(try_window(mr, 0, LENGTH));
}

TEST(a_second_address_pins_no_second_set, NEEDS_VERBS)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = LENGTH);
	const Rbk__Region *region =
		assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION)
			->region;
	Rbk__AliasRegion *alias =
		MESSAGE(AliasRegion, alias_region, .hold = region->hold, .address = GIB);

	replace_pages(raw->fds.fd[0]);
	assert_error_reply(raw_call(raw, REQUEST(ALIAS_REGION, alias_region, alias)),
			   RBK_E_BAD_MEMFD, "hole");
}

TEST(a_punch_between_the_check_and_the_pin_is_refused, NEEDS_VERBS | NEEDS_ONCE)
{
	const char *gate = scratch_file("gate", "", 0);

	assert_sys(setenv("RBK_FAULT_GATE", gate, 1));

	struct daemon *daemon = use_faulty_daemon("large-registrations-wait");
	int fd = make_memfd(8 * MIB, F_SEAL_SHRINK);
	struct raw *raw = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *import =
		MESSAGE(CreateRegion, create_region, .length = RBK_TO_END, .import_fd = true);

	raw_send(raw, REQUEST(CREATE_REGION, create_region, import),
		 &(struct wire_fds){ 1, { fd } });

	Rbk__CreateWindow *window =
		MESSAGE(CreateWindow, create_window, .length = RBK_TO_END,
			.hold = assert_reply(raw_receive(raw), REGION)->region->hold);
	uint64_t pinned = status_number(daemon->process->pid, "VmPin");

	assert_sys(unlink(gate));
	raw_send(raw, REQUEST(CREATE_WINDOW, create_window, window), NULL);
	wait_until(strstr(strstr(daemon_log(daemon), "is held") + 1, "is held"));
	replace_pages(fd);
	scratch_file("gate", "", 0);
	assert_error_reply(raw_receive(raw), RBK_E_BAD_MEMFD, "hole");
	assert_int_equal(status_number(daemon->process->pid, "VmPin"), pinned);
}

/* The kernel gives each registration of such a file a private copy. */
TEST(each_window_of_a_frozen_import_is_charged, NEEDS_VERBS)
{
	use_policy("[default]\nmax-pinned = 160 KiB\n");

	struct ibv_mr *mr =
		import_region(open_session(), make_memfd(LENGTH, F_SEAL_SHRINK | F_SEAL_WRITE), 0,
			      RBK_TO_END, IBV_ACCESS_REMOTE_READ);

	assert_ok(try_window(mr, 0, LENGTH));
	assert_refused(try_window(mr, 0, LENGTH), EDQUOT, RBK_E_QUOTA, "max-pinned");
	assert_ok(try_window(mr, 0, LENGTH / 2));
}

TEST(with_no_mapping_to_spare_each_window_is_charged, NEEDS_DIRECT | NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-mappings = 4\n");
	struct rbk_session *session = open_session();
	struct ibv_mr *watched = make_region(session, LENGTH, ACCESS_ALL);
	struct ibv_mr *unwatched = make_region(session, LENGTH, ACCESS_ALL);

	assert_ok(try_window(watched, 0, LENGTH));
	assert_int_equal(quota_used(daemon, "max-pinned"), 2 * LENGTH);
	assert_ok(try_window(unwatched, 0, PAGE));
	assert_int_equal(quota_used(daemon, "max-pinned"), 2 * LENGTH + PAGE);
}

TEST(a_region_is_watched_again_after_a_restart, NEEDS_VERBS)
{
	struct broker *broker = start_broker();
	struct ibv_mr *mr = make_region(open_session(), LENGTH, ACCESS_ALL);

	broker_restart(broker, SIGKILL);
	assert_ok(try_window(mr, 0, LENGTH));
	assert_int_equal(quota_used(broker->daemon, "max-pinned"), LENGTH);
	replace_page(mr, 0);
	assert_hole(try_window(mr, 0, LENGTH));
}
