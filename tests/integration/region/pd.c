/* A peer reaches the PD of the QP that it is connected to, and nothing else. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/pd-helpers.h"
#include "tests/support/broker.h"

static struct ibv_mr *filled_region(struct rbk_session *session, struct ibv_pd *pd)
{
	struct ibv_mr *mr = make_region(session, PAGE, ACCESS_ALL, .pd = pd);

	fill_pattern(mr->addr, PAGE, 1);
	return mr;
}

TEST(each_session_has_its_own)
{
	struct rbk_session *serving = open_session();
	struct ibv_mr *served = filled_region(serving, NULL);
	struct ibv_mr *other = filled_region(open_session(), NULL);

	assert_reaches(serving, NULL, describe(served), served->addr);
	assert_out_of_reach(serving, NULL, describe(other));
}

TEST(a_session_can_have_one_for_each_peer)
{
	struct rbk_session *session = open_session();
	struct ibv_pd *first = make_pd(session), *second = make_pd(session);
	struct ibv_mr *firsts = filled_region(session, first), *own = filled_region(session, NULL);
	struct ibv_mr *seconds;

	assert_ptr_equal(firsts->pd, first);
	assert_reaches(session, first, describe(firsts), firsts->addr);
	assert_out_of_reach(session, first, describe(own));
	assert_out_of_reach(session, second, describe(firsts));
	assert_out_of_reach(session, own->pd, describe(firsts));

	assert_ok(rbk_pd_register(second, firsts, &seconds));
	assert_ptr_equal(seconds->addr, firsts->addr);
	assert_reaches(session, second, describe(seconds), firsts->addr);
	assert_out_of_reach(session, second, describe(firsts));
}

TEST(a_request_cannot_use_the_lkey_of_another)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *foreign = filled_region(pair.a.session, make_pd(pair.a.session));
	struct end from = { .qp = pair.a.qp, .mr = foreign, .bytes = foreign->addr };

	assert_int_not_equal(attempt(IBV_WR_RDMA_WRITE, &from, &pair.b.region), IBV_WC_SUCCESS);
	assert_true(is_zero(pair.b.bytes, 8));
}

TEST(a_window_in_another_gives_nothing_of_its_region)
{
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_pd(session);
	struct ibv_mr *mr = filled_region(session, NULL);
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 64, 64, REMOTE_ALL, RBK_OPTS(rbk_window_opts, .pd = pd),
				    &window));
	assert_reaches(session, pd, describe_window(window), (char *)mr->addr + 64);
	assert_out_of_reach(session, pd, describe(mr));
	assert_out_of_reach(session, NULL, describe_window(window));
}

TEST(a_second_holder_has_keys_of_its_own_and_the_quota_counts_the_pages_once)
{
	struct rbk_session *first = open_session(), *second = open_session();
	struct ibv_mr *mr = make_region(first, PAGE, ACCESS_ALL, .name = "both");
	uint64_t charged = daemon_status(shared_daemon())->pinned_bytes;
	struct rbk_descriptor seconds = describe(open_region(second, "both"));

	assert_int_equal(daemon_status(shared_daemon())->pinned_bytes, charged);
	assert_reaches(second, NULL, seconds, mr->addr);
	assert_out_of_reach(second, NULL, describe(mr));
	assert_out_of_reach(first, NULL, seconds);
	assert_ok(rbk_descriptor_check(first, &seconds));
}

TEST(sessions_that_give_one_name_share_it)
{
	struct rbk_session *first = open_session(.pd_name = "team"), *second = open_session();
	struct ibv_pd *team = make_pd(second, .name = "team");
	struct ibv_mr *mr = make_region(first, PAGE, ACCESS_ALL, .name = "both"), *again;

	assert_reaches(second, team, describe(mr), mr->addr);
	assert_out_of_reach(second, make_pd(second, .name = "others"), describe(mr));
	assert_ok(rbk_region_open(second, "both", RBK_OPTS(rbk_region_opts, .pd = team), &again));
	assert_same_descriptor(describe(again), describe(mr));
	close_session(first);
	assert_reaches(second, team, describe(again), again->addr);
}

TEST(a_name_means_nothing_in_another_domain)
{
	use_policy(three_domains());

	struct ibv_mr *mr = filled_region(open_session(.pd_name = "team"), NULL);
	assert_out_of_reach(open_session(.pd_name = "team", .domain = "guest"), NULL, describe(mr));
}

TEST(a_pool_takes_its_slabs_from_it, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_pd(session);
	struct rbk_buffer *buffer;
	struct rbk_pool *pool;

	assert_ok(rbk_pool_create(session, ACCESS_ALL, RBK_OPTS(rbk_pool_opts, .pd = pd), &pool));
	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_pool_get(pool, 64, &buffer));
	assert_ptr_equal(buffer->mr->pd, pd);
	assert_ok(rbk_pool_put(pool, buffer));
	assert_ok(rbk_pool_destroy(pool));
	assert_ok(rbk_pd_destroy(pd));
}

TEST(it_cannot_be_destroyed_while_it_is_in_use_and_leaves_nothing_after)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *own = filled_region(session, NULL);
	struct ibv_cq *cq = make_cq(session, 1);
	uint64_t before = count_own_kernel_objects();
	struct ibv_pd *pd = make_pd(session);
	struct ibv_qp *qp = make_qp(session, .pd = pd, .send_cq = cq);
	struct rbk_window *window;
	struct ibv_mr *again;

	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_qp_destroy(qp));
	assert_ok(rbk_window_create(own, 0, 8, 0, RBK_OPTS(rbk_window_opts, .pd = pd), &window));
	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE, "windows");
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_pd_register(pd, own, &again));
	assert_ok(rbk_region_release(again));
	assert_ok(rbk_pd_destroy(pd));
	assert_int_equal(count_own_kernel_objects(), before);
	assert_refused(rbk_pd_destroy(pd), EINVAL, RBK_E_BAD_HANDLE);
	assert_refused(rbk_pd_destroy(own->pd), EINVAL, RBK_E_BAD_HANDLE);
}

TEST(one_of_another_session_and_a_bad_name_are_refused, NEEDS_ONCE)
{
	struct rbk_session *session = open_session(), *other = open_session();
	struct ibv_pd *foreign[] = { make_pd(other), filled_region(other, NULL)->pd }, *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
		assert_refused(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .pd = foreign[i]), &qp),
			       EINVAL, RBK_E_BAD_HANDLE, "PD");
		assert_refused(rbk_region_create(session, 1, 0,
						 RBK_OPTS(rbk_region_opts, .pd = foreign[i]), &mr),
			       EINVAL, RBK_E_BAD_HANDLE, "PD");
	}
	assert_refused(rbk_pd_create(session, RBK_OPTS(rbk_pd_opts, .name = "a\nb"), &pd), EINVAL,
		       RBK_E_BAD_NAME);
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .pd_name = "a\nb"), &other), EINVAL,
		       RBK_E_BAD_NAME);

	struct raw *owner = raw_open(NULL, WIRE_BROKER_SOCKET);
	uint64_t id = assert_reply(raw_call(owner, REQUEST(CREATE_PD, create_pd,
							   MESSAGE(CreatePd, create_pd))),
				   PD)
			      ->pd->id;
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 1, .pd = id);
	assert_error_reply(raw_call(raw_open(NULL, WIRE_BROKER_SOCKET),
				    REQUEST(CREATE_REGION, create_region, create)),
			   RBK_E_BAD_HANDLE);
}

TEST(the_policy_limits_their_number, NEEDS_ONCE)
{
	use_policy("[default]\nmax-pds = 2\n");

	struct rbk_session *session = open_session();
	struct ibv_pd *last = make_pd(session), *pd;

	filled_region(session, NULL);
	assert_refused(rbk_pd_create(session, NULL, &pd), EDQUOT, RBK_E_QUOTA, "max-pds");
	assert_ok(rbk_pd_destroy(last));
	make_pd(session);
}

TEST(one_whose_creation_timed_out_is_not_left_behind, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-pds = 1\n");
	struct rbk_session *session = open_session(.timeout_ms = 1000);
	struct ibv_pd *pd;

	assert_ok(rbk_pd_destroy(make_pd(session)));
	daemon_pause(daemon);
	assert_refused(rbk_pd_create(session, NULL, &pd), ETIMEDOUT, RBK_E_TIMEOUT);
	daemon_resume(daemon);
	wait_until(rbk_pd_create(session, NULL, &pd) == 0);
}

TEST(the_listings_say_what_is_in_which, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_pd(session, .name = "team");
	struct ibv_mr *mr = filled_region(session, pd);

	make_qp(session, .pd = pd);
	filled_region(session, NULL);
	assert_int_equal(json_count(tool_json("pds"), "pds"), 2);

	json_object *shown = tool_json("show", only_id("pds", "name=team"));
	assert_int_equal(json_count(shown, "holds"), 1);
	assert_int_equal(json_number(json_item(shown, "holds", 0), "rkey"), mr->rkey);
	assert_int_equal(json_count(shown, "qps"), 1);
	assert_string_equal(only_id("regions", format("pd=%s", only_id("pds", "name=team"))),
			    decimal(region_info(mr).id));
}

TEST(they_stay_apart_and_together_over_a_restart_of_the_daemon)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session(), *mate = open_session(.pd_name = "team");
	struct ibv_pd *team = make_pd(session, .name = "team"), *unused = make_pd(session);
	struct ibv_mr *own = filled_region(session, NULL), *mates = filled_region(mate, NULL);

	filled_region(session, team);
	broker_restart(broker, SIGKILL);
	assert_ok(rbk_ping(session));
	assert_ok(rbk_ping(mate));
	assert_reaches(session, NULL, describe(own), own->addr);
	assert_reaches(session, team, describe(mates), mates->addr);
	assert_reaches(open_session(.pd_name = "team"), NULL, describe(mates), mates->addr);
	assert_out_of_reach(session, team, describe(own));
	assert_out_of_reach(session, unused, describe(own));
	assert_out_of_reach(session, NULL, describe(mates));
}

/* Linux 6.1 gives all of these the rkey 0 on rxe. */
TEST(descriptors_without_remote_rights_are_told_apart)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *first = make_region(session, PAGE, IBV_ACCESS_LOCAL_WRITE);
	struct rbk_descriptor both[] = {
		describe(first), describe(make_region(session, PAGE, IBV_ACCESS_LOCAL_WRITE))
	};

	assert_ok(rbk_descriptor_check(session, &both[0]));
	assert_ok(rbk_descriptor_check(session, &both[1]));
	assert_ok(rbk_region_release(first));
	assert_stale(session, both[0]);
	assert_ok(rbk_descriptor_check(session, &both[1]));
}

static struct end peer_of_server(struct server server, struct rbk_descriptor *remote)
{
	struct end end = make_end(open_session(), NULL);
	struct rbk_private_data reply;

	assert_ok(rbk_connect(end.qp, server.address, NULL, &reply));
	assert_ok(rbk_descriptor_unpack(reply.bytes, reply.length, remote));
	return end;
}

/* It tries every key that the listings show, at the first byte of that key's region. */
static void assert_reaches_no_region(struct server server, const char *except)
{
	json_object *all = tool_json("regions");
	struct rbk_descriptor served;
	size_t tried = 0;

	for (size_t i = 0; i < json_count(all, "regions"); i++) {
		json_object *row = json_item(all, "regions", i);
		struct rbk_descriptor guess = { .address =
							strtoull(json_text(row, "addr"), NULL, 0),
						.rkey = (uint32_t)json_number(row, "rkey") };

		if (!*json_text(row, "name") || strcmp(json_text(row, "name"), except) == 0)
			continue;

		struct end peer = peer_of_server(server, &served);
		assert_access_fails(IBV_WR_RDMA_READ, &peer, &guess);
		close_session(peer.session);
		tried++;
	}
	assert_int_not_equal(tried, 0);
}

TEST(a_peer_of_serve_cannot_use_the_descriptor_of_an_earlier_serve)
{
	struct rbk_descriptor old, served;

	delete_at_end("data");
	tool_ok("create", "data", "--size=4K", "--access=local-write,remote-read");

	struct server first = serve_data();
	peer_of_server(first, &old);
	assert_status(process_stop(first.process, SIGTERM), 0);

	struct server again = serve_data();
	peer_of_server(again, &served);
	assert_same_descriptor(served, old);
	assert_status(process_stop(again.process, SIGTERM), 0);

	/* The environment does not put the tool's peers in a shared PD either. */
	share_one_pd();
	make_region(open_session(), PAGE, ACCESS_ALL, .name = "public");

	struct process *process = start(TOOL, "serve", "public", "--listen", "127.0.0.1:0");
	const char *line = process_await_output(process, "127.0.0.1:");
	struct server other = { process, format("%.*s", (int)strcspn(line, "\n"), line) };
	struct end peer = peer_of_server(other, &served);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &peer, &served), IBV_WC_SUCCESS);
	assert_access_fails(IBV_WR_RDMA_READ, &peer, &old);
	make_region(open_session(), PAGE, ACCESS_ALL, .name = "held");
	assert_reaches_no_region(other, "public");
}

TEST(a_peer_of_a_served_window_cannot_use_any_key_of_its_region)
{
	struct rbk_descriptor served;

	make_data(8192, ACCESS_ALL);

	struct server server = serve_data("--offset=4K", "--length=64");
	struct end peer = peer_of_server(server, &served);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &peer, &served), IBV_WC_SUCCESS);
	assert_reaches_no_region(server, "");
}
