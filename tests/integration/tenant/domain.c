/* Users are kept apart by their kernel credentials. */
#include <pwd.h>

#include "tests/support/support.h"

static const char *welcomed_domain(void)
{
	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);

	return assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME)->welcome->domain;
}

TEST(is_named_after_its_user)
{
	const struct passwd *user = getpwuid(geteuid());

	assert_string_equal(welcomed_domain(), user ? user->pw_name : format("%u", geteuid()));
}

static void expect_numeric_domain(void *unused)
{
	(void)unused;
	assert_string_equal(welcomed_domain(), format("%u", OTHER_UID));
}

TEST(of_a_user_with_no_account_is_named_by_number, NEEDS_ROOT)
{
	run_as(OTHER_UID, expect_numeric_domain, NULL);
}

static void look_for_roots_region(void *id)
{
	struct rbk_session *session = open_session();
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__OpenRegion *by_id = MESSAGE(OpenRegion, open_region, .id = *(uint64_t *)id);
	struct ibv_mr *mr;

	assert_refused(rbk_region_open(session, "ours", NULL, &mr), ENOENT, RBK_E_NO_SUCH_REGION);
	assert_refused(rbk_region_delete(session, "ours"), ENOENT, RBK_E_NO_SUCH_REGION);

	/* The answer must not even tell that the id is in use. */
	Rbk__Reply *taken = raw_call(raw, REQUEST(OPEN_REGION, open_region, by_id));
	assert_reply(taken, ERROR);
	assert_int_equal(raw->fds.count, 0);
	by_id->id = UINT64_MAX;
	assert_error_reply(raw_call(raw, REQUEST(OPEN_REGION, open_region, by_id)),
			   taken->error->code);

	mr = make_region(session, 4096, ACCESS_ALL, .name = "ours");
	assert_true(is_zero(mr->addr, 4096));
	memset(mr->addr, 0xff, 4096);
}

TEST(has_its_own_names_and_ids, NEEDS_ROOT)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, ACCESS_ALL, .name = "ours");
	uint64_t id = region_info(mr).id;

	fill_pattern(mr->addr, 4096, 1);
	run_as(OTHER_UID, look_for_roots_region, &id);
	assert_pattern(mr->addr, 4096, 1);
}

static void use_roots_rkey(void *region)
{
	struct pair pair = make_pair(NULL);

	assert_data_moves(&pair);
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, region);
}

TEST(its_rkeys_are_useless_on_another_domains_qps, NEEDS_ROOT)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, ACCESS_ALL);
	struct rbk_descriptor region = describe(mr);

	run_as(OTHER_UID, use_roots_rkey, &region);
	assert_true(is_zero(mr->addr, 4096));
}

static void expect_to_see_nothing(void *unused)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__Reply *reply = raw_call(raw, REQUEST(GET_STATUS, get_status, EMPTY));

	(void)unused;
	assert_int_equal(assert_reply(reply, STATUS)->status->regions, 0);
	assert_int_equal(reply->status->qps, 0);
	for (int kind = RBK__LIST__KIND__REGIONS; kind <= RBK__LIST__KIND__QPS; kind++) {
		Rbk__List *list = MESSAGE(List, list, .kind = kind);

		reply = assert_reply(raw_call(raw, REQUEST(LIST, list, list)), LISTING);
		assert_int_equal(reply->listing->n_regions + reply->listing->n_qps, 0);
		list->domain = "root";
		reply = raw_call(raw, REQUEST(LIST, list, list));
		if (reply->body_case == RBK__REPLY__BODY_LISTING)
			assert_int_equal(reply->listing->n_regions + reply->listing->n_qps, 0);
		else
			assert_error_reply(reply, RBK_E_PERMISSION);
	}
}

TEST(is_hidden_from_another_users_listings, NEEDS_ROOT)
{
	make_pair(NULL);
	run_as(OTHER_UID, expect_to_see_nothing, NULL);
}

static void ask_for_roots_domain(void *unused)
{
	struct rbk_session *session;

	(void)unused;
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .domain = "root"), &session), EACCES,
		       RBK_E_PERMISSION);
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .domain = "root", .flags = RBK_OPEN_ADMIN),
				&session),
		       EACCES, RBK_E_PERMISSION);
}

TEST(cannot_be_entered_by_naming_it, NEEDS_ROOT)
{
	run_as(OTHER_UID, ask_for_roots_domain, NULL);
}

static void read_the_gift(void *unused)
{
	struct ibv_mr *mr = open_region(open_session(), "gift");

	(void)unused;
	assert_pattern(mr->addr, 4096, 2);
}

TEST(can_be_entered_by_an_administrator, NEEDS_ROOT)
{
	struct rbk_session *session =
		open_session(.domain = format("%u", OTHER_UID), .flags = RBK_OPEN_ADMIN);

	fill_pattern(make_region(session, 4096, ACCESS_ALL, .name = "gift")->addr, 4096, 2);
	run_as(OTHER_UID, read_the_gift, NULL);
}
