/* Regions that are dma-bufs. udmabuf stands in for a GPU, and its memfd shows the test the bytes.
 */
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

#define BUFFER_BYTES (4 * PAGE)
#define OFFSET (PAGE + 24)
#define IOVA (0x7000000 + 24)
#define LENGTH (2 * PAGE)
#define AS_DMABUF(...) RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_DMABUF, __VA_ARGS__)

struct buffer {
	int fd;
	uint8_t *bytes;
};

static struct buffer make_buffer(void)
{
	struct buffer buffer;

	if (!can_register_udmabuf())
		test_not_applicable("it needs udmabuf, and a device that takes dma-bufs");
	buffer.fd = make_udmabuf(BUFFER_BYTES, &buffer.bytes);
	return buffer;
}

/* Fields of rbk_region_opts may follow. */
#define import(session, buffer, ...)                                                               \
	({                                                                                         \
		struct ibv_mr *mr_;                                                                \
		assert_ok(rbk_region_import_dmabuf(session, (buffer).fd, OFFSET, LENGTH, IOVA,     \
						   ACCESS_ALL,                                     \
						   RBK_OPTS(rbk_region_opts, __VA_ARGS__), &mr_)); \
		mr_;                                                                               \
	})

static void assert_peer_writes(const struct pair *pair, struct rbk_descriptor to,
			       const uint8_t *bytes, unsigned seed)
{
	fill_pattern(pair->a.bytes, to.length, seed);
	assert_ok(rbk_post_write(pair->a.qp, 0, pair->a.mr, pair->a.bytes, to.length, &to, 0));
	expect_success(pair->a.qp->send_cq);
	assert_pattern(bytes, to.length, seed);
}

static void assert_peer_reads(const struct pair *pair, struct rbk_descriptor from, unsigned seed)
{
	memset(pair->a.bytes, 0, from.length);
	assert_ok(rbk_post_read(pair->a.qp, 0, pair->a.mr, pair->a.bytes, from.length, &from, 0));
	expect_success(pair->a.qp->send_cq);
	assert_pattern(pair->a.bytes, from.length, seed);
}

static void assert_gives_fd_of(const struct ibv_mr *mr, const struct stat *buffer)
{
	CLEANUP(close_fd) int fd = -1;
	struct stat file;

	assert_ok(rbk_region_fd(mr, &fd));
	assert_sys(fstat(fd, &file));
	assert_true(file.st_dev == buffer->st_dev && file.st_ino == buffer->st_ino);
}

/* NCCL, UCX and libfabric probe in this way. */
TEST(a_bad_fd_tells_whether_the_device_takes_any)
{
	struct rbk_session *session = open_session();
	bool takes = device_traits()->takes_dmabufs;
	struct ibv_mr *mr;

	assert_int_equal(!!(device_info(session).features & RBK_FEATURE_DMABUF), takes);
	if (takes)
		assert_refused(rbk_region_import_dmabuf(session, -1, 0, 0, 0, 0, NULL, &mr), EBADF,
			       RBK_E_BAD_DMABUF, "not that of a dma-buf");
	else
		assert_refused(rbk_region_import_dmabuf(session, -1, 0, 0, 0, 0, NULL, &mr),
			       EOPNOTSUPP, RBK_E_UNSUPPORTED, device_info(session).name,
			       "cannot register a dma-buf");
}

TEST(its_range_is_reached_at_the_iova_and_is_not_mapped, NEEDS_VERBS)
{
	struct buffer buffer = make_buffer();
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = import(session, buffer);
	struct rbk_descriptor region = describe(mr);
	struct pair pair = pair_in(session);
	struct rbk_window *window;

	assert_ptr_equal(mr->addr, IOVA);
	assert_int_equal(region.address, IOVA);
	assert_true(has_flag(mr, RBK_REGION_DMABUF) && !has_flag(mr, RBK_REGION_SAME_ADDRESS));
	assert_peer_writes(&pair, region, buffer.bytes + OFFSET, 1);
	assert_true(is_zero(buffer.bytes, OFFSET) &&
		    is_zero(buffer.bytes + OFFSET + LENGTH, BUFFER_BYTES - OFFSET - LENGTH));
	assert_ok(rbk_post_write(pair.a.qp, 0, mr, mr->addr, LENGTH, &pair.b.region, 0));
	expect_success(pair.a.qp->send_cq);
	assert_pattern(pair.b.bytes, LENGTH, 1);
	assert_lacks(read_file("/proc/self/maps", NULL), "/dmabuf:");

	assert_ok(rbk_window_create(mr, PAGE, 100, IBV_ACCESS_REMOTE_WRITE, NULL, &window));
	assert_peer_writes(&pair, describe_window(window), buffer.bytes + OFFSET + PAGE, 2);
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_region_release(mr));
	assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &region);
}

TEST(bad_requests_are_refused, NEEDS_VERBS)
{
	struct buffer buffer = make_buffer();
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_refused(
		rbk_region_import_dmabuf(session, buffer.fd, PAGE, BUFFER_BYTES, 0, 0, NULL, &mr),
		EINVAL, RBK_E_BAD_RANGE, "past the end of the dma-buf");
	assert_refused(rbk_region_import_dmabuf(session, buffer.fd, 8, 8, 0, 0, NULL, &mr), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "iova", "equally far");
	assert_refused(rbk_region_import_dmabuf(session, buffer.fd, 0, LENGTH, -PAGE, 0, NULL, &mr),
		       EINVAL, RBK_E_BAD_RANGE, "iova");
	assert_refused(rbk_region_import_dmabuf(session, buffer.fd, 0, 8, 0, IBV_ACCESS_MW_BIND,
						NULL, &mr),
		       EOPNOTSUPP, RBK_E_ACCESS_UNSUPPORTED, "mw-bind");

	/* The library would not send a memfd. */
	CLEANUP(close_fd) int memfd = assert_sys(memfd_create("buffer", 0));
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 8,
					    .import_fd = true, .dmabuf = true);
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	raw_send(raw, REQUEST(CREATE_REGION, create_region, create),
		 &(struct wire_fds){ 1, { memfd } });
	assert_error_reply(raw_receive(raw), RBK_E_BAD_DMABUF, "not that of a dma-buf");
}

TEST(it_counts_against_its_own_quota, NEEDS_VERBS)
{
	struct buffer buffer = make_buffer();
	struct ibv_mr *other;

	use_policy(format("[default]\nmax-pinned = 0\nmax-dmabuf = %" PRIu64 "\n", 3 * PAGE));

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = import(session, buffer, .name = "gpu");
	json_object *listing = json_parse(run_ok("rdmabrokerctl", "regions", "--json")->out);

	assert_true(json_flag(json_find(listing, "regions", "name", "gpu"), "dmabuf"));
	assert_ok(rbk_pd_register(make_pd(session), mr, &other));
	assert_ok(rbk_region_release(other));
	assert_refused(rbk_region_import_dmabuf(session, buffer.fd, 0, 1, 0, 0, NULL, &other),
		       EDQUOT, RBK_E_QUOTA, "max-dmabuf");
	assert_ok(rbk_region_release(mr));
	import(session, buffer);
}

TEST(a_kept_one_outlasts_its_importer_and_the_daemon, NEEDS_VERBS)
{
	struct buffer buffer = make_buffer();
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct stat file;
	struct ibv_mr *mr;

	import(session, buffer, .name = "gpu", .flags = RBK_REGION_KEEP);
	fill_pattern(buffer.bytes + OFFSET, LENGTH, 1);
	assert_sys(fstat(buffer.fd, &file));
	close(buffer.fd);
	close_session(session);
	broker_restart(broker, SIGKILL);

	session = open_session();
	assert_refused(rbk_region_open(session, "gpu", NULL, &mr), EEXIST, RBK_E_MISMATCH,
		       "RBK_REGION_DMABUF");
	assert_ok(rbk_region_open(session, "gpu", AS_DMABUF(), &mr));
	assert_ptr_equal(mr->addr, IOVA);
	assert_gives_fd_of(mr, &file);

	struct pair pair = pair_in(session);
	assert_peer_reads(&pair, describe(mr), 1);

	/* Now it is held. The relay registers it again, and loses its QPs. */
	broker_restart(broker, SIGUSR2);
	assert_ok(rbk_ping(session));
	pair = pair_in(session);
	assert_peer_writes(&pair, describe(mr), buffer.bytes + OFFSET, 2);
}

TEST(a_guest_gets_keys_and_an_fd_only_if_that_gives_no_more, NEEDS_VERBS)
{
	struct buffer buffer = make_buffer();
	struct ibv_mr *lent, *whole;
	struct stat file;
	int fd;

	use_policy(three_domains());

	struct rbk_session *owner = open_session(), *guest = open_session(.domain = "guest");
	struct pair pair = pair_in(guest);
	import(owner, buffer, .name = "part");
	assert_ok(rbk_region_share(owner, "part", "guest", RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(guest, "part", AS_DMABUF(.owner = "owner"), &lent));
	assert_peer_writes(&pair, describe(lent), buffer.bytes + OFFSET, 1);
	assert_refused(rbk_region_fd(lent, &fd), EACCES, RBK_E_PERMISSION, "all of the dma-buf");

	struct rbk_descriptor withdrawn = describe(lent);
	assert_ok(rbk_region_unshare(owner, "part", "guest"));
	assert_denied(&pair, IBV_WR_RDMA_READ, &withdrawn);

	assert_ok(rbk_region_import_dmabuf(owner, buffer.fd, 0, RBK_TO_END, 0, ACCESS_ALL,
					   RBK_OPTS(rbk_region_opts, .name = "whole"), &whole));
	fill_pattern(buffer.bytes, BUFFER_BYTES, 2);
	assert_ok(rbk_region_share(owner, "whole", "guest", RBK_SHARE_READ_ONLY));
	assert_ok(rbk_region_open(guest, "whole", AS_DMABUF(.owner = "owner"), &lent));
	assert_refused(rbk_region_fd(lent, &fd), EACCES, RBK_E_PERMISSION, "writable");

	struct rbk_descriptor read_only = describe(lent);
	read_only.length = PAGE;
	assert_peer_reads(&pair, read_only, 2);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &read_only);

	assert_ok(rbk_region_share(owner, "whole", "guest", RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(guest, "whole", AS_DMABUF(.owner = "owner"), &lent));
	assert_sys(fstat(buffer.fd, &file));
	assert_gives_fd_of(lent, &file);
}
