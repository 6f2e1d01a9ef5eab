#include <inttypes.h>

#include "tests/integration/client/tool-helpers.h"

TEST(regions_agrees_with_the_library)
{
	struct rbk_region_info info = region_info(make_data(5000, ACCESS_ALL));
	json_object *region = json_item(tool_json("regions"), "regions", 0);

	assert_int_equal(json_number(region, "id"), info.id);
	assert_string_equal(json_text(region, "name"), "data");
	assert_string_equal(json_text(region, "device"), info.device);
	assert_int_equal(json_number(region, "uid"), getuid());
	assert_string_equal(json_text(region, "addr"), format("0x%" PRIx64, info.address));
	assert_int_equal(json_number(region, "length"), 5000);
	assert_int_equal(json_number(region, "page_size"), sysconf(_SC_PAGESIZE));
	assert_int_equal(json_number(region, "handle"), info.handle);
	assert_int_equal(json_number(region, "lkey"), info.lkey);
	assert_int_equal(json_number(region, "rkey"), info.rkey);
	assert_string_equal(json_text(region, "generation"), format("0x%" PRIx64, info.generation));
	assert_string_equal(json_joined(region, "access"),
			    format("local-write,remote-write,remote-read%s",
				   device_has(IBV_ACCESS_REMOTE_ATOMIC) ? ",remote-atomic" : ""));
	assert_contains(tool_ok("regions")->out, "NAME", " data ", "4.9 KiB",
			format("%#x", info.rkey));
}

/* rdma(8) wraps each device's list in one more array in some releases. */
static json_object *kernel_regions(void)
{
	json_object *list = json_parse(
		run_ok("rdma", "-j", "resource", "show", "mr", "dev", test_device())->out);
	json_object *first = json_object_array_get_idx(list, 0);

	return json_object_is_type(first, json_type_array) ? first : list;
}

TEST(regions_agrees_with_the_kernel, NEEDS_VERBS | NEEDS_GUEST)
{
	struct rbk_session *session = open_session();

	make_region(session, 5000, ACCESS_ALL);
	make_region(session, 65536, IBV_ACCESS_REMOTE_READ, .name = "data");

	json_object *ours = tool_json("regions");
	json_object *kernel = kernel_regions();
	assert_int_equal(json_count(ours, "regions"), 2);
	assert_int_equal(json_object_array_length(kernel), 2);
	for (size_t i = 0; i < 2; i++) {
		json_object *mr = json_object_array_get_idx(kernel, i);
		const char *length = format("%" PRIu64, json_number(mr, "mrlen"));
		json_object *region = json_find(ours, "regions", "length", length);

		assert_non_null(region);
		assert_string_equal(json_text(region, "device"), json_text(mr, "ifname"));
		assert_int_equal(json_number(region, "rkey"),
				 strtoul(json_text(mr, "rkey"), NULL, 16));
		assert_int_equal(json_number(region, "lkey"),
				 strtoul(json_text(mr, "lkey"), NULL, 16));
	}
}

TEST(an_empty_listing_is_valid_json, NEEDS_ONCE)
{
	assert_int_equal(json_count(tool_json("regions"), "regions"), 0);
}

TEST(awkward_names_stay_text, NEEDS_ONCE)
{
	const char *const *names = LIST("a\"b\\c/", "%s%n <x>", "größe 名前", "123", "null");
	struct rbk_session *session = open_session();

	for (const char *const *name = names; *name; name++)
		make_region(session, 1, 0, .name = *name);
	tool_ok("create", "--size", "1", "--", "--json");
	delete_at_end("--json");

	json_object *all = tool_json("regions");
	const char *table =
		run_with(.argv = LIST(TOOL, "regions"), .env = LIST("LC_ALL=C.UTF-8"))->out;
	for (const char *const *name = names; *name; name++) {
		assert_string_equal(json_text(json_find(all, "regions", "name", *name), "name"),
				    *name);
		assert_contains(table, *name);
	}
	assert_non_null(json_find(all, "regions", "name", "--json"));
	assert_complaint(tool("create", "a\033[31m\xff", "--size=1"), 1, "a\\x1b[31m\\xff");
}

TEST(a_listing_spans_pages, NEEDS_ONCE)
{
	/* The names alone are more than one message holds. */
	const size_t count = WIRE_MESSAGE_MAX / RBK_NAME_MAX + 1;
	struct rbk_session *session = open_session();

	for (size_t i = 0; i < count; i++)
		make_region(session, 1, 0, .name = format("%0*zu", RBK_NAME_MAX, i));

	json_object *all = tool_json("regions");
	assert_int_equal(json_count(all, "regions"), count);
	for (size_t i = 0; i < count; i++)
		assert_non_null(
			json_find(all, "regions", "name", format("%0*zu", RBK_NAME_MAX, i)));
}

TEST(qps_names_state_and_datapath)
{
	const char *datapath = test_datapath() == RBK_DATAPATH_DIRECT ? "direct" : "relay";
	struct pair pair = make_pair(NULL);
	struct ibv_qp *idle = make_qp(pair.a.session);
	json_object *all = tool_json("qps");
	json_object *qp = json_find(all, "qps", "qpn", format("%u", pair.a.qp->qp_num));

	assert_int_equal(json_count(all, "qps"), 3);
	assert_string_equal(json_text(qp, "state"), "RTS");
	assert_string_equal(json_text(qp, "datapath"), datapath);
	assert_int_equal(json_number(qp, "peer_qpn"), known_qpn(pair.b.qp));
	qp = json_find(all, "qps", "qpn", format("%u", idle->qp_num));
	assert_string_equal(json_text(qp, "state"), "INIT");
	assert_contains(tool_ok("qps")->out, "QPN", "RTS", "INIT", datapath);
}

TEST(status_shows_devices_and_use)
{
	make_data(65536, 0);

	json_object *status = tool_json("status");
	assert_int_equal(json_number(status, "pid"), shared_daemon()->process->pid);
	assert_int_equal(json_number(status, "regions"), 1);
	assert_int_equal(json_number(status, "pinned"), 65536);
	assert_non_null(json_find(status, "devices", "name", test_device()));
	assert_contains(tool_ok("status")->out, "64 KiB", "DATAPATH", test_device());
	wait_until(json_number(tool_json("status"), "reserve") >= 65536);
}

TEST(status_lists_only_the_device_asked_for, NEEDS_VERBS | NEEDS_ONCE)
{
	use_own_daemon(.datapath = "auto", .args = LIST("--device", "local"));
	assert_int_equal(json_count(tool_json("status"), "devices"), 2);
	assert_int_equal(json_count(tool_json("status", "--device=local"), "devices"), 1);
	assert_lacks(tool_ok("status", "--device=local")->out, test_device());
}

TEST(a_user_sees_only_their_own_domain, NEEDS_ROOT)
{
	make_data(4096, 0);
	assert_status(tool_as_other("create", "theirs", "--size=4K"), 0);

	json_object *seen = json_parse(assert_status(tool_as_other("regions", "--json"), 0)->out);
	assert_int_equal(json_count(seen, "regions"), 1);
	assert_int_equal(json_number(json_find(seen, "regions", "name", "theirs"), "uid"),
			 OTHER_UID);
	assert_int_equal(json_count(tool_json("regions"), "regions"), 2);
	assert_complaint(tool_as_other("regions", "--domain", "root"), 1, "root");
	assert_complaint(tool_as_other("dump", "data", "--domain", "root"), 1, "root");
	assert_status(tool_as_other("delete", "theirs", "--domain", format("%d", OTHER_UID)), 0);
}

TEST(an_administrator_acts_in_another_domain, NEEDS_ROOT)
{
	const char *domain = format("%d", OTHER_UID);

	make_data(4096, 0);
	tool_ok("--domain", domain, "create", "theirs", "--size=100");
	assert_int_equal(assert_status(tool_as_other("dump", "theirs"), 0)->out_length, 100);

	json_object *seen = tool_json("regions", "--domain", domain);
	assert_int_equal(json_count(seen, "regions"), 1);
	assert_string_equal(json_text(json_item(seen, "regions", 0), "domain"), domain);
	tool_ok("delete", "theirs", "--domain", domain);
}

TEST(qps_shows_the_tuning, NEEDS_ONCE)
{
	struct rbk_connect_opts opts =
		RBK_INIT(rbk_connect_opts, .traffic_class = 32, .service_level = 1,
			 .ack_timeout = 18, .retry_count = 5, .rnr_retry = 4, .min_rnr_timer = 9);
	struct ibv_qp *qp = make_qp(open_session());
	struct rbk_endpoint self;

	assert_ok(rbk_qp_endpoint(qp, &opts, &self));
	assert_ok(rbk_qp_connect(qp, &self));

	json_object *row = json_item(tool_json("qps"), "qps", 0);
	assert_int_equal(json_number(row, "gid_index"), qp_info(qp).gid_index);
	assert_int_equal(json_number(row, "service_level"), qp_info(qp).service_level);
	assert_int_equal(json_number(row, "traffic_class"), 32);
	assert_int_equal(json_number(row, "ack_timeout"), 18);
	assert_int_equal(json_number(row, "retry_count"), 5);
	assert_int_equal(json_number(row, "rnr_retry"), 4);
	assert_int_equal(json_number(row, "min_rnr_timer"), 9);
}

TEST(a_name_selects_the_regions_of_every_domain_that_has_it, NEEDS_ONCE)
{
	struct raw *raw = raw_open(NULL, WIRE_CONTROL_SOCKET);
	Rbk__List *list = MESSAGE(List, list, .kind = RBK__LIST__KIND__REGIONS, .name = "data");
	struct rbk_session *other =
		open_session(.domain = decimal(OTHER_UID), .flags = RBK_OPEN_ADMIN);
	uint64_t first = region_info(make_region(other, 1, 0, .name = "data")).id;

	make_region(other, 1, 0, .name = "else");

	uint64_t second = region_info(make_data(1, 0)).id;
	const Rbk__Listing *page =
		assert_reply(raw_call(raw, REQUEST(LIST, list, list)), LISTING)->listing;
	assert_int_equal(page->n_regions, 2);
	assert_int_equal(page->regions[0]->id, first);
	assert_int_equal(page->regions[1]->id, second);
	assert_int_equal(page->next, 0);
}

TEST(a_device_in_the_environment_does_not_matter, NEEDS_ONCE)
{
	assert_sys(setenv("RDMABROKER_DEVICE", "absent0", 1));
	assert_true(json_count(tool_json("status"), "devices") > 0);
}
