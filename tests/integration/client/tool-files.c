/* What load and put store, dump and get give back. */
#include <endian.h>

#include "client/transfer/file-message.h"
#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"

#define ROOM (64 * KIB)

static uint8_t *make_empty(size_t length)
{
	return make_region(open_session(), length, ACCESS_ALL, .name = "data")->addr;
}

static void assert_output(const struct process *process, const void *bytes, size_t length)
{
	assert_int_equal(process->out_length, length);
	assert_memory_equal(process->out, bytes, length);
}

static void assert_both_give(struct server server, const void *bytes, size_t length)
{
	assert_output(tool_ok("dump", "data"), bytes, length);
	assert_output(tool_ok("get", server.address, "-"), bytes, length);
}

static const char *text_file(const char *text)
{
	return scratch_file("text", text, strlen(text));
}

TEST(a_file_comes_back_with_nothing_of_a_longer_one)
{
	uint8_t *bytes = make_empty(ROOM);
	struct server server = serve_data();

	tool_ok("load", "data", pattern_file(50001, 2));
	tool_ok("put", server.address, scratch_file("zeros", "ab\0\0\0", 5));
	assert_both_give(server, "ab\0\0\0", 5);
	assert_true(is_zero(bytes + 2, ROOM - 2));
}

TEST(so_do_files_of_any_length_and_from_pipes, NEEDS_LOCAL | NEEDS_ONCE)
{
	static const size_t lengths[] = { 3 * MIB, 0, 2 * MIB + 7, 1, 70001, 0 };
	uint8_t *bytes = make_empty(3 * MIB);
	struct server server = serve_data();

	for (unsigned int turn = 0; turn < 2 * ARRAY_SIZE(lengths); turn++) {
		size_t length = lengths[turn % ARRAY_SIZE(lengths)];
		void *file = make_pattern(length, turn);

		assert_status(run_with(.argv = turn < ARRAY_SIZE(lengths)
						       ? LIST(TOOL, "load", "data", "-")
						       : LIST(TOOL, "put", server.address, "-"),
				       .input = length ? file : NULL, .input_length = length),
			      0);
		assert_both_give(server, file, length);
		assert_true(is_zero(bytes + length, 3 * MIB - length));
	}
}

TEST(bytes_beyond_the_file_are_never_dropped, NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(ROOM);
	struct server server = serve_data();

	tool_ok("load", "data", text_file("hello\n"));
	assert_output(tool_ok("dump", "data", "--all"), bytes, ROOM);
	assert_output(tool_ok("get", server.address, "-", "--all"), bytes, ROOM);
	bytes[ROOM - 1] = 1;
	assert_both_give(server, bytes, ROOM);

	/* They stay in the region, and are no part of the next file. */
	tool_ok("put", server.address, text_file("hi"));
	assert_both_give(server, "hi", 2);
	assert_int_equal(bytes[ROOM - 1], 1);
	bytes[2] = 1;
	assert_both_give(server, bytes, ROOM);
}

struct writer {
	struct process *process;
	int input;
};

/* It has written "half" at `place`, and waits for more. */
static struct writer start_writer(const char *command, const char *target, const uint8_t *place)
{
	struct pipe_ends input = make_pipe();
	struct process *process =
		start_with(.argv = LIST(TOOL, command, target, "-"), .stdio[0] = input.read);

	assert_sys(write(input.write, "half", 4));
	wait_until(memcmp(place, "half", 4) == 0);
	return (struct writer){ process, input.write };
}

static void assert_unfinished(struct server server)
{
	assert_complaint(tool("dump", "data"), 1, "[unfinished]");
	assert_complaint(tool("get", server.address, scratch_path("copy")), 1, "[unfinished]");
	assert_false(file_exists(scratch_path("copy")));
}

TEST(a_half_finished_file_is_an_error_until_it_is_replaced, NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(ROOM);
	struct server server = serve_data();

	tool_ok("load", "data", pattern_file(5000, 2));

	struct writer load = start_writer("load", "data", bytes);
	assert_unfinished(server);
	process_stop(load.process, SIGKILL);
	assert_unfinished(server);
	assert_complaint(tool("dump", "data", "--all"), 1, "[unfinished]");
	tool_ok("put", server.address, text_file("x"));
	assert_both_give(server, "x", 1);
	assert_true(is_zero(bytes + 1, ROOM - 1));

	process_stop(start_writer("put", server.address, bytes).process, SIGKILL);
	assert_unfinished(server);
	tool_ok("load", "data", "/dev/null");
	assert_both_give(server, "", 0);
	assert_true(is_zero(bytes, ROOM));
}

TEST(input_that_is_refused_leaves_the_file, NEEDS_LOCAL | NEEDS_ONCE)
{
	make_empty(4096);

	struct server server = serve_data();
	tool_ok("load", "data", text_file("hello"));
	assert_status(tool("load", "data", pattern_file(4097, 2)), 1);
	assert_status(tool("put", server.address, pattern_file(4097, 2)), 1);
	assert_complaint(tool("put", serve_data("--qp-access=remote-read").address, text_file("x")),
			 1, "--qp-access");
	assert_complaint(run("sh", "-c", "exec " TOOL " load data - <&-"), 1,
			 "Bad file descriptor");
	assert_both_give(server, "hello", 5);
}

TEST(a_second_writer_waits_for_the_first, NEEDS_LOCAL | NEEDS_ONCE)
{
	use_own_daemon();

	uint8_t *bytes = make_empty(ROOM);
	struct server server = serve_data();
	struct writer first = start_writer("put", server.address, bytes);
	struct process *second = start(TOOL, "load", "data", text_file("second"));

	wait_until(strstr(tool_ok("errors")->out, "in-use"));
	assert_memory_equal(bytes, "half", 5);
	close(first.input);
	assert_status(first.process, 0);
	assert_status(second, 0);
	assert_both_give(server, "second", 6);
}

TEST(a_silent_put_is_dropped_and_one_that_waits_for_input_is_not, NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(ROOM);
	struct server low = serve_data("--length=4K", "--put-timeout=3");
	struct server high = serve_data("--offset=4K", "--put-timeout=3");
	struct writer waiting = start_writer("put", high.address, bytes + 4096);
	struct writer silent = start_writer("put", low.address, bytes);

	assert_sys(kill(silent.process->pid, SIGSTOP));
	wait_until(tool("load", "data", text_file("the next file"))->status == 0);
	assert_sys(write(silent.input, "late", 4));
	assert_sys(kill(silent.process->pid, SIGCONT));
	assert_complaint(silent.process, 1, "was lost");
	assert_output(tool_ok("get", low.address, "-"), "the next file", 13);
	assert_contains(process_stop(low.process, SIGTERM)->err, "--put-timeout");

	close(waiting.input);
	assert_status(waiting.process, 0);
	assert_output(tool_ok("get", high.address, "-"), "half", 4);
	assert_complaint(tool("serve", "data", "--listen=127.0.0.1:0", "--put-timeout=1"), 2,
			 "3 seconds");
}

TEST(a_read_that_a_load_overtakes_fails, NEEDS_LOCAL | NEEDS_ONCE)
{
	make_data(4 * MIB, ACCESS_ALL);

	const char *const *readers[] = { LIST(TOOL, "dump", "data", "--all"),
					 LIST(TOOL, "get", serve_data().address, "-", "--all") };
	static char chunk[65536];

	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		struct pipe_ends output = make_pipe();
		struct process *reader = start_with(.argv = readers[i], .stdio[1] = output.write);

		close(output.write);
		assert_true(is_readable(output.read, WAIT_LIMIT_MS));
		tool_ok("load", "data", text_file("new"));
		while (assert_sys(read(output.read, chunk, sizeof(chunk))))
			continue;
		assert_complaint(reader, 1, "during the copy", "[unfinished]");
	}
}

TEST(a_read_of_a_window_that_a_load_grows_into_fails, NEEDS_LOCAL | NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(4 * MIB);
	struct server server = serve_data("--offset=4K");
	struct writer load = start_writer("load", "data", bytes);
	struct pipe_ends output = make_pipe();
	struct process *get = start_with(.argv = LIST(TOOL, "get", server.address, "-"),
					 .stdio[1] = output.write);
	static char chunk[65536];

	close(output.write);
	assert_true(is_readable(output.read, WAIT_LIMIT_MS));
	memset(chunk, 'x', 8192);
	assert_sys(write(load.input, chunk, 8192));
	wait_until(bytes[8192] == 'x');
	while (assert_sys(read(output.read, chunk, sizeof(chunk))))
		continue;
	assert_complaint(get, 1, "during the copy", "[unfinished]");
}

TEST(a_window_shows_its_part_of_a_file, NEEDS_LOCAL | NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(ROOM);

	tool_ok("load", "data", pattern_file(6000, 2));
	assert_output(tool_ok("get", serve_data("--length=100").address, "-"), bytes, 100);
	assert_output(tool_ok("get", serve_data("--offset=4K", "--length=8K").address, "-"),
		      bytes + 4096, 6000 - 4096);
	assert_output(tool_ok("get", serve_data("--offset=8K", "--length=1K").address, "-"),
		      bytes + 8192, 1024);
}

TEST(windows_hold_their_files_apart, NEEDS_ONCE)
{
	uint8_t *bytes = make_empty(ROOM);
	struct server low = serve_data("--length=4K"), high = serve_data("--offset=4K");
	struct writer put = start_writer("put", high.address, bytes + 4096);

	tool_ok("put", low.address, text_file("low"));
	assert_output(tool_ok("get", low.address, "-"), "low", 3);
	assert_unfinished(high);
	close(put.input);
	assert_status(put.process, 0);
	assert_output(tool_ok("get", high.address, "-"), "half", 4);
	assert_output(tool_ok("dump", "data"), bytes, ROOM);

	/* Even zeros count, once they are a file. */
	tool_ok("put", high.address, scratch_file("zeros", "\0\0", 2));
	assert_output(tool_ok("dump", "data"), bytes, ROOM);
	tool_ok("load", "data", pattern_file(5000, 2));
	assert_output(tool_ok("get", high.address, "-"), bytes + 4096, 5000 - 4096);
}

TEST(a_file_is_the_same_through_a_share, NEEDS_LOCAL | NEEDS_ONCE)
{
	use_own_daemon(.config = "[domain guests]\nusers = 54321\n");
	make_empty(ROOM);

	const char *owner = format(
		"--owner=%s", json_text(json_item(tool_json("regions"), "regions", 0), "owner"));
	tool_ok("share", "data", "guests", "--writable");
	tool_ok("--domain=guests", "load", "data", text_file("guest"), owner);
	tool_ok("share", "data", "guests");
	assert_output(tool_ok("--domain=guests", "dump", "data", owner), "guest", 5);
	assert_both_give(serve_data("--domain=guests", owner), "guest", 5);
}

TEST(a_file_and_a_load_outlast_a_restart, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	uint8_t *bytes = make_empty(ROOM);

	tool_ok("load", "data", pattern_file(5000, 2));
	broker_restart(broker, SIGKILL);
	assert_output(tool_ok("dump", "data"), make_pattern(5000, 2), 5000);

	struct writer load = start_writer("load", "data", bytes);
	broker_restart(broker, SIGKILL);
	assert_complaint(tool("dump", "data"), 1, "[unfinished]");
	close(load.input);
	assert_status(load.process, 0);
	assert_output(tool_ok("dump", "data"), "half", 4);
	assert_true(is_zero(bytes + 4, ROOM - 4));
}

TEST(a_kept_regions_file_outlasts_a_stop, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = start_broker();

	tool_ok("create", "data", "--size=64K");
	tool_ok("load", "data", text_file("hello"));
	broker_restart(broker, SIGTERM);
	assert_output(tool_ok("dump", "data"), "hello", 5);

	struct writer load =
		start_writer("load", "data", open_region(open_session(), "data")->addr);
	broker_restart(broker, SIGTERM);
	close(load.input);
	assert_status(load.process, 1);
	assert_complaint(tool("dump", "data"), 1, "[unfinished]");
	tool_ok("load", "data", text_file("x"));
	assert_output(tool_ok("dump", "data"), "x", 1);
}

TEST(a_load_that_a_stop_cut_off_leaves_the_next_file_alone, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = start_broker();

	tool_ok("create", "data", "--size=64K");
	tool_ok("load", "data", pattern_file(5000, 2));

	struct writer load =
		start_writer("load", "data", open_region(open_session(), "data")->addr);
	broker_restart(broker, SIGTERM);
	tool_ok("load", "data", text_file("the next file"));
	close(load.input);
	assert_complaint(load.process, 1, "[session-lost]");
	assert_output(tool_ok("dump", "data"), "the next file", 13);
}

TEST(a_stock_peer_gets_the_descriptor_alone, NEEDS_ONCE)
{
	struct rbk_private_data reply;
	struct rbk_descriptor served;

	make_empty(ROOM);
	tool_ok("load", "data", text_file("hello"));
	assert_ok(rbk_connect(make_qp(open_session()), serve_data().address, NULL, &reply));
	assert_ok(rbk_descriptor_unpack(reply.bytes, reply.length, &served));
	assert_int_equal(served.length, ROOM);
	assert_true(is_zero(reply.bytes + RBK_DESCRIPTOR_SIZE, reply.length - RBK_DESCRIPTOR_SIZE));
}

static uint32_t ask_serve(const struct end *end, uint32_t kind, uint64_t number, size_t length)
{
	struct file_mailbox *mailbox = (void *)end->bytes;

	mailbox->out = (struct file_message){ .kind = htobe32(kind), .number = htobe64(number) };
	assert_ok(rbk_post_recv(end->qp, 0, end->mr, &mailbox->in, sizeof(mailbox->in)));
	assert_ok(rbk_post_send(end->qp, 0, end->mr, &mailbox->out, length));
	expect_success(end->qp->send_cq);
	expect_success(end->qp->send_cq);
	return be32toh(mailbox->in.kind);
}

TEST(serve_refuses_bad_requests_and_goes_on, NEEDS_LOCAL | NEEDS_ONCE)
{
	const size_t whole = sizeof(struct file_message);
	struct end end = make_end(open_session(), NULL);

	make_empty(ROOM);
	tool_ok("load", "data", text_file("hello"));

	struct server server = serve_data("--length=4K");
	assert_ok(rbk_connect(end.qp, server.address,
			      RBK_OPTS(rbk_connect_opts, .private_data = FILE_GREETING,
				       .private_data_length = FILE_GREETING_SIZE),
			      NULL));
	assert_int_equal(ask_serve(&end, 99, 0, whole), RBK_E_UNSUPPORTED);
	assert_int_equal(ask_serve(&end, FILE_RESERVE, 0, whole - 1), RBK_E_UNSUPPORTED);
	assert_int_equal(ask_serve(&end, FILE_RESERVE, 4097, whole), RBK_E_BAD_RANGE);
	assert_int_equal(ask_serve(&end, FILE_FINISH, UINT64_MAX, whole), RBK_E_BAD_RANGE);
	assert_int_equal(ask_serve(&end, FILE_FINISH, 1, whole), RBK_E_INVALID_ARGUMENT);
	assert_both_give(server, "hello", 5);
	assert_status(process_stop(server.process, SIGTERM), 0);
}

TEST(idle_peers_leave_the_owner_regions_and_cqs, NEEDS_LOCAL | NEEDS_ONCE)
{
	static const char *const limits[] = { "max-regions = 8", "max-cqs = 8" };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		use_own_daemon(.config = format("[domain peers]\nusers = 54321\n"
						"[domain owner]\nusers = 54322\n%s\n",
						limits[i]));

		struct rbk_session *owner =
			open_session(.domain = "owner", .flags = RBK_OPEN_ADMIN);
		struct rbk_session *peers =
			open_session(.domain = "peers", .flags = RBK_OPEN_ADMIN);
		make_region(owner, ROOM, ACCESS_ALL, .name = "data");

		const char *address = serve_data("--domain=owner").address;
		unsigned int admitted = 0;
		while (rbk_connect(make_qp(peers), address,
				   RBK_OPTS(rbk_connect_opts, .private_data = FILE_GREETING,
					    .private_data_length = FILE_GREETING_SIZE),
				   NULL) == 0)
			admitted++;
		assert_in_range(admitted, 2, 5);
		make_region(owner, 4096, 0);
		make_cq(owner, 1);
	}
}

#define mark(mr, ...) rbk_file_mark(mr, RBK_OPTS(rbk_file_mark, __VA_ARGS__), NULL)

TEST(marks_are_checked_and_bounded, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, 0);
	const enum rbk_file_step step = RBK_FILE_RESERVE;

	assert_refused(mark(mr, .offset = UINT64_MAX, .room = 2, .ticket = 1, .step = step), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_refused(mark(mr, .room = 1, .step = step), EINVAL, RBK_E_INVALID_ARGUMENT, "ticket");
	assert_refused(mark(mr, .room = 1, .ticket = 1), EINVAL, RBK_E_INVALID_ARGUMENT, "step");
	for (uint64_t offset = 0; offset < 64; offset++)
		assert_ok(mark(mr, .offset = offset, .room = 1, .ticket = 1, .step = step));
	assert_refused(mark(mr, .room = 1, .ticket = 2, .step = step), EBUSY, RBK_E_IN_USE);
	assert_refused(mark(mr, .offset = 64, .room = 1, .ticket = 1, .step = step), EDQUOT,
		       RBK_E_QUOTA, "64");
}

TEST(a_large_region_has_more_files_and_always_takes_a_load, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct ibv_mr *mr = make_region(open_session(), 100 * ROOM, 0, .name = "data");

	for (uint64_t offset = 0; offset < 100; offset++) {
		assert_ok(mark(mr, .offset = offset, .room = 1, .ticket = 1,
			       .step = RBK_FILE_RESERVE));
		assert_ok(mark(mr, .offset = offset, .room = 1, .ticket = 1,
			       .step = RBK_FILE_FINISH));
	}
	assert_refused(mark(mr, .offset = 100, .room = 1, .ticket = 1, .step = RBK_FILE_RESERVE),
		       EDQUOT, RBK_E_QUOTA, "100");
	tool_ok("load", "data", text_file("hello"));
	assert_output(tool_ok("dump", "data"), "hello", 5);
	assert_ok(mark(mr, .offset = 100, .room = 1, .ticket = 1, .step = RBK_FILE_RESERVE));
}
