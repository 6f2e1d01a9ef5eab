/* A loopback address joins only two ends in one network namespace. */
#include <sched.h>
#include <signal.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/cm/peer-helpers.h"
#include "tests/support/broker.h"

/* Opens `count` sessions in one new, empty namespace. The test itself stays outside. */
static void open_in_container(struct rbk_session **sessions, size_t count)
{
	CLEANUP(close_fd)
	int host = assert_sys(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));

	if (unshare(CLONE_NEWNET) < 0)
		test_not_applicable("this root may not make network namespaces");
	for (size_t i = 0; i < count; i++)
		sessions[i] = open_session();
	assert_sys(setns(host, CLONE_NEWNET));
}

static struct rbk_session *open_contained(void)
{
	struct rbk_session *session;

	open_in_container(&session, 1);
	return session;
}

static void assert_closed_to(struct rbk_session *client, struct rbk_listener *listener)
{
	unsigned port = port_of(rbk_listener_address(listener));
	struct ibv_qp *qp = make_qp(client);
	struct rbk_request *request;

	for (const char *const *host = LIST("127.0.0.1", "127.0.0.2", "[::1]", "0.0.0.0"); *host;
	     host++)
		assert_refused(rbk_connect(qp, format("%s:%u", *host, port), NULL, NULL),
			       ECONNREFUSED, RBK_E_NO_LISTENER, "network namespace");
	/* The address that a loopback one stands for. */
	assert_int_equal(rbk_connect(qp, device_address(client, port), NULL, NULL),
			 driver_is("local") ? -ECONNREFUSED : -ECONNABORTED);
	assert_int_equal(rbk_listener_next(listener, 0, &request), -EAGAIN);
}

static void assert_open_to(struct rbk_session *client, struct rbk_listener *listener,
			   const char *address)
{
	start_connecting(client, address, 1);
	assert_string_not_equal(rbk_request_domain(next_request(listener)), "");
}

TEST(a_loopback_listener_is_closed_to_every_other_namespace, NEEDS_ROOT)
{
	struct rbk_session *host = open_session();
	struct rbk_session *container = open_contained();
	struct rbk_listener *inside = make_listener(container);

	assert_closed_to(container, make_listener(host));
	assert_closed_to(host, inside);
	assert_closed_to(open_contained(), inside);
}

TEST(clients_in_one_container_reach_each_other_and_pair, NEEDS_ROOT)
{
	struct rbk_session *sessions[2];
	struct ibv_qp *qps[2];

	open_in_container(sessions, 2);

	struct pair pair = { make_end(sessions[0], NULL), make_end(sessions[1], NULL) };
	connect_ends(&pair.a, &pair.b);
	assert_data_moves(&pair);
	assert_ok(rbk_qp_pair(sessions[0], NULL, &qps[0], &qps[1]));
}

TEST(a_listener_on_all_addresses_is_reached_by_the_devices, NEEDS_ROOT)
{
	struct rbk_session *sessions[] = { open_session(), open_contained() };

	for (size_t i = 0; i < 2; i++) {
		struct rbk_session *client = sessions[!i];
		struct rbk_listener *listener;

		assert_ok(rbk_listen(sessions[i], ":0", NULL, &listener));

		unsigned port = port_of(rbk_listener_address(listener));
		assert_open_to(client, listener, device_address(client, port));
		if (!driver_is("local"))
			assert_refused(rbk_connect(make_qp(client), format("127.0.0.1:%u", port),
						   NULL, NULL),
				       ECONNREFUSED, RBK_E_NO_LISTENER, "network namespace");
	}
}

/* The second daemon's clients are like any other programs of the host. */
TEST(loopback_does_not_join_a_container_and_other_programs, NEEDS_ROOT | NEEDS_VERBS)
{
	struct rbk_session *container = open_contained();
	struct rbk_session *other = open_session(.dir = start_daemon()->dir);

	assert_refused(rbk_connect(make_qp(container), rbk_listener_address(make_listener(other)),
				   NULL, NULL),
		       ECONNREFUSED, RBK_E_NO_LISTENER, "network namespace");
	assert_refused(rbk_connect(make_qp(other), rbk_listener_address(make_listener(container)),
				   NULL, NULL),
		       ECONNABORTED, RBK_E_REJECTED);
}

TEST(a_restart_keeps_each_session_in_its_namespace, NEEDS_ROOT | NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *host = open_session();
	struct rbk_session *container = open_contained();
	struct rbk_listener *outside = make_listener(host);
	struct rbk_listener *inside = make_listener(container);

	broker_restart(broker, SIGKILL);
	assert_closed_to(container, outside);
	assert_closed_to(host, inside);
	assert_open_to(open_session(), outside, rbk_listener_address(outside));
}
