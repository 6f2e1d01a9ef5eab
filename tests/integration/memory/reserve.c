/* The daemon's reserve of ready memory. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/integration/config/policy-helpers.h"

/* One size may take half of the reserve: here four pieces. */
#define CONFIG "[broker]\nreserve = 512 KiB\n"
#define BUDGET (512 * KIB)
#define PIECE (64 * KIB)
#define PIECES 4

struct memfds {
	ino_t inodes[64];
	size_t count;
};

static struct memfds memfds_of(const struct daemon *daemon)
{
	struct memfds found = { 0 };
	struct stat status;
	glob_t fds;

	assert_int_equal(glob(format("/proc/%d/fd/*", daemon->process->pid), 0, NULL, &fds), 0);
	for (size_t i = 0; i < fds.gl_pathc && found.count < ARRAY_SIZE(found.inodes); i++)
		if (stat(fds.gl_pathv[i], &status) == 0 && S_ISREG(status.st_mode) &&
		    !status.st_nlink)
			found.inodes[found.count++] = status.st_ino;
	globfree(&fds);
	return found;
}

static int memfd_of(const struct ibv_mr *mr)
{
	int fd = -1;

	assert_ok(rbk_region_fd(mr, &fd));
	return fd;
}

static struct stat status_of(int fd)
{
	struct stat status;

	assert_sys(fstat(fd, &status));
	return status;
}

static void await_full(const struct daemon *daemon)
{
	wait_until(daemon_status(daemon)->reserve_memfds == PIECES);
	/* The count includes a piece that is being filled. */
	await_quiet(daemon->process->pid);
}

static struct daemon *use_full_reserve(void)
{
	struct daemon *daemon = use_policy(CONFIG);

	assert_ok(rbk_region_release(make_region(open_session(), PIECE, ACCESS_ALL)));
	await_full(daemon);
	return daemon;
}

/* Checks that the daemon had the region's memfd before it was asked. */
static struct ibv_mr *take_from_reserve(const struct daemon *daemon, struct rbk_session *session,
					uint64_t length)
{
	struct memfds before = memfds_of(daemon);
	struct ibv_mr *mr = make_region(session, length, ACCESS_ALL);
	CLEANUP(close_fd) int fd = memfd_of(mr);

	for (size_t i = 0; i < before.count; i++)
		if (before.inodes[i] == status_of(fd).st_ino)
			return mr;
	fail_test("the region's memfd is a new one");
}

TEST(a_region_from_it_is_zeroed_and_reachable, NEEDS_ROOT)
{
	struct daemon *daemon = use_full_reserve();
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = take_from_reserve(daemon, pair.a.session, PIECE - 5000);
	struct rbk_descriptor remote = describe(mr);

	assert_true(is_zero(mr->addr, mr->length));
	fill_pattern(pair.a.bytes, 100, 7);
	assert_ok(rbk_post_write(pair.a.qp, 1, pair.a.mr, pair.a.bytes, 100, &remote,
				 mr->length - 100));
	expect_success(pair.a.qp->send_cq);
	assert_pattern((char *)mr->addr + mr->length - 100, 100, 7);
}

TEST(a_piece_is_cut_to_the_regions_size_and_sealed, NEEDS_ONCE | NEEDS_ROOT)
{
	struct daemon *daemon = use_full_reserve();
	uint64_t length = PIECE / 2 + 1;
	CLEANUP(close_fd) int fd = memfd_of(take_from_reserve(daemon, open_session(), length));
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

	assert_int_equal(status_of(fd).st_size, round_up(length, PAGE));
	assert_int_equal(fcntl(fd, F_GET_SEALS) & seals, seals);
	assert_int_equal(daemon_status(daemon)->pinned_bytes, round_up(length, PAGE));
}

TEST(it_is_refilled_and_never_with_what_a_client_has_held, NEEDS_ONCE | NEEDS_ROOT)
{
	struct daemon *daemon = use_full_reserve();
	struct rbk_session *first = open_session(), *second = open_session();
	char *kept[PIECES];

	/* The first client keeps its mappings past the release, and goes on writing. */
	for (unsigned i = 0; i < PIECES; i++) {
		struct ibv_mr *mr = take_from_reserve(daemon, first, PIECE);
		CLEANUP(close_fd) int fd = memfd_of(mr);

		kept[i] = mmap(NULL, PIECE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		assert_ptr_not_equal(kept[i], MAP_FAILED);
		fill_pattern(mr->addr, PIECE, i);
		assert_ok(rbk_region_release(mr));
	}
	await_full(daemon);
	for (unsigned i = 0; i < PIECES; i++)
		fill_pattern(kept[i], PIECE, i);
	for (unsigned i = 0; i < PIECES; i++) {
		struct ibv_mr *mr = take_from_reserve(daemon, second, PIECE);

		assert_true(is_zero(mr->addr, PIECE));
		memset(mr->addr, 0xff, PIECE);
	}
	for (unsigned i = 0; i < PIECES; i++)
		assert_pattern(kept[i], PIECE, i);
}

static bool holds_within_budget(const struct daemon *daemon, uint64_t bytes, uint32_t memfds)
{
	const Rbk__Status *status = daemon_status(daemon);

	assert_true(status->reserve_bytes <= BUDGET);
	return status->reserve_bytes == bytes && status->reserve_memfds == memfds;
}

TEST(it_stays_within_its_size_and_follows_the_latest_requests, NEEDS_ONCE)
{
	struct daemon *daemon = use_full_reserve();
	struct rbk_session *session = open_session();

	make_region(session, 2 * PIECE, 0);
	wait_until(holds_within_budget(daemon, BUDGET, PIECES + 2));
	make_region(session, 4 * PIECE, 0);
	wait_until(holds_within_budget(daemon, BUDGET, 2 + 1));
}

TEST(a_size_of_zero_keeps_nothing, NEEDS_ONCE)
{
	struct daemon *without = use_policy("[broker]\nreserve = 0\n");

	assert_true(is_zero(make_region(open_session(), PIECE, 0)->addr, PIECE));
	/* By the time that one asked later is full, it would have begun. */
	use_full_reserve();
	assert_int_equal(daemon_status(without)->reserve_bytes, 0);
}

TEST(a_reload_can_empty_it, NEEDS_ONCE)
{
	const char *off = "[broker]\nreserve = 0\n";
	struct daemon *daemon = use_full_reserve();

	scratch_file(basename(daemon->config_path), off, strlen(off));
	assert_sys(kill(daemon->process->pid, SIGHUP));
	wait_until(daemon_status(daemon)->reserve_bytes == 0);
}
