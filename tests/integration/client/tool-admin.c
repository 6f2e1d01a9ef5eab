#include "tests/integration/client/tool-helpers.h"

static void assert_write_fails(const struct pair *pair, const struct rbk_descriptor *to)
{
	memset(pair->b.bytes, 0, 8);
	memset(pair->a.bytes, 1, 8);
	assert_int_not_equal(attempt(IBV_WR_RDMA_WRITE, &pair->a, to), IBV_WC_SUCCESS);
	assert_true(is_zero(pair->b.bytes, 8));
}

TEST(revoking_a_region_ends_a_peers_access_at_once)
{
	struct pair pair = connect_pair(NULL);
	const char *id = decimal(region_info(pair.b.mr).id);

	assert_data_moves(&pair);
	assert_string_equal(tool_ok("revoke", id)->out, format("revoked region %s\n", id));
	assert_write_fails(&pair, &pair.b.region);
	assert_ptr_equal(expect_event(pair.b.session, RBK_EVENT_REGION_REVOKED)->mr, pair.b.mr);
}

TEST(revoking_a_window_leaves_its_region)
{
	struct pair pair = connect_pair(NULL);
	struct rbk_descriptor part;
	struct rbk_window *window;

	assert_ok(rbk_window_create(pair.b.mr, 0, 64, IBV_ACCESS_REMOTE_WRITE, NULL, &window));
	assert_ok(rbk_window_describe(window, &part));
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &part), IBV_WC_SUCCESS);
	tool_ok("revoke", only_id("windows", "length=64"));
	assert_data_moves(&pair);
	assert_write_fails(&pair, &part);
}

static const Rbk__Event *next_window_end(struct raw *raw)
{
	const Rbk__Event *event;

	do
		event = assert_reply(raw_receive(raw), EVENT)->event;
	while (event->kind != RBK__EVENT__KIND__WINDOW_ENDED);
	return event;
}

static uint64_t raw_window(struct raw *raw, uint64_t hold, uint64_t lifetime_ms)
{
	Rbk__CreateWindow *window = MESSAGE(CreateWindow, create_window, .hold = hold, .length = 64,
					    .lifetime_ms = lifetime_ms);

	return assert_reply(raw_call(raw, REQUEST(CREATE_WINDOW, create_window, window)), WINDOW)
		->window->id;
}

TEST(the_end_of_a_window_has_a_reason_only_if_it_was_revoked, NEEDS_ONCE)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);
	const Rbk__Region *region =
		assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION)
			->region;

	raw_window(raw, region->hold, 1);
	assert_null(next_window_end(raw)->error);
	for (int by_region = 0; by_region < 2; by_region++) {
		uint64_t window = raw_window(raw, region->hold, 0);

		tool_ok("revoke", decimal(by_region ? region->id : window));

		const Rbk__Error *reason = next_window_end(raw)->error;
		assert_non_null(reason);
		assert_int_equal(reason->code, RBK_E_REVOKED);
	}
}

static struct pair connect_working_pair(void)
{
	struct pair pair = connect_pair(NULL);

	assert_data_moves(&pair);
	return pair;
}

TEST(revoking_a_qp_ends_a_peers_access_at_once)
{
	struct pair pair = connect_working_pair();

	tool_ok("revoke", only_id("qps", format("qpn=%u", pair.b.qp->qp_num)));
	assert_write_fails(&pair, &pair.b.region);
}

/* The daemon hears of both at once, so the session ends while its QP is being destroyed. */
TEST(a_client_may_leave_while_its_qp_is_being_revoked, NEEDS_ONCE)
{
	struct raw *admin = raw_open(NULL, WIRE_CONTROL_SOCKET);

	for (int round = 0; round < 50; round++) {
		struct raw *owner = raw_open(NULL, WIRE_BROKER_SOCKET);
		Rbk__CreateCq *cq = MESSAGE(CreateCq, create_cq, .entries = 4);
		uint64_t cq_id =
			assert_reply(raw_call(owner, REQUEST(CREATE_CQ, create_cq, cq)), CQ)
				->cq->id;
		Rbk__CreateQp *qp =
			MESSAGE(CreateQp, create_qp, .send_cq = cq_id, .recv_cq = cq_id);
		uint64_t id = assert_reply(raw_call(owner, REQUEST(CREATE_QP, create_qp, qp)), QP)
				      ->qp->id;

		daemon_pause(shared_daemon());
		raw_send(admin, REQUEST(REVOKE, revoke, TARGET(id)), NULL);
		raw_close(owner);
		daemon_resume(shared_daemon());

		const Rbk__Reply *reply = raw_receive(admin);
		assert_non_null(reply);
		if (reply->body_case != RBK__REPLY__BODY_DONE)
			assert_error_reply(reply, RBK_E_BAD_HANDLE);
	}
}

TEST(kicking_a_client_ends_a_peers_access_at_once)
{
	struct pair pair = connect_working_pair();
	json_object *region = tool_json("show", decimal(region_info(pair.b.mr).id));

	tool_ok("kick", decimal(json_number(json_item(region, "holders", 0), "session")));
	assert_write_fails(&pair, &pair.b.region);
	assert_int_equal(daemon_status(shared_daemon())->sessions, 1);
}

TEST(kick_by_pid_ends_each_session_of_that_process_alone, NEEDS_ONCE)
{
	make_data(4096, ACCESS_ALL);
	open_session();

	struct process *serve = serve_data().process;
	assert_int_equal(
		json_count(tool_json("kick", "--pid", decimal((uint64_t)getpid())), "kicked"), 2);
	assert_int_equal(daemon_status(shared_daemon())->sessions, 1);
	tool_ok("kick", "--pid", decimal((uint64_t)serve->pid));
	assert_contains(assert_status(process_wait(serve), 1)->err, "administrator");
}

TEST(serve_ends_when_its_region_is_revoked)
{
	tool_ok("create", "data", "--size=4K", "--access=remote-read");

	struct process *serve = serve_data().process;
	tool_ok("revoke", "data");
	assert_contains(assert_status(process_wait(serve), 1)->err, "\"data\"", "[revoked]");
	assert_int_equal(daemon_status(shared_daemon())->regions, 0);
}

TEST(serve_tells_a_revoked_window_from_an_expired_one, NEEDS_ONCE)
{
	make_data(4096, ACCESS_ALL);

	struct process *serve = serve_data("--ttl=600").process;
	tool_ok("revoke", only_id("windows", "region_name=data"));
	assert_contains(assert_status(process_wait(serve), 1)->err, "[revoked]");
}

TEST(a_name_in_two_domains_is_not_guessed, NEEDS_ONCE)
{
	const char *other = decimal(OTHER_UID);
	const char *own = decimal(region_info(make_data(4096, ACCESS_ALL)).id);

	tool_ok("create", "data", "--size=4K", "--domain", other);
	assert_complaint(tool("revoke", "data"), 1, "2 regions", other, "--domain");
	assert_complaint(tool("revoke", own, "--domain", other), 1, "[bad-handle]");
	tool_ok("revoke", "data", "--domain", other);
	assert_string_equal(only_id("regions", "name=data"), own);
}

TEST(a_wrong_target_ends_nothing, NEEDS_ONCE)
{
	const char *region = decimal(region_info(make_data(4096, ACCESS_ALL)).id);

	assert_complaint(tool("kick", region), 1, "is a region");
	assert_complaint(tool("revoke", only_id("clients", "regions=1")), 1, "is a client");
	assert_complaint(tool("kick", "--pid", decimal((uint64_t)getppid())), 1,
			 "no client has pid");
	assert_complaint(tool("kick"), 2, "ID or --pid");
	assert_complaint(tool("kick", "1", "--pid=1"), 2, "ID or --pid");
	assert_complaint(tool("kick", "--pid=0"), 2, "--pid is 0");
	assert_complaint(tool("kick", "data"), 2, "not an id");
	assert_int_equal(daemon_status(shared_daemon())->regions, 1);
}

TEST(another_user_can_neither_see_nor_end_anything, NEEDS_ROOT | NEEDS_ONCE)
{
	const char *region = decimal(region_info(make_data(4096, ACCESS_ALL)).id);

	assert_complaint(tool_as_other("revoke", region), 1, "control.sock", "[permission]");
	assert_complaint(tool_as_other("kick", "--pid", decimal((uint64_t)getpid())), 1,
			 "[permission]");
	assert_complaint(tool_as_other("reload"), 1, "[permission]");
	assert_complaint(tool_as_other("show", region), 1, "[bad-handle]");
	assert_string_equal(assert_status(tool_as_other("clients"), 0)->out, "");
	assert_lacks(assert_status(tool_as_other("metrics"), 0)->out, "root");
}

static void rewrite(const struct daemon *daemon, const char *config)
{
	scratch_file(basename(daemon->config_path), config, strlen(config));
}

TEST(reload_returns_with_the_new_policy_or_says_why_not, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = "[default]\nmax-regions = 7\n");

	rewrite(daemon, "[default]\nmax-regions = 9\n");
	tool_ok("reload");
	assert_contains(tool_ok("domains")->out, " 0/9 ");
	rewrite(daemon, "[default]\nmax-regions = many\n");
	assert_complaint(tool("reload"), 1, ".conf:2", "[bad-config]");
	assert_contains(tool_ok("domains")->out, " 0/9 ");
}
