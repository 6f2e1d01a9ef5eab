/* Regions that one domain shares with another. */
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/integration/region/kept-helpers.h"

struct sharing {
	struct daemon *daemon;
	struct rbk_session *owner;
	struct rbk_session *guest;
	struct ibv_mr *own;
	struct ibv_mr *lent;
	struct rbk_descriptor lent_keys;
};

static struct sharing share(enum rbk_share mode)
{
	struct sharing s = { .daemon = use_policy(three_domains()) };

	s.owner = open_session();
	s.guest = open_session(.domain = "guest");
	s.own = make_region(s.owner, KEPT_BYTES,
			    ACCESS_ALL | (device_traits()->access & IBV_ACCESS_MW_BIND),
			    .name = "cache", .flags = RBK_REGION_KEEP);
	fill_pattern(s.own->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_share(s.owner, "cache", "guest", mode));
	s.lent = open_shared(s.guest, "cache");
	s.lent_keys = describe(s.lent);
	return s;
}

TEST(a_writable_share_has_keys_for_the_guests_domain_only)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct rbk_descriptor own_keys = describe(s.own);
	struct pair guests = pair_in(s.guest);
	struct pair owners = pair_in(s.owner);

	assert_pattern(s.lent->addr, KEPT_BYTES, 1);
	fill_pattern(s.lent->addr, KEPT_BYTES, 2);
	assert_pattern(s.own->addr, KEPT_BYTES, 2);
	assert_write_lands(&guests, &s.lent_keys, 0, s.own->addr);
	assert_denied(&guests, IBV_WR_RDMA_READ, &own_keys);
	assert_denied(&owners, IBV_WR_RDMA_READ, &s.lent_keys);
}

TEST(a_guest_that_only_looks_does_not_narrow_its_domains_keys, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct ibv_mr *looking;

	assert_ok(rbk_region_release(s.lent));
	assert_ok(rbk_region_open(
		s.guest, "cache",
		RBK_OPTS(rbk_region_opts, .owner = "owner", .flags = RBK_REGION_READ_ONLY),
		&looking));
	assert_true(has_flag(looking, RBK_REGION_READ_ONLY));
	assert_int_equal(describe(open_shared(s.guest, "cache")).access, ACCESS_ALL);
}

TEST(read_only_keys_and_windows_cannot_write)
{
	struct sharing s = share(RBK_SHARE_READ_ONLY);
	struct pair pair = pair_in(s.guest);
	struct rbk_window *window;

	assert_int_equal(s.lent_keys.access, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &s.lent_keys), IBV_WC_SUCCESS);
	assert_pattern(pair.a.bytes, 8, 1);
	fill_pattern(pair.a.bytes, 8, 2);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &s.lent_keys);
	if (device_has(IBV_ACCESS_REMOTE_ATOMIC))
		assert_denied(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, &s.lent_keys);
	assert_int_not_equal(
		rbk_window_create(s.lent, 0, 8, IBV_ACCESS_REMOTE_WRITE, NULL, &window), 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_ACCESS_TOO_WIDE);
	assert_ok(rbk_window_create(s.lent, 0, 8, IBV_ACCESS_REMOTE_READ, NULL, &window));

	struct rbk_descriptor through = describe_window(window);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &through);

	struct end into = { .qp = pair.a.qp, .mr = s.lent, .bytes = s.lent->addr };
	assert_int_not_equal(attempt(IBV_WR_RDMA_READ, &into, &pair.b.region), IBV_WC_SUCCESS);
	assert_pattern(s.own->addr, KEPT_BYTES, 1);
}

TEST(a_read_only_mapping_and_fd_cannot_write, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_READ_ONLY);
	CLEANUP(close_fd) int zeros = assert_sys(open("/dev/zero", O_RDONLY | O_CLOEXEC));
	CLEANUP(close_fd) int fd = -1;

	assert_true(has_flag(s.lent, RBK_REGION_READ_ONLY));
	assert_int_equal(read(zeros, s.lent->addr, 8), -1);
	assert_int_equal(mprotect(s.lent->addr, KEPT_BYTES, PROT_READ | PROT_WRITE), -1);
	assert_ok(rbk_region_fd(s.lent, &fd));
	assert_int_equal(pwrite(fd, "x", 1, 0), -1);
	assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 8), -1);
	assert_ptr_equal(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
	assert_pattern(s.lent->addr, KEPT_BYTES, 1);
}

static void reopen_through_proc(void *unused)
{
	CLEANUP(close_fd) int fd = -1;

	(void)unused;
	assert_ok(rbk_region_fd(open_shared(open_session(), "cache"), &fd));
	assert_int_equal(open(format("/proc/self/fd/%d", fd), O_RDWR | O_CLOEXEC), -1);
	assert_int_equal(errno, EACCES);
}

TEST(another_user_cannot_reopen_a_read_only_fd_for_writing, NEEDS_ROOT | NEEDS_ONCE)
{
	share(RBK_SHARE_READ_ONLY);
	run_as(OTHER_UID, reopen_through_proc, NULL);
}

TEST(a_withdrawal_ends_the_guests_keys_and_windows_but_not_its_mapping)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct pair pair = pair_in(s.guest);
	struct rbk_window *window;
	struct ibv_mr *mr;

	assert_ok(rbk_window_create(s.lent, 0, 8, IBV_ACCESS_REMOTE_WRITE, NULL, &window));

	struct rbk_descriptor through = describe_window(window);
	assert_ok(rbk_region_unshare(s.owner, "cache", "guest"));
	assert_ptr_equal(expect_event(s.guest, RBK_EVENT_REGION_REVOKED)->mr, s.lent);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &s.lent_keys);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &through);
	assert_pattern(s.lent->addr, KEPT_BYTES, 1);
	assert_refused(try_shared(s.guest, "cache", &mr), ENOENT, RBK_E_NO_SUCH_REGION);
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_region_release(s.lent));
}

TEST(a_change_of_mode_withdraws_first, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);

	assert_ok(rbk_region_share(s.owner, "cache", "guest", RBK_SHARE_WRITABLE));
	assert_ok(rbk_descriptor_check(s.guest, &s.lent_keys));
	assert_ok(rbk_region_share(s.owner, "cache", "guest", RBK_SHARE_READ_ONLY));
	expect_event(s.guest, RBK_EVENT_REGION_REVOKED);
	assert_stale(s.guest, s.lent_keys);
	assert_int_equal(describe(open_shared(s.guest, "cache")).access, IBV_ACCESS_REMOTE_READ);
}

TEST(a_mode_can_be_changed_at_the_limit_of_shares, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);

	for (unsigned i = 1; i < 32; i++)
		assert_ok(rbk_region_share(s.owner, "cache", format("%u", OTHER_UID + i),
					   RBK_SHARE_READ_ONLY));
	assert_refused(rbk_region_share(s.owner, "cache", "stranger", RBK_SHARE_READ_ONLY), EDQUOT,
		       RBK_E_QUOTA, "32 domains");
	assert_ok(rbk_region_share(s.owner, "cache", "guest", RBK_SHARE_READ_ONLY));
	expect_event(s.guest, RBK_EVENT_REGION_REVOKED);
}

TEST(a_guest_cannot_hold_up_a_deletion)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct ibv_mr *mr;

	assert_ok(rbk_region_release(s.own));
	assert_ok(rbk_region_delete(s.owner, "cache"));
	expect_event(s.guest, RBK_EVENT_REGION_REVOKED);
	assert_int_equal(daemon_status(s.daemon)->pinned_bytes, 0);
	keep(s.owner, "cache");
	assert_refused(try_shared(s.guest, "cache", &mr), ENOENT, RBK_E_NO_SUCH_REGION);
}

TEST(a_guest_has_none_of_the_owners_rights, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct ibv_mr *mr;

	assert_refused(rbk_region_delete(s.guest, "cache"), ENOENT, RBK_E_NO_SUCH_REGION);
	assert_refused(rbk_region_share(s.guest, "cache", "stranger", RBK_SHARE_READ_ONLY), ENOENT,
		       RBK_E_NO_SUCH_REGION);
	assert_refused(rbk_region_open(s.guest, "cache",
				       RBK_OPTS(rbk_region_opts, .owner = "owner",
						.flags = RBK_REGION_FRESH_RKEY),
				       &mr),
		       EACCES, RBK_E_PERMISSION);
}

TEST(other_domains_can_neither_open_nor_see_it, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct rbk_session *stranger = open_session(.domain = "stranger");
	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION, .domain = "stranger");
	Rbk__OpenRegion *by_id = MESSAGE(OpenRegion, open_region, .id = region_info(s.own).id);
	struct ibv_mr *mr;

	assert_refused(try_shared(stranger, "cache", &mr), ENOENT, RBK_E_NO_SUCH_REGION,
		       "shares no region");
	assert_refused(try_shared(stranger, "absent", &mr), ENOENT, RBK_E_NO_SUCH_REGION,
		       "shares no region");
	assert_stale(stranger, s.lent_keys);
	assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME);
	assert_error_reply(raw_call(raw, REQUEST(OPEN_REGION, open_region, by_id)),
			   RBK_E_BAD_HANDLE);
	assert_int_equal(assert_reply(raw_call(raw, REQUEST(GET_STATUS, get_status, EMPTY)), STATUS)
				 ->status->regions,
			 0);
}

TEST(a_guests_release_does_not_hide_the_owners_unclean_ending, NEEDS_ONCE)
{
	struct sharing s = share(RBK_SHARE_WRITABLE);
	struct raw *raw = raw_open(s.daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__OpenRegion *open = MESSAGE(OpenRegion, open_region, .name = "cache");

	assert_ok(rbk_region_release(s.own));
	assert_reply(raw_call(raw, REQUEST(OPEN_REGION, open_region, open)), REGION);
	raw_close(raw);
	wait_until(daemon_status(s.daemon)->sessions == 2);
	assert_ok(rbk_region_release(s.lent));
	assert_true(has_flag(open_region(s.owner, "cache"), RBK_REGION_UNCLEAN));
}
