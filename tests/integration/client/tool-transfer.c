#include <glob.h>

#include "tests/integration/client/tool-helpers.h"

/* More than the tool's buffer, and no multiple of its requests. */
#define LONG_BYTES (2 * MIB + 300001)

/* Accepts one peer, and tells it whatever the test likes. */
static void answer(struct rbk_session *session, struct rbk_listener *listener, const void *data,
		   size_t length)
{
	assert_ok(rbk_accept(
		next_request(listener), make_qp(session, .access = REMOTE_ALL),
		RBK_OPTS(rbk_connect_opts, .private_data = data, .private_data_length = length)));
}

/* A get whose first request succeeds, and whose second is out of bounds. */
static struct process *start_failing_get(const char *path, int error_fd)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);
	struct rbk_descriptor region = describe(make_region(session, 300000, ACCESS_ALL));
	uint8_t packed[RBK_DESCRIPTOR_SIZE];
	struct process *get =
		start_with(.argv = LIST(TOOL, "get", rbk_listener_address(listener), path),
			   .stdio[2] = error_fd);

	region.length++;
	assert_ok(rbk_descriptor_pack(&region, packed));
	answer(session, listener, packed, sizeof(packed));
	return get;
}

static bool has_temporary_file(void)
{
	glob_t found;
	int result = glob(scratch_path(".[!.]*"), 0, NULL, &found);

	globfree(&found);
	return result == 0;
}

TEST(get_and_put_move_every_byte)
{
	struct ibv_mr *mr = make_data(LONG_BYTES, ACCESS_ALL);
	struct server server = serve_data();

	tool_ok("get", server.address, scratch_path("copy"));
	assert_file_pattern(scratch_path("copy"), LONG_BYTES, 1);
	tool_ok("put", server.address, pattern_file(LONG_BYTES, 2));
	assert_pattern(mr->addr, LONG_BYTES, 2);
}

TEST(put_streams_a_pipe_as_it_comes)
{
	const char *bytes = make_region(open_session(), 16, ACCESS_ALL, .name = "data")->addr;
	struct pipe_ends input = make_pipe();
	struct process *put = start_with(.argv = LIST(TOOL, "put", serve_data().address, "-"),
					 .stdio[0] = input.read);

	assert_sys(write(input.write, "first ", 6));
	wait_until(strcmp(bytes, "first ") == 0);
	assert_sys(write(input.write, "second", 6));
	close(input.write);
	assert_status(put, 0);
	assert_string_equal(bytes, "first second");
}

TEST(put_refuses_long_input_with_both_sizes, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data(4096, ACCESS_ALL);
	struct server server = serve_data();

	assert_complaint(tool("put", server.address, pattern_file(4097, 2)), 1, "4097", "4096");
	assert_complaint(run_with(.argv = LIST(TOOL, "put", server.address, "-"),
				  .input = make_pattern(9000, 2), .input_length = 9000),
			 1, "9000", "4096");
	assert_pattern(mr->addr, 4096, 1);
}

TEST(put_claims_no_bytes_that_the_peer_refused, NEEDS_ONCE)
{
	/* The first of two requests fits. */
	const int length = 512 * KIB;
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);
	struct rbk_descriptor region = describe(make_region(session, 1, ACCESS_ALL));
	struct pipe_ends input = make_pipe();
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	assert_sys(fcntl(input.write, F_SETPIPE_SZ, length));
	assert_int_equal(write(input.write, allocate(length), length), length);
	close(input.write);

	struct process *put =
		start_with(.argv = LIST(TOOL, "put", rbk_listener_address(listener), "-"),
			   .stdio[0] = input.read);
	region.length = length - 1;
	assert_ok(rbk_descriptor_pack(&region, packed));
	answer(session, listener, packed, sizeof(packed));
	assert_complaint(put, 1, "remote-write", "failed");
}

TEST(a_missing_right_is_named, NEEDS_ONCE)
{
	make_data(4096, IBV_ACCESS_REMOTE_READ);
	assert_complaint(tool("put", serve_data().address, pattern_file(10, 2)), 1,
			 "does not allow remote-write", "its access is remote-read");
}

TEST(put_notices_a_peer_that_vanishes)
{
	const char *bytes = make_region(open_session(), 16, ACCESS_ALL, .name = "data")->addr;
	struct server server = serve_data();
	struct pipe_ends input = make_pipe();
	struct process *put =
		start_with(.argv = LIST(TOOL, "put", server.address, "-"), .stdio[0] = input.read);

	assert_sys(write(input.write, "x", 1));
	wait_until(*bytes == 'x');
	process_stop(server.process, SIGKILL);
	assert_complaint(put, 1, server.address, "lost");
}

TEST(get_notices_a_peer_that_vanishes)
{
	make_data(LONG_BYTES, ACCESS_ALL);

	struct server server = serve_data();
	struct pipe_ends output = make_pipe();
	struct process *get = start_with(.argv = LIST(TOOL, "get", server.address, "-"),
					 .stdio[1] = output.write);
	static char chunk[65536];

	close(output.write);
	assert_true(is_readable(output.read, WAIT_LIMIT_MS));
	assert_status(process_stop(server.process, SIGTERM), 0);
	while (assert_sys(read(output.read, chunk, sizeof(chunk))))
		continue;
	assert_complaint(get, 1, server.address, "lost");
}

TEST(get_with_no_listener_makes_no_file)
{
	const char *address = free_address();

	assert_complaint(tool("get", address, scratch_path("copy")), 1,
			 format("%u", port_of(address)));
	assert_false(file_exists(scratch_path("copy")));
}

TEST(get_refuses_a_peer_with_no_descriptor, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);
	struct process *get = start(TOOL, "get", rbk_listener_address(listener), "-");

	answer(session, listener, "hello", 5);
	assert_complaint(get, 1, "does not serve a region");
}

TEST(a_failed_get_keeps_the_old_file)
{
	const char *path = pattern_file(100, 2);

	assert_complaint(start_failing_get(path, 0), 1, "remote-read");
	assert_file_pattern(path, 100, 2);
	assert_false(has_temporary_file());
}

TEST(an_interrupted_get_leaves_no_file, NEEDS_ONCE)
{
	struct pipe_ends errors = make_pipe();
	int capacity = assert_sys(fcntl(errors.write, F_GETPIPE_SZ));

	/* With no room for its complaint, it stays unfinished until the signal comes. */
	assert_int_equal(write(errors.write, allocate(capacity), capacity), capacity);

	struct process *get = start_failing_get(scratch_path("copy"), errors.write);
	wait_until(has_temporary_file());
	assert_status(process_stop(get, SIGTERM), 128 + SIGTERM);
	assert_false(file_exists(scratch_path("copy")));
	assert_false(has_temporary_file());
}

struct terminal {
	int screen;
	int device;
};

static struct terminal open_terminal(void)
{
	int screen = assert_sys(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));

	assert_sys(unlockpt(screen));
	return (struct terminal){ screen, assert_sys(open(ptsname(screen),
							  O_WRONLY | O_NOCTTY | O_CLOEXEC)) };
}

TEST(progress_shows_only_on_a_terminal, NEEDS_ONCE)
{
	const char *bytes = make_region(open_session(), 65536, ACCESS_ALL, .name = "data")->addr;
	const char *const *argv = LIST(TOOL, "put", serve_data().address, "-");
	struct terminal terminal = open_terminal();
	struct pipe_ends inputs[] = { make_pipe(), make_pipe() };
	char shown[256] = "";

	/* The one with no terminal starts first and ends last, so it is as long. */
	struct process *quiet = start_with(.argv = argv, .stdio[0] = inputs[0].read);
	assert_sys(write(inputs[0].write, "x", 1));
	wait_until(*bytes == 'x');

	struct process *drawing =
		start_with(.argv = argv, .stdio = { inputs[1].read, 0, terminal.device });
	wait_until(write(inputs[1].write, "y", 1) == 1 && is_readable(terminal.screen, 50));
	assert_sys(write(inputs[0].write, "x", 1));
	close(inputs[0].write);
	close(inputs[1].write);
	assert_status(drawing, 0);
	assert_sys(read(terminal.screen, shown, sizeof(shown) - 1));
	assert_contains(shown, "\r", "B/s");
	assert_string_equal(assert_status(quiet, 0)->err, "");
}
