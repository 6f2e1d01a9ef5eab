/* Regions made from a client's own memfd. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/support/memory.h"
#include "tests/support/support.h"

#define FILE_BYTES 20000

static void assert_file_has(int fd, uint64_t offset, const void *bytes, size_t length)
{
	void *found = allocate(length);

	assert_int_equal(pread(fd, found, length, (off_t)offset), length);
	assert_memory_equal(found, bytes, length);
}

static struct ibv_mr *assert_imports(int fd, uint64_t offset, uint64_t asked, uint64_t length)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = import_region(pair.b.session, fd, offset, asked, ACCESS_ALL);
	struct rbk_descriptor region = describe(mr);

	assert_int_equal(mr->length, length);
	assert_int_equal(region.address, (uintptr_t)mr->addr);
	assert_exposes_exactly(&pair, &region, mr->addr, length);
	assert_file_has(fd, offset, mr->addr, length);
	return mr;
}

TEST(a_whole_memfd_is_shared_and_not_copied)
{
	assert_imports(make_memfd(FILE_BYTES, F_SEAL_SHRINK), 0, RBK_TO_END, FILE_BYTES);
}

TEST(an_unaligned_range_exposes_only_its_bytes)
{
	int fd = make_memfd(FILE_BYTES, F_SEAL_SHRINK);

	assert_imports(fd, 4001, 5003, 5003);
	assert_file_has(fd, 0, make_pattern(4001, 1), 4001);
	assert_file_has(fd, 4001 + 5003, allocate(4096), 4096);
}

TEST(a_range_past_4_gib_takes_only_its_own_pages)
{
	int fd = make_memfd(5 * GIB, F_SEAL_SHRINK);
	struct stat file;

	assert_imports(fd, 5 * GIB - 6000, RBK_TO_END, 6000);
	assert_sys(fstat(fd, &file));
	assert_true((uint64_t)file.st_blocks * 512 <= 4 * MIB);
	assert_true(daemon_status(shared_daemon())->pinned_bytes < MIB);
}

TEST(release_leaves_the_callers_fd_and_bytes)
{
	int fd = make_memfd(FILE_BYTES, F_SEAL_SHRINK);
	struct ibv_mr *mr = import_region(open_session(), fd, 0, RBK_TO_END, ACCESS_ALL);

	assert_ok(rbk_region_release(mr));
	assert_file_has(fd, 0, make_pattern(4096, 1), 4096);
	assert_int_equal(fcntl(fd, F_GET_SEALS) & (F_SEAL_SEAL | F_SEAL_GROW), 0);
}

TEST(a_kept_range_is_opened_by_name_after_its_importer_has_gone)
{
	const struct rbk_region_opts *opts =
		RBK_OPTS(rbk_region_opts, .name = "imported", .flags = RBK_REGION_KEEP);
	int fd = make_memfd(FILE_BYTES, F_SEAL_SHRINK);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_ok(rbk_region_import(session, fd, 100, 200, ACCESS_ALL, opts, &mr));
	delete_at_end("imported");
	close(fd);
	close_session(session);
	mr = open_region(open_session(), "imported");
	assert_int_equal(mr->length, 200);
	assert_memory_equal(mr->addr, (uint8_t *)make_pattern(300, 1) + 100, 200);
}

TEST(a_range_outside_the_file_is_refused_and_never_shortened, NEEDS_ONCE)
{
	static const struct {
		uint64_t offset, length;
	} ranges[] = {
		{ 0, FILE_BYTES + 1 },		{ FILE_BYTES - 1, 2 }, { FILE_BYTES, RBK_TO_END },
		{ FILE_BYTES + 1, RBK_TO_END }, { 4 * GIB, 100 },      { 0, 4 * GIB + 100 },
		{ UINT64_MAX - 49, 100 },
	};
	int fd = make_memfd(FILE_BYTES, F_SEAL_SHRINK);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		assert_refused(rbk_region_import(session, fd, ranges[i].offset, ranges[i].length,
						 ACCESS_ALL, NULL, &mr),
			       EINVAL, RBK_E_BAD_RANGE, "20000");
	}
	assert_refused(rbk_region_import(session, fd, 100, UINT64_MAX - 49, ACCESS_ALL, NULL, &mr),
		       EINVAL, RBK_E_BAD_RANGE);
	assert_refused(rbk_region_import(session, fd, 0, 0, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_null(mr);
}

TEST(an_unsealed_memfd_is_refused_until_it_is_sealed, NEEDS_ONCE)
{
	int fd = make_memfd(FILE_BYTES, F_SEAL_GROW);
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_refused(rbk_region_import(session, fd, 0, RBK_TO_END, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_BAD_MEMFD, "F_SEAL_SHRINK");
	assert_sys(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	import_region(session, fd, 0, RBK_TO_END, ACCESS_ALL);
}

TEST(a_pipe_or_a_plain_file_is_refused, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	int fds[3];
	struct ibv_mr *mr;

	assert_sys(pipe2(fds, O_CLOEXEC));
	fds[2] = assert_sys(open(scratch_file("plain", "12345678", 8), O_RDWR | O_CLOEXEC));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		assert_refused(rbk_region_import(session, fds[i], 0, 8, ACCESS_ALL, NULL, &mr),
			       EINVAL, RBK_E_BAD_MEMFD, "memfd");
}

TEST(a_closed_fd_is_refused_and_the_session_goes_on, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_refused(rbk_region_import(session, -1, 0, 8, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_BAD_MEMFD);
	assert_refused(rbk_region_import(session, 999, 0, 8, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_BAD_MEMFD);
	make_region(session, 64, ACCESS_ALL);
}

/* Linux 6.1 pins no page that it cannot write. `cause` is what a refusal to write must name. */
static void assert_serves_reads_only(int fd, const char *cause)
{
	struct pair pair = make_pair(NULL);
	struct rbk_session *session = pair.b.session;
	struct ibv_mr *mr;

	assert_refused(rbk_region_import(session, fd, 0, 4096,
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, NULL,
					 &mr),
		       EROFS, RBK_E_READ_ONLY, cause);
	if (rbk_region_import(session, fd, 0, 4096, IBV_ACCESS_REMOTE_READ, NULL, &mr) < 0) {
		assert_int_equal(rbk_last_error()->code, RBK_E_READ_ONLY);
		assert_contains(rbk_last_error()->message, "kernel");
		/* With this seal a private mapping serves, which every kernel pins. */
		assert_false(fcntl(fd, F_GET_SEALS) & F_SEAL_WRITE);
		return;
	}

	struct rbk_descriptor region = describe(mr);
	assert_true(region_info(mr).flags & RBK_REGION_READ_ONLY);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &region), IBV_WC_SUCCESS);
	assert_pattern(pair.a.bytes, 8, 1);
	memset(pair.a.bytes, 0, 8);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &region);
	assert_pattern(mr->addr, 4096, 1);
}

TEST(a_write_sealed_memfd_serves_reads_only)
{
	assert_serves_reads_only(make_memfd(4096, F_SEAL_SHRINK | F_SEAL_WRITE), "F_SEAL_WRITE");
}

TEST(a_memfd_sealed_against_new_writers_serves_reads_only)
{
	assert_serves_reads_only(make_memfd(4096, F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE),
				 "F_SEAL_FUTURE_WRITE");
}

TEST(a_read_only_fd_serves_reads_only)
{
	const char *path = format("/proc/self/fd/%d", make_memfd(4096, F_SEAL_SHRINK));

	assert_serves_reads_only(assert_sys(open(path, O_RDONLY | O_CLOEXEC)), "O_RDONLY");
}

TEST(a_memfd_that_the_daemon_may_not_reopen_can_still_be_looked_at, NEEDS_ROOT | NEEDS_ONCE)
{
	daemon_use(start_daemon(.launch.uid = OTHER_UID));

	struct rbk_session *session = open_session();
	int fd = make_memfd(4096, F_SEAL_SHRINK);
	struct ibv_mr *mr;

	assert_sys(fchmod(fd, 0600));
	assert_ok(rbk_region_import(session, fd, 0, 4096, ACCESS_ALL,
				    RBK_OPTS(rbk_region_opts, .name = "private"), &mr));
	assert_ok(rbk_region_open(session, "private",
				  RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_READ_ONLY), &mr));
	assert_pattern(mr->addr, 4096, 1);
}
