#include <sys/stat.h>

#include "tests/integration/device/network-helpers.h"

TEST(create_keeps_a_region_until_delete)
{
	tool_ok("create", "data", "--size", "1.5 KiB");

	struct ibv_mr *mr = open_region(open_session(), "data");
	assert_int_equal(mr->length, 1536);
	assert_int_equal(region_info(mr).access, IBV_ACCESS_LOCAL_WRITE);
	assert_complaint(tool("delete", "data"), 1, "\"data\"");
	assert_ok(rbk_region_release(mr));
	tool_ok("delete", "data");
	assert_complaint(tool("dump", "data"), 1, "\"data\"");
}

TEST(create_prints_json_on_request)
{
	make_region(open_session(), 4096, 0, .name = "earlier");

	json_object *region = tool_json("create", "data", "--size", "64k", "--access",
					"IBV_ACCESS_REMOTE_READ,Local_Write");
	delete_at_end("data");
	assert_string_equal(json_text(region, "name"), "data");
	assert_int_equal(json_number(region, "length"), 65536);
	assert_string_equal(json_joined(region, "access"), "local-write,remote-read");
	assert_int_equal(json_number(region, "rkey"), open_region(open_session(), "data")->rkey);
}

TEST(create_passes_on_a_refusal, NEEDS_ONCE)
{
	make_data(4096, 0);
	assert_complaint(tool("create", "data", "--size=4K"), 1, "\"data\"");
	assert_complaint(tool("create", "b", "--size=4K", "--access=remote-write"), 1,
			 "local-write");
}

TEST(load_writes_only_the_start)
{
	struct ibv_mr *mr = make_region(open_session(), 8192, 0, .name = "data");

	tool_ok("load", "data", pattern_file(5000, 2));
	assert_pattern(mr->addr, 5000, 2);
	assert_true(is_zero((char *)mr->addr + 5000, 8192 - 5000));
}

TEST(load_fills_a_region_from_a_pipe, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data(200001, 0);

	assert_status(run_with(.argv = LIST(TOOL, "load", "data", "-"),
			       .input = make_pattern(200001, 2), .input_length = 200001),
		      0);
	assert_pattern(mr->addr, 200001, 2);
}

TEST(load_refuses_long_input_with_both_sizes, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data(4096, 0);

	assert_complaint(tool("load", "data", pattern_file(4097, 2)), 1, "4097", "4096");
	assert_complaint(run_with(.argv = LIST(TOOL, "load", "data", "-"),
				  .input = make_pattern(200000, 2), .input_length = 200000),
			 1, "has 200000 bytes", "4096");
	assert_complaint(tool("load", "data", "/dev/zero"), 1, "at least", "4096");
	assert_pattern(mr->addr, 4096, 1);
}

TEST(load_names_a_file_that_it_cannot_read, NEEDS_ONCE)
{
	make_data(4096, 0);
	assert_complaint(tool("load", "data", scratch_path("absent")), 1, "absent", "No such");
	assert_complaint(tool("load", "data", scratch_path("")), 1, "directory");
}

TEST(dump_gives_all_of_the_region)
{
	make_data(5001, 0);

	struct process *dump = tool_ok("dump", "data");
	assert_file_pattern(dump->out_path, 5001, 1);
	assert_string_equal(dump->err, "");
}

static bool is_unclean(void)
{
	wait_until(json_count(tool_json("clients"), "clients") == 0);
	return json_flag(json_item(tool_json("regions"), "regions", 0), "unclean");
}

static void exit_holding_data(void *unused)
{
	(void)unused;
	open_region(open_session(), "data");
	_exit(0);
}

TEST(only_a_load_that_succeeds_clears_the_unclean_flag, NEEDS_ONCE)
{
	tool_ok("create", "data", "--size=4K", "--access=remote-read");
	delete_at_end("data");
	assert_status(tool("load", "data", pattern_file(4097, 2)), 1);
	process_stop(serve_data().process, SIGKILL);
	assert_false(is_unclean());
	run_as(0, exit_holding_data, NULL);
	tool_ok("dump", "data");
	assert_true(is_unclean());
	assert_status(process_stop(serve_data().process, SIGTERM), 0);
	assert_status(tool("load", "data", pattern_file(4097, 2)), 1);
	assert_true(is_unclean());
	tool_ok("load", "data", pattern_file(4096, 2));
	assert_false(is_unclean());
}

TEST(output_replaces_a_file_and_keeps_its_mode, NEEDS_ONCE)
{
	const char *path = pattern_file(9000, 2);
	struct stat file;

	make_data(4096, 0);
	assert_sys(chmod(path, 0640));
	tool_ok("dump", "data", path);
	assert_file_pattern(path, 4096, 1);
	assert_sys(stat(path, &file));
	assert_int_equal(file.st_mode, S_IFREG | 0640);
}

TEST(output_follows_a_symbolic_link, NEEDS_ONCE)
{
	struct stat link;

	make_data(4096, 0);
	assert_sys(symlink("target", scratch_path("link")));
	tool_ok("dump", "data", scratch_path("link"));
	assert_file_pattern(scratch_path("target"), 4096, 1);
	assert_sys(lstat(scratch_path("link"), &link));
	assert_true(S_ISLNK(link.st_mode));
}

TEST(output_goes_into_a_fifo, NEEDS_ONCE)
{
	const char *path = scratch_path("fifo");
	char bytes[4096];

	make_data(sizeof(bytes), 0);
	assert_sys(mkfifo(path, 0600));

	int reader = assert_sys(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	tool_ok("dump", "data", path);
	assert_int_equal(read(reader, bytes, sizeof(bytes)), sizeof(bytes));
	assert_pattern(bytes, sizeof(bytes), 1);
}

TEST(create_leaves_nothing_if_a_device_fails, NEEDS_ONCE)
{
	assert_complaint(
		tool("create", "data", "--size=4K", "--device", test_device(), "--device=absent0"),
		1, "absent0", "[no-device]");
	assert_int_equal(daemon_status(shared_daemon())->regions, 0);
}

TEST(create_registers_on_each_device, NEEDS_ONCE | NEEDS_VERBS | NEEDS_GUEST)
{
	use_software_devices();
	add_second();
	daemon_use(start_daemon(.args = LIST("--device", "second")));
	tool_ok("create", "data", "--size=4K", "--device", test_device(), "--device=second");

	json_object *all = tool_json("regions");
	json_object *first = json_find(all, "regions", "device", test_device());
	json_object *second = json_find(all, "regions", "device", "second");
	assert_true(first && second);
	assert_int_equal(json_number(first, "id"), json_number(second, "id"));
	assert_string_equal(json_text(first, "addr"), json_text(second, "addr"));
}

static void set_huge_pages(void *count)
{
	int fd = assert_sys(open("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
				 O_WRONLY | O_CLOEXEC));

	assert_sys(write(fd, count, strlen(count)));
	close(fd);
}

TEST(create_takes_huge_pages, NEEDS_ONCE | NEEDS_GUEST)
{
	set_huge_pages("1");
	defer(set_huge_pages, "0");

	json_object *region =
		tool_json("create", "data", "--size=2M", "--page-size=2M", "--numa-node=0");
	delete_at_end("data");
	assert_int_equal(json_number(region, "page_size"), 2 * MIB);
}

TEST(create_refuses_a_missing_numa_node, NEEDS_ONCE)
{
	assert_complaint(tool("create", "data", "--size=4K", "--numa-node=999"), 1, "999");
}
