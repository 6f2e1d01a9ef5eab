/*
 * A program of tests that know only librdmacm and libibverbs. rdmacm.c runs it under
 * `rdmabrokerctl run`, where it gets the replacements.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runner/test.h"

#define WAIT_MS 20000
#define OK(call) assert_return_code(call, errno)
#define assert_fails(call, errnum) (assert_int_equal(call, -1), assert_int_equal(errno, errnum))
#define QP_ATTR                                                                                    \
	(&(struct ibv_qp_init_attr){                                                               \
		.cap = { 2, 2, 1, 1, 0 }, .qp_type = IBV_QPT_RC, .sq_sig_all = 1 })
#define LOOPBACK htonl(INADDR_LOOPBACK)
#define AT(host, port)                                                                             \
	((struct sockaddr *)&(struct sockaddr_in){                                                 \
		.sin_family = AF_INET, .sin_port = (port), .sin_addr.s_addr = (host) })

static bool is_readable(const struct rdma_event_channel *channel, int timeout_ms)
{
	return rpoll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

static struct rdma_event_channel *make_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	assert_non_null(channel);
	return channel;
}

static struct rdma_cm_id *make_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Gives a copy, without its private data. */
static struct rdma_cm_event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	assert_true(is_readable(channel, WAIT_MS));
	OK(rdma_get_cm_event(channel, &event));
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));

	struct rdma_cm_event copy = *event;
	OK(rdma_ack_cm_event(event));
	return copy;
}

static struct rdma_cm_id *listen_on(struct rdma_event_channel *channel, in_addr_t host)
{
	struct rdma_cm_id *id = make_id(channel);

	OK(rdma_bind_addr(id, AT(host, 0)));
	OK(rdma_listen(id, 1));
	return id;
}

static struct rdma_cm_id *start_connecting(in_addr_t host, in_port_t port)
{
	struct rdma_cm_id *id = make_id(make_channel());

	OK(rdma_resolve_addr(id, NULL, AT(host, port), WAIT_MS));
	expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(id, WAIT_MS));
	expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	OK(rdma_create_qp(id, NULL, QP_ATTR));
	OK(rdma_connect(id, NULL));
	return id;
}

static void end_client(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	rdma_destroy_ep(id);
	rdma_destroy_event_channel(channel);
}

static bool is_iwarp(const struct rdma_cm_id *id)
{
	return id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

static in_addr_t host_of(struct sockaddr *address)
{
	return ((struct sockaddr_in *)(void *)address)->sin_addr.s_addr;
}

static void *serve_one(void *listener)
{
	struct rdma_cm_id *id;
	struct ibv_wc wc;
	static char text[8];

	if (rdma_get_request(listener, &id) < 0)
		return NULL;

	struct ibv_mr *mr = rdma_reg_msgs(id, text, sizeof(text));
	bool served = mr && rdma_post_recv(id, NULL, text, sizeof(text), mr) == 0 &&
		      rdma_accept(id, NULL) == 0 && rdma_get_recv_comp(id, &wc) == 1 &&
		      wc.status == IBV_WC_SUCCESS && rdma_disconnect(id) == 0 &&
		      rdma_dereg_mr(mr) == 0;
	rdma_destroy_ep(id);
	return served ? text : NULL;
}

/* The relay over a kernel's device cannot register a program's own memory. */
static void require_own_memory(void)
{
	static char byte;
	struct ibv_context **contexts = rdma_get_devices(NULL);
	struct ibv_pd *pd = ibv_alloc_pd(contexts[0]);
	struct ibv_mr *mr = ibv_reg_mr(pd, &byte, 1, IBV_ACCESS_LOCAL_WRITE);

	if (!mr && errno == EOPNOTSUPP)
		test_not_applicable("the data path takes no memory of a program's own");
	assert_non_null(mr);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	rdma_free_devices(contexts);
}

TEST(synchronous_endpoints_exchange_a_message)
{
	struct rdma_addrinfo *info;
	struct rdma_cm_id *listener, *id;
	char text[] = "hello";
	pthread_t server;
	void *received;

	require_own_memory();
	assert_int_equal(rdma_getaddrinfo("127.0.0.1", "0",
					  &(struct rdma_addrinfo){ .ai_flags = RAI_PASSIVE },
					  &info),
			 0);
	OK(rdma_create_ep(&listener, info, NULL, QP_ATTR));
	rdma_freeaddrinfo(info);
	OK(rdma_listen(listener, 0));
	assert_int_equal(pthread_create(&server, NULL, serve_one, listener), 0);

	struct rdma_addrinfo hints = { .ai_dst_addr = AT(LOOPBACK, rdma_get_src_port(listener)),
				       .ai_dst_len = sizeof(struct sockaddr_in) };
	assert_int_equal(rdma_getaddrinfo(NULL, NULL, &hints, &info), 0);
	OK(rdma_create_ep(&id, info, NULL, QP_ATTR));

	struct ibv_mr *mr = rdma_reg_msgs(id, text, sizeof(text));
	assert_non_null(mr);
	OK(rdma_connect(id, NULL));
	OK(rdma_post_send(id, NULL, text, sizeof(text), mr, 0));
	assert_int_equal(pthread_join(server, &received), 0);
	assert_non_null(received);
	assert_string_equal(received, text);
	OK(rdma_disconnect(id));
	OK(rdma_dereg_mr(mr));
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);

	OK(rdma_create_ep(&id, info, NULL, QP_ATTR));
	assert_fails(rdma_connect(id, NULL), ECONNREFUSED);
	rdma_destroy_ep(id);
	rdma_freeaddrinfo(info);
}

TEST(a_connection_has_the_usual_events_on_the_channel_that_an_id_moves_to)
{
	struct rdma_cm_id *listener = listen_on(make_channel(), INADDR_ANY);
	struct rdma_cm_id *client = start_connecting(LOOPBACK, rdma_get_src_port(listener));
	struct rdma_event_channel *first = listener->channel;
	struct rdma_event_channel *other = make_channel();

	assert_null(listener->verbs);
	assert_true(is_readable(first, WAIT_MS));
	OK(rdma_migrate_id(listener, other));
	assert_false(is_readable(first, 0));
	rdma_destroy_event_channel(first);

	struct rdma_cm_event request = expect(other, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *server = request.id;
	assert_ptr_equal(request.listen_id, listener);
	assert_int_equal(rdma_get_dst_port(server), rdma_get_src_port(client));

	struct ibv_context **contexts = rdma_get_devices(NULL);
	assert_ptr_equal(contexts[0], server->verbs);
	rdma_free_devices(contexts);

	/* A sender with few retries waits long for a receive. */
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int mask;
	OK(rdma_init_qp_attr(server, &attr, &mask));
	assert_int_equal(attr.min_rnr_timer, 0);

	/* The QP gets the PD of the SRQ. */
	OK(rdma_create_srq(server, ibv_alloc_pd(server->verbs),
			   &(struct ibv_srq_init_attr){ .attr = { 2, 1, 0 } }));
	OK(rdma_create_qp(server, NULL, QP_ATTR));
	assert_ptr_equal(server->qp->srq, server->srq);
	OK(rdma_accept(server, NULL));
	expect(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect(other, RDMA_CM_EVENT_ESTABLISHED);

	OK(rdma_disconnect(client));
	expect(client->channel, RDMA_CM_EVENT_DISCONNECTED);
	expect(other, RDMA_CM_EVENT_DISCONNECTED);
	OK(rdma_disconnect(server));
	if (!is_iwarp(server)) {
		expect(client->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
		expect(other, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
	rdma_destroy_ep(server);
	end_client(client);
}

TEST(a_request_whose_peer_gives_up_has_one_event_and_cannot_be_accepted)
{
	struct rdma_cm_id *listener = listen_on(make_channel(), LOOPBACK);
	struct rdma_event_channel *channel = listener->channel;

	OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	for (int is_taken_first = 0; is_taken_first < 2; is_taken_first++) {
		struct rdma_cm_id *client = start_connecting(LOOPBACK, rdma_get_src_port(listener));
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
		int mask;

		if (is_iwarp(client))
			test_not_applicable("iWARP does not tell of a peer that gives up");
		assert_true(is_readable(channel, WAIT_MS));
		if (!is_taken_first)
			end_client(client);

		struct rdma_cm_id *server = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
		if (is_taken_first)
			end_client(client);
		while (rdma_init_qp_attr(server, &attr, &mask) == 0)
			usleep(1000);
		/* On a kernel's device the first fails already, as with rdma-core. */
		assert_true(rdma_create_qp(server, NULL, QP_ATTR) < 0 ||
			    rdma_accept(server, NULL) < 0);

		/* An event of the server's would come before this. */
		OK(rdma_resolve_addr(make_id(channel), NULL, AT(LOOPBACK, 0), WAIT_MS));
		expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
		rdma_destroy_ep(server);
	}
}

TEST(a_burst_of_requests_outlasts_a_short_backlog, NEEDS_ONCE)
{
	enum {
		BURST = 150
	};
	struct rdma_event_channel *clients = make_channel();
	struct rdma_cm_id *listener, *id;

	OK(rdma_create_id(make_channel(), &listener, NULL, RDMA_PS_UDP));
	OK(rdma_listen(listener, 1));
	for (int i = 0; i < BURST; i++) {
		OK(rdma_create_id(clients, &id, NULL, RDMA_PS_UDP));
		OK(rdma_resolve_addr(id, NULL, AT(LOOPBACK, rdma_get_src_port(listener)), WAIT_MS));
		expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
		if (is_iwarp(id))
			test_not_applicable("iWARP has no datagrams");
		OK(rdma_resolve_route(id, WAIT_MS));
		expect(clients, RDMA_CM_EVENT_ROUTE_RESOLVED);
		OK(rdma_connect(id, NULL));
	}
	for (int i = 0; i < BURST; i++)
		expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
}

TEST(each_failure_has_its_event)
{
	struct rdma_cm_id *listener = listen_on(make_channel(), LOOPBACK);
	struct rdma_event_channel *channel = listener->channel;
	in_port_t port = rdma_get_src_port(listener);
	struct rdma_cm_id *id = start_connecting(LOOPBACK, port);

	assert_fails(rdma_bind_addr(make_id(channel), AT(LOOPBACK, port)), EADDRINUSE);
	assert_fails(rdma_bind_addr(make_id(channel), AT(inet_addr("203.0.113.1"), 0)),
		     EADDRNOTAVAIL);

	/* The request goes with its listener, though the program has not taken it. */
	assert_true(is_readable(channel, WAIT_MS));
	OK(rdma_destroy_id(listener));
	assert_false(is_readable(channel, 0));
	assert_int_not_equal(expect(id->channel, RDMA_CM_EVENT_REJECTED).status, 8);
	assert_int_equal(
		expect(start_connecting(LOOPBACK, port)->channel, RDMA_CM_EVENT_REJECTED).status,
		8);

	id = make_id(channel);
	assert_fails(rdma_resolve_route(id, WAIT_MS), EINVAL);
	OK(rdma_resolve_addr(id, NULL, AT(inet_addr("203.0.113.1"), port), WAIT_MS));
	assert_true(expect(channel, RDMA_CM_EVENT_ADDR_ERROR).status < 0);
	OK(rdma_resolve_addr(id, NULL, AT(LOOPBACK, port), WAIT_MS));
	expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
}

TEST(an_address_of_this_host_is_shown_at_both_ends)
{
	/* `local` takes them all, and the last is the least likely to be a loopback one. */
	struct ifaddrs *list;
	in_addr_t own = LOOPBACK;
	struct rdma_event_channel *channel = make_channel();

	OK(getifaddrs(&list));
	for (struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		struct rdma_cm_id *id = make_id(channel);

		if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET &&
		    rdma_bind_addr(id, entry->ifa_addr) == 0)
			own = host_of(entry->ifa_addr);
		else if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET)
			assert_string_not_equal(getenv("RBK_TEST_DEVICE"), "local");
		OK(rdma_destroy_id(id));
	}
	freeifaddrs(list);

	struct rdma_cm_id *listener = listen_on(channel, own);
	struct rdma_cm_id *client = start_connecting(own, rdma_get_src_port(listener));
	struct rdma_cm_id *server = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	assert_int_equal(host_of(rdma_get_local_addr(listener)), own);
	assert_int_equal(host_of(rdma_get_local_addr(client)), own);
	assert_int_equal(host_of(rdma_get_peer_addr(server)), own);
}

static atomic_int alarms;
static struct rdma_cm_id *to_resolve;

static void on_alarm(int number)
{
	(void)number;
	alarms++;
}

static void *resolve_after_alarms(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (int goal = alarms + 3; alarms < goal;)
		usleep(1000);
	rdma_resolve_addr(to_resolve, NULL, AT(LOOPBACK, 0), WAIT_MS);
	return unused;
}

TEST(a_wait_for_an_event_takes_signals_and_flags_as_read_does)
{
#ifdef __SANITIZE_THREAD__
	test_not_applicable("TSan holds a signal back until a restarted read returns");
#endif
	struct rdma_event_channel *channel = make_channel();
	struct itimerval often = { { 0, 10000 }, { 0, 10000 } };
	struct rdma_cm_event *event;
	pthread_t thread;

	to_resolve = make_id(channel);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	assert_fails(rdma_get_cm_event(channel, &event), EINTR);

	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		     NULL));
	assert_int_equal(pthread_create(&thread, NULL, resolve_after_alarms, NULL), 0);
	OK(rdma_get_cm_event(channel, &event));
	OK(rdma_ack_cm_event(event));
	assert_int_equal(pthread_join(thread, NULL), 0);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));

	OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);
}

/* TSan allows no thread in the child of a process that has several. */
TEST(a_child_of_fork_connects_to_its_parent, NEEDS_ONCE)
{
	struct rdma_cm_id *listener = listen_on(make_channel(), LOOPBACK);
	struct rdma_cm_event *event;
	pid_t child = fork();
	int status;

	if (child == 0) {
		bool is_shut_out = rdma_get_cm_event(listener->channel, &event) < 0;
		struct rdma_cm_id *id = start_connecting(LOOPBACK, rdma_get_src_port(listener));

		rdma_destroy_id(listener);
		expect(id->channel, RDMA_CM_EVENT_REJECTED);
		_exit(!is_shut_out);
	}
	OK(rdma_reject(expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 2));
	OK(waitpid(child, &status, 0));
	assert_int_equal(status, 0);
}

TEST(what_it_lacks_is_there_and_fails_as_unsupported)
{
	static const char *const newer[][2] = { { "rdma_write_cm_event", "RDMACM_1.4" },
						{ "repoll_create", "RDMACM_1.5" } };
	struct rdma_cm_id *id = make_id(NULL);

	assert_fails(rsocket(AF_INET, SOCK_STREAM, 0), EOPNOTSUPP);
	assert_fails(rsend(0, "", 0, 0), EOPNOTSUPP);
	assert_fails(rdma_set_local_ece(id, &(struct ibv_ece){ 0 }), EOPNOTSUPP);
	assert_fails(rdma_create_id(NULL, &id, NULL, RDMA_PS_IB), EOPNOTSUPP);
	for (size_t i = 0; i < sizeof(newer) / sizeof(*newer); i++) {
		int (*call)(void) = (int (*)(void))dlvsym(RTLD_DEFAULT, newer[i][0], newer[i][1]);

		assert_non_null(call);
		assert_fails(call(), EOPNOTSUPP);
	}
}
