/* On the direct path, the daemon takes no part in moving data. */
#include <fcntl.h>

#include "tests/support/support.h"

struct progress {
	_Atomic bool connected;
	_Atomic bool daemon_stopped;
	_Atomic bool moved;
};

static void move_data_every_way(struct pair *pair)
{
	assert_data_moves(pair);
	fill_pattern(pair->b.bytes, 8, 77);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair->a, &pair->b.region), IBV_WC_SUCCESS);
	assert_pattern(pair->a.bytes, 8, 77);
	assert_int_equal(attempt(IBV_WR_ATOMIC_FETCH_AND_ADD, &pair->a, &pair->b.region),
			 IBV_WC_SUCCESS);

	int fd;
	assert_ok(rbk_cq_fd(pair->b.qp->recv_cq, &fd));
	assert_int_equal(ibv_req_notify_cq(pair->b.qp->recv_cq, 0), 0);
	post_receive(&pair->b, 1, 4096, 8);
	assert_int_equal(attempt(IBV_WR_SEND, &pair->a, NULL), IBV_WC_SUCCESS);
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	expect_success(pair->b.qp->recv_cq);
	assert_pattern(pair->b.bytes + 4096, 8, 77);
}

static void be_the_unprivileged_client(void *argument)
{
	struct progress *progress = argument;
	struct rlimit memlock;

	assert_int_equal(geteuid(), OTHER_UID);
	assert_sys(getrlimit(RLIMIT_MEMLOCK, &memlock));
	assert_int_equal(memlock.rlim_max, 0);
	assert_int_equal(open("/dev/infiniband/uverbs0", O_RDWR), -1);
	assert_int_equal(open("/dev/infiniband/rdma_cm", O_RDWR), -1);

	struct pair pair = connect_pair(NULL);
	progress->connected = true;
	wait_until(progress->daemon_stopped);
	move_data_every_way(&pair);
	progress->moved = true;
}

TEST(an_unprivileged_client_moves_data_while_the_daemon_is_stopped, NEEDS_DIRECT | NEEDS_GUEST)
{
	struct progress *progress = allocate_shared(sizeof(*progress));

	hide_device_nodes();

	struct process *client =
		start_with(.function = be_the_unprivileged_client, .argument = progress,
			   .uid = OTHER_UID, .limits = { LIMIT(RLIMIT_MEMLOCK, 0) });
	wait_until(progress->connected || process_has_ended(client));
	daemon_pause(shared_daemon());
	progress->daemon_stopped = true;
	wait_until(progress->moved || process_has_ended(client));
	assert_true(threads_are(shared_daemon()->process->pid, 'T'));
	daemon_resume(shared_daemon());
	assert_status(client, 0);
}

TEST(moving_data_never_wakes_the_daemon, NEEDS_DIRECT)
{
	struct pair pair = connect_pair(NULL);
	pid_t daemon = shared_daemon()->process->pid;

	await_quiet(daemon);

	uint64_t sleeps = count_sleeps(daemon);
	move_data_every_way(&pair);
	assert_int_equal(count_sleeps(daemon), sleeps);
}
