/* A request that cannot be sent fails alone. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "proto/wire.h"
#include "tests/support/support.h"

#define FD_LIMIT 64

static void import_with_too_many_fds_in_flight(void *unused)
{
	struct rbk_session *session = open_session();
	int memfd = assert_sys(memfd_create("data", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	struct ibv_mr *mr;
	int ends[2], result;

	(void)unused;
	assert_sys(ftruncate(memfd, 4096));
	assert_sys(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	assert_sys(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));

	struct rlimit usual;
	assert_sys(getrlimit(RLIMIT_NOFILE, &usual));
	assert_sys(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FD_LIMIT, usual.rlim_max }));
	do
		result = wire_send_bytes(ends[0], "", 1, &(struct wire_fds){ 1, { memfd } });
	while (result == 0);
	assert_int_equal(result, -ETOOMANYREFS);
	assert_refused(rbk_region_import(session, memfd, 0, RBK_TO_END, 0, NULL, &mr), EMFILE,
		       RBK_E_FD_LIMIT, "too many fds");
	assert_sys(setrlimit(RLIMIT_NOFILE, &usual));
	assert_ok(rbk_region_import(session, memfd, 0, RBK_TO_END, 0, NULL, &mr));
}

TEST(the_kernels_refusal_leaves_the_session_whole, NEEDS_ONCE)
{
	/* The limit does not bind root. */
	run_as(geteuid() == 0 ? OTHER_UID : 0, import_with_too_many_fds_in_flight, NULL);
}
