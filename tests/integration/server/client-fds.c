/* Clients that send the wrong kind of fd, or misuse those that they were sent. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/queue/queues.h"
#include "tests/integration/device/direct-helpers.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/memory.h"

static void assert_no_region(struct rbk_session *session, int fd, const char *cause)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_import(session, assert_sys(fd), 0, 8, ACCESS_ALL, NULL, &mr),
		       EINVAL, RBK_E_BAD_MEMFD, cause);
	close(fd);
}

static int reopen(int fd, int flags)
{
	return open(format("/proc/self/fd/%d", fd), flags | O_CLOEXEC);
}

TEST(whatever_is_no_sealed_memfd_is_refused_and_closed, NEEDS_ONCE)
{
	add_bystander(shared_daemon());

	struct rbk_session *session = open_session();
	int sealed = make_memfd(4096, F_SEAL_SHRINK);
	int ends[2];
	char byte;

	assert_sys(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends));
	assert_no_region(session, ends[1], "not a memfd");
	wait_until(read(ends[0], &byte, 1) == 0);
	assert_no_region(session, dup(session->transport.socket), "not a memfd");
	assert_no_region(session, eventfd(0, EFD_CLOEXEC), "not a memfd");
	assert_no_region(session, open("/dev/zero", O_RDWR | O_CLOEXEC), "not a memfd");
	assert_no_region(session, reopen(sealed, O_PATH), "not a memfd");
	assert_no_region(session, reopen(sealed, O_WRONLY), "not open for reading");
	assert_no_region(session, memfd_create("unsealable", MFD_CLOEXEC), "F_SEAL_SHRINK");
	import_region(session, sealed, 0, 8, ACCESS_ALL);
}

TEST(a_memfd_that_is_sealed_after_its_import_fails_only_new_registrations)
{
	add_bystander(shared_daemon());

	struct pair pair = make_pair(NULL);
	int fd = make_memfd(4096, F_SEAL_SHRINK);
	struct ibv_mr *mr = import_region(pair.b.session, fd, 0, 4096, ACCESS_ALL);
	struct rbk_descriptor region = describe(mr);
	struct rbk_window *window;

	assert_sys(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	/* On siw a window shares its region's mapping, which is older than the seal. */
	assert_int_equal(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_WRITE, NULL, &window) == 0,
			 driver_is("siw"));
	assert_write_lands(&pair, &region, 0, mr->addr);
}

/* The daemon's copy of an fd shares these flags, and on the relay so does the doorbell's count. */
static void make_blocking(int fd)
{
	assert_sys(fcntl(fd, F_SETFL, O_APPEND));
}

static void drain(int fd)
{
	uint64_t unused;

	assert_sys(fcntl(fd, F_SETFL, O_NONBLOCK));
	while (read(fd, &unused, sizeof(unused)) > 0)
		continue;
	make_blocking(fd);
}

static void lock(int fd)
{
	assert_sys(flock(fd, LOCK_EX));
}

/* The number stays taken, since the library will close it. */
static void drop(int fd)
{
	CLEANUP(close_fd) int null = assert_sys(open("/dev/null", O_RDWR | O_CLOEXEC));

	shutdown(fd, SHUT_RDWR);
	assert_sys(dup3(null, fd, O_CLOEXEC));
}

/* The receiver's completion makes the daemon, or the kernel, write to its fd. */
static void notify(const struct pair *pair)
{
	post_receive(&pair->b, 0, 0, 8);
	assert_int_equal(attempt(IBV_WR_SEND, &pair->a, NULL), IBV_WC_SUCCESS);
}

TEST(blocking_draining_locking_or_closing_them_stalls_nobody)
{
	static void (*const abuses[])(int) = { make_blocking, drain, lock, drop };
	const struct pair *bystander = add_bystander(shared_daemon());
	struct pair pair = connect_pair(NULL);
	struct ibv_cq *cq = pair.b.qp->recv_cq;
	int kept = context_fd(pair.b.mr->pd);
	int fds[3] = { kept >= 0 ? kept : copy_context_fd(pair.b.mr->pd) };
	struct ibv_wc wc;

	fds[1] = cq_of(cq)->fd;
	assert_ok(rbk_region_fd(pair.b.mr, &fds[2]));
	for (size_t i = 0; i < ARRAY_SIZE(abuses); i++) {
		/* Posted first, as a closed doorbell wakes nobody. */
		post_receive(&pair.b, i, 0, 8);
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		for (size_t k = 0; k < ARRAY_SIZE(fds); k++)
			abuses[i](fds[k]);
		assert_int_equal(attempt(IBV_WR_SEND, &pair.a, NULL), IBV_WC_SUCCESS);
		wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
		assert_served(bystander);
	}
	await_quiet(shared_daemon()->process->pid);
}

TEST(a_full_doorbell_and_a_full_channel_stall_nobody, NEEDS_RELAY)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct pair pair = connect_pair(NULL);
	int doorbell = qp_of(pair.b.qp)->device->fd;
	struct ibv_wc wc;

	make_blocking(cq_of(pair.b.qp->recv_cq)->fd);
	/* A few dozen notifications fit. */
	for (int i = 0; i < 80; i++) {
		assert_int_equal(ibv_req_notify_cq(pair.b.qp->recv_cq, 0), 0);
		notify(&pair);
		wait_until(ibv_poll_cq(pair.b.qp->recv_cq, 1, &wc) == 1);
	}
	drain(doorbell);
	assert_sys(eventfd_write(doorbell, UINT64_MAX - 1));
	assert_served(bystander);
	await_quiet(shared_daemon()->process->pid);
}
