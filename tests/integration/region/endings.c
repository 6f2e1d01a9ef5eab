/* A call that ends access gives 0 only once peers have lost it. */
#include <signal.h>
#include <sys/socket.h>

#include "lib/core/session.h"
#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/faulty.h"
#include "tests/support/keeper.h"

#define BRIEF_MS 300

static void open_gate(void *unused)
{
	(void)unused;
	scratch_file("gate", "", 0);
}

static struct daemon *use_gated_daemon(const char *faults)
{
	assert_sys(setenv("RBK_FAULT_GATE", scratch_path("gate"), 1));

	struct daemon *daemon = use_faulty_daemon(faults);
	defer(open_gate, NULL);
	return daemon;
}

/* Only from here on, since the set-up may be slow. */
static void shorten_timeout(struct rbk_session *session)
{
	struct timeval half = { .tv_usec = BRIEF_MS / 2 * 1000L };

	session->transport.timeout_ms = BRIEF_MS;
	assert_sys(setsockopt(session->transport.socket, SOL_SOCKET, SO_RCVTIMEO, &half,
			      sizeof(half)));
}

static struct rbk_window *window_on(struct ibv_mr *mr, uint64_t lifetime_ms)
{
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 0, 64, IBV_ACCESS_REMOTE_WRITE,
				    RBK_OPTS(rbk_window_opts, .lifetime_ms = lifetime_ms),
				    &window));
	return window;
}

static Rbk__Request *kick_of(const struct daemon *daemon)
{
	Rbk__List *list = MESSAGE(List, list, .kind = RBK__LIST__KIND__HOLDS);
	struct raw *raw = raw_open(daemon->dir, WIRE_CONTROL_SOCKET);
	Rbk__Reply *reply = assert_reply(raw_call(raw, REQUEST(LIST, list, list)), LISTING);
	static Rbk__Request request;
	static Rbk__Target target;

	target = *TARGET(reply->listing->holds[0]->session);
	request = *REQUEST(KICK, kick, &target);
	return &request;
}

TEST(with_the_daemon_killed_they_time_out)
{
	struct daemon *daemon = use_policy("");
	struct rbk_session *session = open_session();
	struct rbk_window *window = window_on(make_region(session, 4096, ACCESS_ALL), 0);

	process_stop(daemon->process, SIGKILL);
	shorten_timeout(session);
	assert_refused(rbk_window_revoke(window), ETIMEDOUT, RBK_E_TIMEOUT);
	daemon_stop(start_daemon(.dir = daemon->dir));
}

TEST(with_the_keeper_killed_too_a_direct_client_is_told_that_access_goes_on, NEEDS_DIRECT)
{
	struct daemon *daemon = use_policy("");
	struct pair pair = make_pair(NULL);
	struct rbk_window *window = window_on(pair.b.mr, 0);
	struct rbk_descriptor remote;

	assert_ok(rbk_window_describe(window, &remote));
	kill_daemon_and_keeper(daemon);
	assert_refused(rbk_window_revoke(window), ECONNRESET, RBK_E_SESSION_LOST,
		       "may still have access");
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &remote), IBV_WC_SUCCESS);
	assert_refused(rbk_qp_destroy(pair.b.qp), ECONNRESET, RBK_E_SESSION_LOST);
	assert_refused(rbk_region_release(pair.b.mr), ECONNRESET, RBK_E_SESSION_LOST);
	assert_refused(rbk_region_release_batch(&pair.a.mr, 1), ECONNRESET, RBK_E_SESSION_LOST);
	assert_null(pair.a.mr);
	process_wait(daemon->process);
}

TEST(a_relays_objects_end_with_the_daemon, NEEDS_RELAY)
{
	struct daemon *daemon = use_policy("");
	struct end end = make_end(open_session(), NULL);

	kill_daemon_and_keeper(daemon);
	process_wait(daemon->process);
	assert_ok(rbk_qp_destroy(end.qp));
	assert_ok(rbk_region_release(end.mr));
}

TEST(on_a_session_that_the_client_lost_the_object_is_freed_with_an_error)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct rbk_window *window = window_on(mr, 0);
	struct ibv_cq *cq = make_cq(session, 4);
	struct ibv_qp *qp = make_qp(session, .send_cq = cq);

	assert_sys(shutdown(session->transport.socket, SHUT_RD));
	assert_refused(rbk_window_revoke(window), ECONNRESET, RBK_E_SESSION_LOST,
		       "may still have access");
	assert_refused(rbk_window_revoke(window), EINVAL, RBK_E_BAD_HANDLE);
	assert_refused(rbk_qp_destroy(qp), ECONNRESET, RBK_E_SESSION_LOST);
	assert_refused(rbk_region_release(mr), ECONNRESET, RBK_E_SESSION_LOST);
	assert_ok(rbk_cq_destroy(cq));
}

TEST(after_a_kick_or_a_stop_they_succeed)
{
	struct daemon *daemon = use_policy("");
	struct end kicked = make_end(open_session(), NULL);

	raw_send(raw_open(daemon->dir, WIRE_CONTROL_SOCKET), kick_of(daemon), NULL);
	expect_event(kicked.session, RBK_EVENT_SESSION_LOST);
	assert_ok(rbk_qp_destroy(kicked.qp));
	assert_ok(rbk_region_release(kicked.mr));

	struct end stopped = make_end(open_session(), NULL);
	daemon_stop(daemon);
	assert_ok(rbk_qp_destroy(stopped.qp));
	assert_ok(rbk_region_release(stopped.mr));
}

TEST(after_a_kick_they_wait_for_the_device, NEEDS_ONCE)
{
	struct daemon *daemon = use_gated_daemon("destruction-waits");
	struct end kicked = make_end(open_session(), NULL);

	raw_send(raw_open(daemon->dir, WIRE_CONTROL_SOCKET), kick_of(daemon), NULL);
	expect_event(kicked.session, RBK_EVENT_SESSION_LOST);
	shorten_timeout(kicked.session);
	assert_refused(rbk_qp_destroy(kicked.qp), ECONNRESET, RBK_E_SESSION_LOST);
}

TEST(a_repeat_after_a_timeout_waits_for_the_first_try, NEEDS_ONCE)
{
	use_gated_daemon("destruction-waits");

	struct end end = make_end(open_session(), NULL);
	shorten_timeout(end.session);
	for (int i = 0; i < 2; i++) {
		assert_refused(rbk_qp_destroy(end.qp), ETIMEDOUT, RBK_E_TIMEOUT);
		assert_refused(rbk_region_release(end.mr), ETIMEDOUT, RBK_E_TIMEOUT);
	}
	open_gate(NULL);
	end.session->transport.timeout_ms = WAIT_LIMIT_MS;
	assert_ok(rbk_qp_destroy(end.qp));
	assert_ok(rbk_region_release(end.mr));
}

TEST(a_window_that_the_device_kept_at_its_deadline_is_not_taken_for_ended)
{
	use_faulty_daemon("deregistration-fails-once");

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct rbk_window *window = window_on(mr, 1);
	const struct rbk_event *event = expect_event(session, RBK_EVENT_WINDOW_ENDED);

	assert_non_null(event->error);
	assert_int_equal(event->error->code, RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_window_revoke(window), EIO, RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_region_release(mr), EIO, RBK_E_DEVICE_FAILURE);
}

TEST(a_kick_that_the_device_refuses_fails_for_both_sides, NEEDS_ONCE)
{
	struct daemon *daemon = use_faulty_daemon("deregistration-fails-once");
	struct end kicked = make_end(open_session(), NULL);

	assert_error_reply(raw_call(raw_open(daemon->dir, WIRE_CONTROL_SOCKET), kick_of(daemon)),
			   RBK_E_DEVICE_FAILURE, "may still have access");
	assert_refused(rbk_region_release(kicked.mr), ECONNRESET, RBK_E_SESSION_LOST);
}

TEST(a_goodbye_that_the_device_refuses_fails, NEEDS_ONCE)
{
	struct daemon *daemon = use_faulty_daemon("deregistration-fails-once");
	struct raw *raw = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);

	assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION);
	assert_error_reply(raw_call(raw, REQUEST(GOODBYE, goodbye, EMPTY)), RBK_E_DEVICE_FAILURE);
}

TEST(a_cq_that_the_device_kept_gives_an_error, NEEDS_ONCE)
{
	use_faulty_daemon("cq-destruction-fails-once");
	assert_refused(rbk_cq_destroy(make_cq(open_session(), 4)), EIO, RBK_E_DEVICE_FAILURE);
}

static struct ibv_mr *lend(struct rbk_session *owner, struct rbk_session *guest)
{
	struct ibv_mr *lent;

	make_region(owner, 4096, ACCESS_ALL, .name = "lent");
	assert_ok(rbk_region_share(owner, "lent", format("%u", OTHER_UID), RBK_SHARE_WRITABLE));
	assert_ok(rbk_region_open(guest, "lent",
				  RBK_OPTS(rbk_region_opts, .owner = domain_of(NULL, "")), &lent));
	return lent;
}

TEST(unsharing_fails_if_the_device_kept_keys_that_the_guest_had_released, NEEDS_ONCE)
{
	use_faulty_daemon("deregistration-fails-once");

	struct rbk_session *owner = open_session();
	assert_refused(rbk_region_release(lend(owner, open_other_domain(OTHER_UID))), EIO,
		       RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_region_unshare(owner, "lent", format("%u", OTHER_UID)), EIO,
		       RBK_E_DEVICE_FAILURE);
}

TEST(unsharing_waits_for_keys_that_the_guest_is_releasing, NEEDS_ONCE)
{
	struct daemon *daemon = use_gated_daemon("destruction-waits");
	struct rbk_session *guest = open_other_domain(OTHER_UID);
	struct ibv_mr *lent = lend(open_session(), guest);
	struct raw *owner = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__ShareRegion *unshare = MESSAGE(ShareRegion, share_region, .name = "lent",
					    .domain = format("%u", OTHER_UID),
					    .mode = RBK__SHARE_REGION__MODE__WITHDRAWN);

	shorten_timeout(guest);
	assert_refused(rbk_region_release(lent), ETIMEDOUT, RBK_E_TIMEOUT);
	raw_send(owner, REQUEST(SHARE_REGION, share_region, unshare), NULL);
	assert_false(is_readable(owner->fd, BRIEF_MS));
	open_gate(NULL);
	assert_reply(raw_receive(owner), DONE);
}

TEST(do_not_wait_behind_creations, NEEDS_ONCE)
{
	struct daemon *daemon = use_gated_daemon("large-registrations-wait");
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);
	struct ibv_cq *cq = make_cq(session, 4);

	/* As many as a domain has workers for creating. */
	for (int i = 0; i < 8; i++)
		assert_ok(rbk_region_create_async(session, 8 * MIB, ACCESS_ALL, NULL, NULL));
	process_await_output(daemon->process, "a registration is held");
	assert_ok(rbk_cq_destroy(cq));
	assert_ok(rbk_listener_destroy(listener));
	open_gate(NULL);
}
