#include "tests/support/memory.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/support/defer.h"

#define UDMABUF_PATH "/dev/udmabuf"
#define FEATURE_WP_ASYNC (1 << 15)

bool kernel_allows_own_shortcut(void)
{
	CLEANUP(close_fd) int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct uffdio_api api = { UFFD_API, .features = FEATURE_WP_ASYNC };

	return ioctl(fd, UFFDIO_API, &api) == 0;
}

int make_memfd(uint64_t size, int seals)
{
	int fd = assert_sys(memfd_create("imported", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	assert_sys(write(fd, make_pattern(4096, 1), 4096));
	assert_sys(ftruncate(fd, (off_t)size));
	assert_sys(fcntl(fd, F_ADD_SEALS, seals));
	return fd;
}

bool can_register_udmabuf(void)
{
	return device_traits()->takes_dmabufs && access(UDMABUF_PATH, R_OK | W_OK) == 0;
}

int make_udmabuf(uint64_t size, uint8_t **bytes)
{
	CLEANUP(close_fd) int driver = assert_sys(open(UDMABUF_PATH, O_RDWR | O_CLOEXEC));
	CLEANUP(close_fd) int memfd = assert_sys(memfd_create("udmabuf", MFD_ALLOW_SEALING));
	struct udmabuf_create create = { (uint32_t)memfd, UDMABUF_FLAGS_CLOEXEC, 0, size };

	assert_sys(ftruncate(memfd, (off_t)size));
	assert_sys(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	if (bytes) {
		*bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
		assert_ptr_not_equal(*bytes, MAP_FAILED);
	}
	return assert_sys(ioctl(driver, UDMABUF_CREATE, &create));
}

struct ibv_mr *import_region(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
			     uint32_t access)
{
	struct ibv_mr *mr;

	assert_ok(rbk_region_import(session, fd, offset, length, access, NULL, &mr));
	return mr;
}

static struct rbk_endpoint reset_qp(struct ibv_qp *qp, uint32_t access)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = access };
	int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct rbk_endpoint endpoint;
	struct ibv_wc wc;

	assert_ok(rbk_qp_modify(qp, &reset, IBV_QP_STATE, NULL));
	while (ibv_poll_cq(qp->send_cq, 1, &wc) > 0)
		continue;
	assert_ok(rbk_qp_modify(qp, &init, init_mask, NULL));
	assert_ok(rbk_qp_endpoint(qp, NULL, &endpoint));
	return endpoint;
}

static void replace_qps(struct pair *pair, uint32_t access)
{
	const struct rbk_qp_opts *opts =
		RBK_OPTS(rbk_qp_opts, .access = access, .pd = pair->a.qp->pd);
	struct ibv_pd *other = pair->b.qp->pd;

	assert_ok(rbk_qp_destroy(pair->a.qp));
	assert_ok(rbk_qp_destroy(pair->b.qp));
	if (opts->pd == other) {
		assert_ok(rbk_qp_pair(pair->a.session, opts, &pair->a.qp, &pair->b.qp));
		return;
	}
	pair->a.qp = make_qp_with(pair->a.session, opts);
	pair->b.qp = make_qp(pair->b.session, .access = access, .pd = other);
	connect_ends(&pair->a, &pair->b);
}

void reset_pair(struct pair *pair, uint32_t access)
{
	if (device_is_iwarp()) {
		replace_qps(pair, access);
		return;
	}

	struct rbk_endpoint a = reset_qp(pair->a.qp, REMOTE_ALL);
	struct rbk_endpoint b = reset_qp(pair->b.qp, access);

	assert_ok(rbk_qp_connect(pair->a.qp, &b));
	assert_ok(rbk_qp_connect(pair->b.qp, &a));
}

const struct rbk_descriptor *at_offset(const struct rbk_descriptor *descriptor, int64_t offset)
{
	struct rbk_descriptor *moved = allocate(sizeof(*moved));

	*moved = *descriptor;
	moved->address += (uint64_t)offset;
	return moved;
}

void assert_write_lands(const struct pair *pair, const struct rbk_descriptor *to, int64_t offset,
			const void *bytes)
{
	static unsigned seed = 100;

	fill_pattern(pair->a.bytes, 8, ++seed);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair->a, at_offset(to, offset)),
			 IBV_WC_SUCCESS);
	assert_pattern((const uint8_t *)bytes + offset, 8, seed);
}

void check_denied(const char *file, int line, struct pair *pair, enum ibv_wr_opcode opcode,
		  const struct rbk_descriptor *to)
{
	check_access_fails(file, line, opcode, &pair->a, to);
	reset_pair(pair, REMOTE_ALL);
}

void assert_exposes_exactly(struct pair *pair, const struct rbk_descriptor *to, const void *bytes,
			    uint64_t length)
{
	assert_int_equal(to->length, length);
	assert_write_lands(pair, to, 0, bytes);
	assert_write_lands(pair, to, (int64_t)length - 8, bytes);
	assert_denied(pair, IBV_WR_RDMA_WRITE, at_offset(to, -1));
	assert_denied(pair, IBV_WR_RDMA_WRITE, at_offset(to, (int64_t)length - 7));
}

void write_setting(const char *path, const char *text)
{
	CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		fail_test("cannot write \"%s\" to %s: %s", text, path, strerror(errno));
}
