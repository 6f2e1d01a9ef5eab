/* Listening, connecting, rejecting and disconnecting. */
#include <pthread.h>

#include "tests/support/support.h"

#define WITH_DATA(length, seed)                                                                    \
	RBK_OPTS(rbk_connect_opts, .private_data = make_pattern(length, seed),                     \
		 .private_data_length = (length))

/* Two ends that are not connected yet, and a listener in the server's session. */
struct scene {
	struct end client;
	struct end server;
	struct rbk_listener *listener;
	const char *address;
};

static struct scene make_scene(void)
{
	struct scene scene = { .client = make_end(open_session(), NULL) };

	scene.server = make_end(open_session(), NULL);
	scene.listener = make_listener(scene.server.session);
	scene.address = format("%s", rbk_listener_address(scene.listener));
	return scene;
}

static void assert_private_data(const struct rbk_private_data *data, size_t length, unsigned seed)
{
	assert_non_null(data);
	assert_in_range(data->length, length, sizeof(data->bytes));
	assert_pattern(data->bytes, length, seed);
	assert_true(is_zero(data->bytes + length, data->length - length));
}

static const struct rbk_event *expect_failure(const struct end *end, enum rbk_code code)
{
	const struct rbk_event *event = expect_event(end->session, RBK_EVENT_CONNECT_FAILED);

	assert_ptr_equal(event->qp, end->qp);
	if (event->error->code != code)
		fail_test("the error is %s: %s", event->error->name, event->error->message);
	return event;
}

static void *accept_one(void *argument)
{
	struct scene *scene = argument;
	struct rbk_request *request = next_request(scene->listener);

	assert_private_data(rbk_request_data(request), RBK_CONNECT_DATA_MAX, 1);
	assert_ok(rbk_accept(request, scene->server.qp, WITH_DATA(RBK_ACCEPT_DATA_MAX, 2)));
	return NULL;
}

TEST(the_longest_private_data_goes_both_ways)
{
	struct scene scene = make_scene();
	struct rbk_private_data reply;
	pthread_t server;

	assert_int_equal(pthread_create(&server, NULL, accept_one, &scene), 0);
	assert_ok(rbk_connect(scene.client.qp, scene.address, WITH_DATA(RBK_CONNECT_DATA_MAX, 1),
			      &reply));
	pthread_join(server, NULL);
	assert_private_data(&reply, RBK_ACCEPT_DATA_MAX, 2);
	assert_data_moves(&(struct pair){ scene.client, scene.server });
}

TEST(one_thread_can_drive_both_ends_by_events)
{
	struct rbk_session *session = open_session();
	struct pair pair = { make_end(session, NULL), make_end(session, NULL) };
	struct rbk_listener *listener;
	int token;

	assert_ok(rbk_listen(session, "127.0.0.1:0", RBK_OPTS(rbk_listen_opts, .user_data = &token),
			     &listener));
	assert_ok(rbk_connect_async(pair.a.qp, rbk_listener_address(listener), WITH_DATA(5, 1),
				    &pair.a));

	struct rbk_event *event = expect_event(session, RBK_EVENT_CONNECT_REQUEST);
	assert_ptr_equal(event->listener, listener);
	assert_ptr_equal(event->user_data, &token);
	assert_private_data(rbk_request_data(event->request), 5, 1);
	assert_ok(rbk_accept_async(event->request, pair.b.qp, WITH_DATA(7, 2), &pair.b));

	struct rbk_event *first = expect_event(session, RBK_EVENT_CONNECTED);
	struct rbk_event *second = expect_event(session, RBK_EVENT_CONNECTED);
	struct rbk_event *connected = first->qp == pair.a.qp ? first : second;
	struct rbk_event *accepted = connected == first ? second : first;
	assert_ptr_equal(connected->user_data, &pair.a);
	assert_ptr_equal(accepted->user_data, &pair.b);
	assert_ptr_equal(accepted->qp, pair.b.qp);
	assert_private_data(connected->private_data, 7, 2);
	assert_data_moves(&pair);
}

TEST(the_async_forms_do_not_wait_for_the_daemon)
{
	struct scene scene = make_scene();

	daemon_pause(shared_daemon());
	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));
	daemon_resume(shared_daemon());

	struct rbk_request *request = next_request(scene.listener);
	daemon_pause(shared_daemon());
	assert_ok(rbk_accept_async(request, scene.server.qp, NULL, NULL));
	daemon_resume(shared_daemon());
	expect_event(scene.server.session, RBK_EVENT_CONNECTED);
	expect_event(scene.client.session, RBK_EVENT_CONNECTED);
}

TEST(each_end_knows_the_other)
{
	struct pair pair = connect_pair(NULL);
	struct rbk_qp_info a = qp_info(pair.a.qp), b = qp_info(pair.b.qp);

	assert_int_equal(a.state, IBV_QPS_RTS);
	assert_int_equal(b.state, IBV_QPS_RTS);
	/* iWARP has no use for the peer's QP number, and does not carry it. */
	assert_int_equal(a.peer_qpn, device_is_iwarp() ? 0 : pair.b.qp->qp_num);
	assert_int_equal(b.peer_qpn, device_is_iwarp() ? 0 : pair.a.qp->qp_num);
	assert_int_not_equal(port_of(a.peer), 0);
	assert_string_equal(a.peer, b.local);
	assert_string_equal(b.peer, a.local);
	assert_in_range(a.mtu, 256, 4096);
}

TEST(a_receive_posted_before_connecting_is_used)
{
	struct scene scene = make_scene();

	post_receive(&scene.server, 5, 0, 8);
	connect_ends(&scene.client, &scene.server);
	assert_int_equal(attempt(IBV_WR_SEND, &scene.client, NULL), IBV_WC_SUCCESS);
	assert_int_equal(expect_success(scene.server.qp->recv_cq).wr_id, 5);
}

TEST(a_listener_on_every_address_takes_several_peers)
{
	struct rbk_session *server = open_session(), *client = open_session();
	struct rbk_listener *listener;

	assert_ok(rbk_listen(server, ":0", NULL, &listener));

	unsigned port = port_of(rbk_listener_address(listener));
	for (const char *const *address =
		     LIST(device_address(client, port), format("127.0.0.1:%u", port));
	     *address; address++) {
		struct pair pair = { make_end(client, NULL), make_end(server, NULL) };

		assert_ok(rbk_connect_async(pair.a.qp, *address, NULL, NULL));

		struct rbk_request *request = next_request(listener);
		const char *peer = format("%s", rbk_request_peer(request));
		assert_ok(rbk_accept(request, pair.b.qp, NULL));
		expect_event(client, RBK_EVENT_CONNECTED);
		assert_string_equal(peer, qp_info(pair.a.qp).local);
		assert_data_moves(&pair);
	}
}

TEST(a_rejection_carries_private_data)
{
	struct scene scene = make_scene();

	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));
	assert_ok(rbk_reject(next_request(scene.listener), make_pattern(RBK_REJECT_DATA_MAX, 3),
			     RBK_REJECT_DATA_MAX));
	assert_private_data(expect_failure(&scene.client, RBK_E_REJECTED)->private_data,
			    RBK_REJECT_DATA_MAX, 3);
}

static void *reject_one(void *listener)
{
	assert_ok(rbk_reject(next_request(listener), make_pattern(4, 4), 4));
	return NULL;
}

TEST(a_blocking_connect_gets_the_rejections_data)
{
	struct scene scene = make_scene();
	struct rbk_private_data reply;
	pthread_t server;

	assert_int_equal(pthread_create(&server, NULL, reject_one, scene.listener), 0);
	assert_refused(rbk_connect(scene.client.qp, scene.address, NULL, &reply), ECONNABORTED,
		       RBK_E_REJECTED);
	pthread_join(server, NULL);
	assert_private_data(&reply, 4, 4);
}

TEST(a_port_with_no_listener_is_told_from_a_rejection)
{
	const char *address = free_address();

	assert_refused(rbk_connect(make_qp(open_session()), address, NULL, NULL), ECONNREFUSED,
		       RBK_E_NO_LISTENER, format(":%u", port_of(address)));
}

TEST(a_rejection_without_data_is_told_from_no_listener)
{
	struct scene scene = make_scene();

	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));
	assert_ok(rbk_reject(next_request(scene.listener), NULL, 0));
	expect_failure(&scene.client, RBK_E_REJECTED);
}

TEST(a_pair_logs_no_refusal)
{
	struct daemon *daemon = start_daemon();

	daemon_use(daemon);

	struct pair pair = make_pair(NULL);
	assert_data_moves(&pair);
	assert_int_equal(daemon_status(daemon)->n_refusals, 0);
	assert_lacks(daemon_log(daemon), "refused");
}

TEST(a_request_that_nobody_answers_times_out)
{
	struct scene scene = make_scene();

	assert_refused(rbk_connect(scene.client.qp, scene.address,
				   RBK_OPTS(rbk_connect_opts, .timeout_ms = 300), NULL),
		       ETIMEDOUT, RBK_E_NO_ANSWER);
}

/* The kernel can hold on to such a connection for a minute, and with it one of the workers. */
TEST(an_accept_that_the_peer_never_confirms_is_released_at_once, NEEDS_VERBS)
{
	require_ib_transport("a third step in the handshake");

	struct scene scene = make_scene();
	struct daemon *far = start_daemon();
	struct ibv_qp *peer = make_qp(open_session(.dir = far->dir));

	assert_ok(rbk_connect_async(peer, scene.address, NULL, NULL));

	struct rbk_request *request = next_request(scene.listener);
	daemon_pause(far);
	assert_refused(
		rbk_accept(request, scene.server.qp, RBK_OPTS(rbk_connect_opts, .timeout_ms = 300)),
		ETIMEDOUT, RBK_E_NO_ANSWER);
	daemon_resume(far);
	await_quiet(shared_daemon()->process->pid);
}

TEST(a_full_backlog_rejects)
{
	struct scene scene = make_scene();
	struct rbk_listener *listener;

	assert_ok(rbk_listen(scene.server.session, "127.0.0.1:0",
			     RBK_OPTS(rbk_listen_opts, .backlog = 1), &listener));

	const char *address = rbk_listener_address(listener);
	assert_ok(rbk_connect_async(scene.client.qp, address, NULL, NULL));

	struct rbk_request *request = next_request(listener);
	assert_refused(rbk_connect(make_qp(scene.client.session), address, NULL, NULL),
		       ECONNABORTED, RBK_E_REJECTED);
	assert_ok(rbk_accept(request, scene.server.qp, NULL));
}

TEST(destroying_a_listener_rejects_its_unanswered_requests)
{
	struct scene scene = make_scene();
	int fd;

	assert_ok(rbk_event_fd(scene.server.session, &fd));
	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	assert_ok(rbk_listener_destroy(scene.listener));
	expect_failure(&scene.client, RBK_E_REJECTED);
}

TEST(a_failed_accept_rejects_the_peer)
{
	struct scene scene = make_scene();

	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));
	assert_refused(rbk_accept(next_request(scene.listener), scene.server.qp,
				  WITH_DATA(RBK_ACCEPT_DATA_MAX + 1, 1)),
		       EMSGSIZE, RBK_E_PRIVATE_DATA, "196");
	expect_failure(&scene.client, RBK_E_REJECTED);
}

TEST(too_much_private_data_is_refused_and_the_qp_stays_usable)
{
	struct scene scene = make_scene();

	assert_refused(rbk_connect(scene.client.qp, scene.address,
				   WITH_DATA(RBK_CONNECT_DATA_MAX + 1, 1), NULL),
		       EMSGSIZE, RBK_E_PRIVATE_DATA, "56");
	connect_ends(&scene.client, &scene.server);
}

TEST(a_port_has_one_listener_at_a_time)
{
	struct scene scene = make_scene();
	struct rbk_listener *second;

	assert_refused(rbk_listen(scene.client.session, scene.address, NULL, &second), EADDRINUSE,
		       RBK_E_PORT_IN_USE);
	assert_ok(rbk_listener_destroy(scene.listener));
	assert_ok(rbk_listen(scene.client.session, scene.address, NULL, &second));
	assert_string_equal(rbk_listener_address(second), scene.address);
}

TEST(a_port_that_is_taken_on_all_addresses_is_taken_on_each, NEEDS_VERBS)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *all, *one;

	assert_ok(rbk_listen(session, ":0", NULL, &all));
	assert_refused(rbk_listen(session,
				  format("%s:%u", device_info(session).address,
					 port_of(rbk_listener_address(all))),
				  NULL, &one),
		       EADDRINUSE, RBK_E_PORT_IN_USE);
}

TEST(each_loopback_address_can_have_a_listener_on_one_port, NEEDS_VERBS)
{
	struct scene scene = make_scene();
	const char *address = format("[::1]:%u", port_of(scene.address));
	struct rbk_listener *second;

	assert_ok(rbk_listen(scene.server.session, address, NULL, &second));
	assert_ok(rbk_connect_async(scene.client.qp, address, NULL, NULL));
	assert_ok(rbk_accept(next_request(second), scene.server.qp, NULL));
}

TEST(a_malformed_address_is_refused)
{
	struct ibv_qp *qp = make_qp(open_session());

	for (const char *const *address = LIST("", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536",
					       "127.0.0.1:-1", "127.0.0.1:7x", "[::1:7471");
	     *address; address++)
		assert_refused(rbk_connect(qp, *address, NULL, NULL), EINVAL, RBK_E_BAD_ADDRESS);
}

TEST(a_connected_qp_cannot_connect_again)
{
	struct pair pair = connect_pair(NULL);
	const char *address = rbk_listener_address(make_listener(pair.b.session));

	assert_refused(rbk_connect(pair.a.qp, address, NULL, NULL), EINVAL, RBK_E_QP_STATE);
	assert_data_moves(&pair);
}

static void assert_disconnect_flushes_both(const struct end *leaver, const struct end *other)
{
	post_receive(leaver, 1, 0, 8);
	post_receive(other, 2, 0, 8);
	assert_ok(rbk_disconnect(leaver->qp));
	assert_int_equal(qp_info(leaver->qp).state, IBV_QPS_ERR);
	assert_int_equal(expect_completion(leaver->qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	assert_ptr_equal(expect_event(other->session, RBK_EVENT_DISCONNECTED)->qp, other->qp);
	assert_int_equal(qp_info(other->qp).state, IBV_QPS_ERR);
	assert_int_equal(expect_completion(other->qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
}

TEST(the_clients_disconnect_flushes_both_ends)
{
	struct pair pair = connect_pair(NULL);

	assert_disconnect_flushes_both(&pair.a, &pair.b);
}

TEST(the_servers_disconnect_flushes_both_ends)
{
	struct pair pair = connect_pair(NULL);

	assert_disconnect_flushes_both(&pair.b, &pair.a);
}

TEST(destroying_a_connecting_qp_drops_its_events)
{
	struct scene scene = make_scene();
	struct rbk_event *event;

	assert_ok(rbk_connect_async(scene.client.qp, scene.address, NULL, NULL));

	struct rbk_request *request = next_request(scene.listener);
	assert_ok(rbk_qp_destroy(scene.client.qp));
	/* iWARP's handshake ends with the accept, which can overtake the event of the close. */
	if (rbk_accept(request, scene.server.qp, NULL) == 0) {
		assert_true(device_is_iwarp());
		assert_ptr_equal(expect_event(scene.server.session, RBK_EVENT_DISCONNECTED)->qp,
				 scene.server.qp);
	}
	assert_refused(rbk_event_next(scene.client.session, 0, &event), EAGAIN, RBK_E_NOT_READY);
}
