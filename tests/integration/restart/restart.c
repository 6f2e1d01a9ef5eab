/* What a daemon takes over from the one before it. */
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

/* Passes over events of other types. */
static struct rbk_event *await_event(struct rbk_session *session, enum rbk_event_type type)
{
	for (struct rbk_event *event;; rbk_event_free(event)) {
		assert_ok(rbk_event_next(session, WAIT_LIMIT_MS, &event));
		if (event->type == type) {
			struct rbk_event *copy = allocate(sizeof(*copy));

			*copy = *event;
			rbk_event_free(event);
			return copy;
		}
	}
}

TEST(a_kept_region_survives_restarts_and_kills)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct rbk_descriptor before = leave_kept(session, "cache");

	close_session(session);
	broker_restart(broker, SIGUSR2);
	broker_restart(broker, SIGKILL);
	assert_int_equal(daemon_status(broker->daemon)->restarts, 2);
	session = open_session();

	struct ibv_mr *mr = keep(session, "cache");
	struct rbk_descriptor after = describe(mr);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_int_equal(after.address, before.address);
	assert_true(has_flag(mr, RBK_REGION_DURABLE));
	assert_false(has_flag(mr, RBK_REGION_CREATED | RBK_REGION_UNCLEAN));
	if (test_datapath() == RBK_DATAPATH_DIRECT) {
		assert_same_descriptor(after, before);
	} else {
		assert_int_not_equal(after.generation, before.generation);
		assert_stale(session, before);
	}

	struct pair pair = pair_in(session);
	assert_write_lands(&pair, &after, 0, mr->addr);
}

TEST(a_direct_connection_runs_through_the_gap, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct pair pair = connect_pair(NULL);

	broker_end(broker, SIGKILL);
	assert_data_moves(&pair);
	broker_start(broker);
	expect_event(pair.b.session, RBK_EVENT_RESTARTED);
	assert_int_equal(qp_info(pair.b.qp).state, IBV_QPS_RTS);
	assert_same_descriptor(describe(pair.b.mr), pair.b.region);
	assert_data_moves(&pair);
	assert_ok(rbk_disconnect(pair.a.qp));
	expect_event(pair.b.session, RBK_EVENT_DISCONNECTED);
}

TEST(the_relay_flushes_its_queues_and_tells_the_new_keys, NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct end end = make_end(session, NULL);

	fill_pattern(end.bytes, END_BYTES, 1);
	post_receive(&end, 7, 0, 8);
	broker_restart(broker, SIGKILL);
	expect_event(session, RBK_EVENT_RESTARTED);
	assert_ptr_equal(await_event(session, RBK_EVENT_DISCONNECTED)->qp, end.qp);
	assert_ptr_equal(await_event(session, RBK_EVENT_REGION_REKEYED)->mr, end.mr);
	assert_int_equal(expect_completion(end.qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 7);
	assert_ok(rbk_qp_destroy(end.qp));
	assert_pattern(end.bytes, END_BYTES, 1);
	assert_stale(session, end.region);

	struct rbk_descriptor renewed = describe(end.mr);
	struct pair pair = pair_in(session);
	assert_int_equal(renewed.rkey, end.mr->rkey);
	assert_write_lands(&pair, &renewed, 0, end.bytes);
}

static void assert_did_not_survive(struct ibv_cq *cq, int timeout_ms)
{
	struct ibv_wc wc;

	assert_refused(rbk_cq_wait(cq, timeout_ms, &wc), ERESTART, RBK_E_RESTARTED, "CQ");
	assert_refused(rbk_cq_wait(cq, 0, &wc), ERESTART, RBK_E_RESTARTED, "CQ");
	assert_refused(rbk_cq_ack(cq), ERESTART, RBK_E_RESTARTED, "CQ");
}

TEST(a_relayed_cq_says_restarted_in_the_gap_and_after, NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 8);
	struct ibv_qp *qp = make_qp(session, .send_cq = cq), *none;

	broker_end(broker, SIGKILL);
	/* The hang-up counts as one notification. */
	assert_ok(rbk_cq_ack(cq));
	assert_did_not_survive(cq, 10);
	broker_start(broker);
	assert_did_not_survive(cq, WAIT_LIMIT_MS);
	assert_ptr_equal(await_event(session, RBK_EVENT_CQ_ERROR)->cq, cq);
	assert_refused(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq), &none),
		       ERESTART, RBK_E_RESTARTED, "CQ");
	assert_refused(rbk_connect(qp, free_address(), NULL, NULL), ERESTART, RBK_E_RESTARTED);
	assert_ok(rbk_qp_destroy(qp));
	assert_ok(rbk_cq_destroy(cq));
}

TEST(a_listener_whose_port_was_taken_in_the_gap_says_so, NEEDS_VERBS)
{
	struct rbk_session *rival = open_session();
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session), *taken;
	struct rbk_request *request;

	broker_end(broker, SIGKILL);
	wait_until(rbk_listen(rival, rbk_listener_address(listener), NULL, &taken) == 0);
	broker_start(broker);
	assert_refused(rbk_listener_next(listener, WAIT_LIMIT_MS, &request), EADDRINUSE,
		       RBK_E_PORT_IN_USE);
	expect_event(session, RBK_EVENT_RESTARTED);

	const struct rbk_event *event = expect_event(session, RBK_EVENT_LISTENER_ERROR);
	assert_ptr_equal(event->listener, listener);
	assert_int_equal(event->error->code, RBK_E_PORT_IN_USE);
	assert_refused(rbk_listener_next(listener, 0, &request), EADDRINUSE, RBK_E_PORT_IN_USE);
	assert_ok(rbk_listener_destroy(listener));
}

TEST(a_listener_returns_at_its_address)
{
	struct broker *broker = start_broker();
	struct rbk_session *server = open_session();
	struct rbk_listener *listener = make_listener(server);

	broker_restart(broker, SIGKILL);

	struct rbk_session *client = open_session();
	assert_ok(rbk_connect_async(make_qp(client), rbk_listener_address(listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), make_qp(server), NULL));
	expect_event(client, RBK_EVENT_CONNECTED);
}

TEST(quotas_names_and_exclusive_ownership_carry_over, NEEDS_ONCE)
{
	struct broker *broker = start_broker(.config = "[default]\nmax-regions = 2\n");
	struct rbk_session *session = open_session();
	struct ibv_mr *anonymous = make_region(session, PAGE, ACCESS_ALL);
	struct ibv_mr *mr;

	keep(session, "cache", .flags = RBK_REGION_EXCLUSIVE);
	broker_restart(broker, SIGKILL);
	assert_refused(try_region(session, 1), EDQUOT, RBK_E_QUOTA);
	assert_refused(try_keep(open_session(), "cache", &mr), EBUSY, RBK_E_IN_USE, "exclusively");
	assert_ok(rbk_region_release(anonymous));
	assert_ok(try_region(session, 1));
}

TEST(shares_and_withdrawals_carry_over)
{
	struct broker *broker = start_broker(.config = three_domains());
	struct rbk_session *owner = open_session();
	struct rbk_session *guest = open_session(.domain = "guest");
	struct ibv_mr *mr;

	leave_kept(owner, "cache");
	assert_ok(rbk_region_share(owner, "cache", "guest", RBK_SHARE_READ_ONLY));
	assert_ok(rbk_region_share(owner, "cache", "stranger", RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_unshare(owner, "cache", "stranger"));
	open_shared(guest, "cache");
	broker_restart(broker, SIGKILL);
	assert_refused(try_shared(open_session(.domain = "stranger"), "cache", &mr), ENOENT,
		       RBK_E_NO_SUCH_REGION);
	mr = open_shared(guest, "cache");
	assert_pattern(mr->addr, KEPT_BYTES, 1);

	struct rbk_descriptor lent = describe(mr);
	assert_int_equal(lent.access, IBV_ACCESS_REMOTE_READ);
	assert_ok(rbk_region_unshare(owner, "cache", "guest"));
	await_event(guest, RBK_EVENT_REGION_REVOKED);
	assert_stale(guest, lent);
}

TEST(deadlines_of_windows_and_of_lingering_carry_over)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, PAGE, ACCESS_ALL);
	struct rbk_window *lasting;
	struct rbk_window *brief;

	assert_ok(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_WRITE,
				    RBK_OPTS(rbk_window_opts, .lifetime_ms = HOUR_MS), &lasting));
	assert_ok(rbk_region_release(keep(session, "patient", .linger_ms = HOUR_MS)));
	assert_ok(rbk_region_release(keep(session, "brief", .linger_ms = 400)));
	assert_ok(rbk_window_create(mr, 8, 8, IBV_ACCESS_REMOTE_WRITE,
				    RBK_OPTS(rbk_window_opts, .lifetime_ms = 400), &brief));
	broker_restart(broker, SIGKILL);
	assert_ptr_equal(await_event(session, RBK_EVENT_WINDOW_ENDED)->window, brief);
	wait_until(daemon_status(broker->daemon)->regions == 2);
	open_region(session, "patient");

	struct pair pair = pair_in(session);
	struct rbk_descriptor through = describe_window(lasting);
	assert_write_lands(&pair, &through, 0, mr->addr);
}

TEST(a_client_that_died_in_the_gap_is_reaped)
{
	struct broker *broker = start_broker();
	struct process *holder = start_holder("cache");

	broker_end(broker, SIGKILL);
	process_stop(holder, SIGKILL);
	broker_start(broker);
	/* The record, the kept region, and the two fds of a direct context. */
	wait_until(daemon_status(broker->daemon)->fd_store_used ==
		   (test_datapath() == RBK_DATAPATH_DIRECT ? 4 : 2));
	assert_int_equal(daemon_status(broker->daemon)->qps, 0);
	wait_until(daemon_status(broker->daemon)->regions == 1);
	assert_true(has_flag(keep(open_session(), "cache"), RBK_REGION_UNCLEAN));
}

TEST(a_request_that_the_old_daemon_never_read_is_done_once)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();

	make_region(session, PAGE, ACCESS_ALL);
	daemon_pause(broker->daemon);
	assert_ok(rbk_region_create_async(session, PAGE, ACCESS_ALL, NULL, NULL));
	broker_restart(broker, SIGKILL);
	await_event(session, RBK_EVENT_REGION_READY);
	make_region(session, PAGE, ACCESS_ALL);
	assert_int_equal(daemon_status(broker->daemon)->regions, 3);
}

/* Gives the answer of the next daemon, as if the last one's had been lost. */
static Rbk__Reply *ask_across_restart(struct broker *broker, struct raw *raw, Rbk__Request *request)
{
	request->epoch = daemon_status(broker->daemon)->restarts + 1;
	assert_int_not_equal(raw_call(raw, request)->body_case, RBK__REPLY__BODY_ERROR);
	broker_restart(broker, SIGKILL);
	raw->last_id--;
	request->epoch++;
	request->replay = true;
	return raw_call(raw, request);
}

TEST(a_request_whose_answer_was_lost_is_not_done_twice)
{
	struct broker *broker = start_broker();
	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);
	Rbk__Hello *hello =
		MESSAGE(Hello, hello, .version = WIRE_VERSION, .resumable = true,
			.backends = (char *[]){ "relay", "rxe", "mlx5" }, .n_backends = 3);
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = 1, .name = "cache", .keep = true);
	Rbk__DeleteRegion *delete = MESSAGE(DeleteRegion, delete_region, .name = "cache");

	assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME);

	Rbk__Reply *made =
		ask_across_restart(broker, raw, REQUEST(CREATE_REGION, create_region, create));
	assert_true(assert_reply(made, REGION)->region->created);

	/* Another kind of request under the same id must not end a hold that calls may be using. */
	Rbk__Request *ping = REQUEST(PING, ping, EMPTY);
	raw->last_id--;
	ping->replay = true;
	assert_reply(raw_call(raw, ping), DONE);
	assert_reply(
		raw_call(raw, REQUEST(GET_REGION_FD, get_region_fd, TARGET(made->region->hold))),
		DONE);

	Rbk__Reply *released = ask_across_restart(
		broker, raw, REQUEST(RELEASE_REGION, release_region, TARGET(made->region->hold)));
	assert_reply(released, DONE);
	assert_reply(ask_across_restart(broker, raw, REQUEST(DELETE_REGION, delete_region, delete)),
		     DONE);
	assert_int_equal(daemon_status(broker->daemon)->regions, 0);
}

TEST(a_bad_configuration_at_a_restart_loses_nothing)
{
	struct broker *broker = start_broker(.config = three_domains());
	struct rbk_session *session = open_session();

	leave_kept(session, "cache");
	assert_ok(rbk_region_share(session, "cache", "guest", RBK_SHARE_READ_ONLY));
	broker_configure(broker, "[default]\nmax-pined = 1\n");
	broker_restart(broker, SIGUSR2);
	assert_contains(daemon_log(broker->daemon), "max-pined", "granting nothing new");
	assert_int_not_equal(try_region(session, 1), 0);
	broker_configure(broker, three_domains());
	run_ok("rdmabrokerctl", "reload");
	assert_pattern(open_region(session, "cache")->addr, KEPT_BYTES, 1);
	assert_pattern(open_shared(open_session(.domain = "guest"), "cache")->addr, KEPT_BYTES, 1);
}

TEST(a_bad_configuration_at_a_restart_keeps_the_devices_that_it_named, NEEDS_ONCE)
{
	struct broker *broker = start_broker(.device = "", .config = "[broker]\ndevices = local\n");
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, PAGE, ACCESS_ALL);

	broker_configure(broker, "[broker]\ndevices = local\nmax-pined = 1\n");
	broker_restart(broker, SIGUSR2);
	assert_ptr_equal(await_event(session, RBK_EVENT_REGION_REKEYED)->mr, mr);
	assert_ok(rbk_ping(session));
}

/* A sanitizer catches the signal too, so this runs where there is none. */
TEST(the_local_device_still_catches_bus_errors_after_a_restart, NEEDS_GUEST | NEEDS_ONCE)
{
	struct broker *broker = start_broker(.device = "local");

	make_region(open_session(), PAGE, ACCESS_ALL);
	broker_restart(broker, SIGKILL);

	const char *status =
		read_file(format("/proc/%d/status", broker->daemon->process->pid), NULL);
	uint64_t caught = strtoull(strstr(status, "SigCgt:") + strlen("SigCgt:"), NULL, 16);
	assert_true(caught & 1ULL << (SIGBUS - 1));
}

TEST(a_region_that_becomes_kept_survives_a_crash_at_that_moment, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_mr *first = make_region(session, KEPT_BYTES, ACCESS_ALL, .name = "cache");
	uint64_t id = region_info(first).id;

	leave_kept(session, "cache");
	close_session(session);
	broker_end(broker, SIGKILL);
	assert_int_equal(keeper_count(broker->dir, STORE_KEPT), 1);
	assert_int_equal(keeper_count(broker->dir, STORE_REGION), 0);

	/* As if the daemon had died between recording the change and telling the keeper. */
	keeper_put(broker->dir, STORE_REGION, id, keeper_get(broker->dir, STORE_KEPT, id));
	broker_start(broker);
	broker_restart(broker, SIGTERM);
	assert_pattern(open_region(open_session(), "cache")->addr, KEPT_BYTES, 1);
}

TEST(a_descriptor_of_a_region_made_again_stays_stale_across_a_restart)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct rbk_descriptor old = leave_kept(session, "cache");

	assert_ok(rbk_region_delete(session, "cache"));
	leave_kept(session, "cache");
	close_session(session);
	broker_restart(broker, SIGKILL);
	session = open_session();

	struct rbk_descriptor new = describe(keep(session, "cache"));
	assert_stale(session, old);
	assert_ok(rbk_descriptor_check(session, &new));
}
