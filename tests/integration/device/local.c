/* The local device is chosen only by name, has no network, and keeps domains apart. */
#include <sys/xattr.h>

#include "tests/integration/queue/qp-helpers.h"

TEST(opens_no_network_socket, NEEDS_LOCAL)
{
	struct pair pair = connect_pair(NULL);
	pid_t daemon = shared_daemon()->process->pid;
	unsigned sockets = 0;

	make_listener(pair.b.session);
	assert_data_moves(&pair);
	for (unsigned fd = 3, left = count_fds(daemon) - 3; left; fd++) {
		const char *path = format("/proc/%d/fd/%u", daemon, fd);
		char target[256] = "", protocol[32] = "";

		left -= readlink(path, target, sizeof(target) - 1) > 0;
		if (strncmp(target, "socket:", strlen("socket:")) != 0)
			continue;
		assert_sys(getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1));
		assert_contains(protocol, "UNIX");
		sockets++;
	}
	assert_true(sockets >= 2);
}

TEST(is_not_chosen_when_there_is_no_other_device, NEEDS_GUEST | NEEDS_RELAY)
{
	hide_device_nodes();
	assert_contains(assert_status(process_wait(spawn_daemon(.device = "")->process), 1)->err,
			"--device local");
}

TEST(is_not_offered_unless_it_is_named, NEEDS_VERBS | NEEDS_RELAY)
{
	struct rbk_session *session = open_session(.dir = start_daemon(.device = "")->dir);

	assert_refused(rbk_device_query(session, "local", RBK_OPTS(rbk_device_info)), ENODEV,
		       RBK_E_NO_DEVICE, "local");
}

/* The address is the guest's own, at which a real listener waits. */
TEST(refuses_addresses_other_than_loopback, NEEDS_VERBS | NEEDS_GUEST | NEEDS_RELAY)
{
	struct rbk_session *real = open_session();
	struct rbk_session *local = open_session(.dir = start_daemon(.device = "local")->dir);
	struct rbk_listener *listener;

	assert_ok(rbk_listen(real, device_address(real, 0), NULL, &listener));

	const char *address = rbk_listener_address(listener);
	assert_refused(rbk_connect(make_qp(local), address, NULL, NULL), EHOSTUNREACH,
		       RBK_E_NO_ROUTE, "no network", "127.0.0.1");
	assert_refused(rbk_listen(local, address, NULL, &listener), EINVAL, RBK_E_BAD_ADDRESS,
		       "no network", "127.0.0.1");
	if (device_is_iwarp())
		return;

	struct rbk_endpoint endpoint = endpoint_of(make_qp(real), NULL);
	struct ibv_qp *qp = make_qp(local);
	endpoint_of(qp, NULL);
	assert_refused(rbk_qp_connect(qp, &endpoint), EHOSTUNREACH, RBK_E_NO_ROUTE);
}

struct invitation {
	const char *address;
	struct rbk_descriptor region;
};

static void connect_as_stranger(struct end *end, const char *address)
{
	*end = make_end(open_session(), NULL);
	fill_pattern(end->bytes, 8, 1);
	assert_ok(rbk_connect(end->qp, address, NULL, NULL));
}

static void visit_other_domain(void *argument)
{
	const struct invitation *invitation = argument;
	struct end end;

	connect_as_stranger(&end, invitation->address);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &end, &invitation->region), IBV_WC_SUCCESS);
	/* A remote key counts only in the peer's domain, */
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &end, &end.region), IBV_WC_REM_ACCESS_ERR);

	/* and a local key only in one's own. */
	connect_as_stranger(&end, invitation->address);

	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &end, 8, &invitation->region);
	*request->sg_list =
		(struct ibv_sge){ invitation->region.address + 8, 8, invitation->region.rkey };
	post(&end, request);
	expect_completion(end.qp->send_cq, IBV_WC_LOC_QP_OP_ERR);
}

TEST(connects_domains_and_confines_their_keys, NEEDS_GUEST | NEEDS_RELAY)
{
	daemon_use(start_daemon(.device = "local"));

	struct end host = make_end(open_session(), NULL);
	struct rbk_session *accepting = host.session;
	struct rbk_listener *listener = make_listener(accepting);
	struct invitation invitation = { rbk_listener_address(listener), host.region };
	struct process *visitor = start_with(.function = visit_other_domain,
					     .argument = &invitation, .uid = OTHER_UID);

	for (int visit = 0; visit < 2; visit++)
		assert_ok(rbk_accept(next_request(listener),
				     make_qp(accepting, .access = REMOTE_ALL), NULL));
	assert_status(process_wait(visitor), 0);
	assert_pattern(host.bytes, 8, 1);
}
