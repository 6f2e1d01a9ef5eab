/* rdmabrokerctl top */
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"

#define CONFIG                                                                                     \
	"[domain small]\nusers = %u\nmax-regions = 4\n"                                            \
	"[domain web-with-a-name-that-is-too-long-for-a-narrow-terminal]\nusers = %u\n"
#define LONG_NAME "web-with-a-name-that-is-too-long-for-a-narrow-terminal"

/* New sessions are in "small". */
static struct broker *start_with_domains(void)
{
	return start_broker(.config = format(CONFIG, geteuid(), geteuid()));
}

static const char *first_of(json_object *frame)
{
	return json_text(json_item(frame, "domains", 0), "name");
}

TEST(shows_each_domains_use_in_the_order_asked_for, NEEDS_LOCAL | NEEDS_ONCE)
{
	start_with_domains();

	struct rbk_session *small = open_session();
	for (int i = 0; i < 3; i++)
		make_region(small, 64 * KIB, IBV_ACCESS_LOCAL_WRITE);
	make_region(open_session(.domain = LONG_NAME), MIB, IBV_ACCESS_LOCAL_WRITE);

	const char *text = tool_ok("top", "--count", "1")->out;
	assert_contains(text, "sessions 2, regions 4", ("\n" LONG_NAME " "), "192 KiB",
			"regions  75%");
	assert_lacks(text, "\033");

	json_object *frame = tool_json("top", "--count", "1");
	assert_string_equal(first_of(frame), LONG_NAME);
	assert_int_equal(json_number(json_item(frame, "domains", 0), "pinned"), MIB);
	json_member(json_item(frame, "domains", 0), "refusals_per_second", json_type_null);
	assert_string_equal(first_of(tool_json("top", "--count", "1", "--sort", "regions")),
			    "small");
	assert_int_equal(
		json_count(tool_json("top", "--count", "1", "--domain", "small"), "domains"), 1);

	assert_complaint(tool("top", "--sort", "size"), 2, "PINNED");
	assert_complaint(tool("top", "--runtime-dir", scratch_path("")), 1, "no-daemon");
}

/* The rates of "small" in the next frame that top prints. */
static json_object *next_rates(FILE *frames)
{
	char line[4096];

	assert_non_null(fgets(line, sizeof(line), frames));
	return json_find(json_parse(line), "domains", "name", "small");
}

static double rate(json_object *row, const char *key)
{
	return json_object_get_double(json_object_object_get(row, key));
}

/* It makes one more read. A sample can fall between the counts of a request and of its bytes. */
static bool shows_reads(FILE *frames, const struct end *end, const struct rbk_descriptor *remote)
{
	assert_ok(rbk_post_read(end->qp, 1, end->mr, end->bytes, 1000, remote, 0));
	expect_success(end->qp->send_cq);

	json_object *row = next_rates(frames);
	double ops = rate(row, "ops_per_second");
	return ops > 0 && (int)(rate(row, "bytes_per_second") / ops + 0.5) == 1000;
}

TEST(rates_follow_the_counters_through_a_restart, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = start_with_domains();
	struct pipe_ends output = make_pipe();
	struct process *top = start_with(.argv = LIST(TOOL, "top", "--json", "--interval", "0.05"),
					 .stdio[STDOUT_FILENO] = output.write);
	FILE *frames = fdopen(output.read, "r");
	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_READ_WRITE));

	close(output.write);
	wait_until(shows_reads(frames, &pair.a, &pair.b.region));
	wait_until(rate(next_rates(frames), "bytes_per_second") == 0);

	broker_end(broker, SIGKILL);
	process_await_output(top, "waiting for the daemon");
	broker_start(broker);
	wait_until(!json_object_object_get(next_rates(frames), "refusals_per_second"));
	assert_status(tool("delete", "missing"), 1);
	wait_until(rate(next_rates(frames), "refusals_per_second") > 0);
	assert_status(process_stop(top, SIGINT), 0);
	fclose(frames);
}

static bool shows_device_traffic(FILE *frames, const struct pair *pair)
{
	char line[4096];

	assert_data_moves(pair);
	assert_non_null(fgets(line, sizeof(line), frames));

	json_object *device = json_item(json_parse(line), "devices", 0);
	return rate(device, "sent_bytes_per_second") > 0 &&
	       rate(device, "received_bytes_per_second") > 0;
}

TEST(shows_the_bytes_that_the_device_counts, NEEDS_DIRECT)
{
	struct pair pair = make_pair(NULL);

	if (!file_exists(format("/sys/class/infiniband/%s/ports/1/hw_counters/sent_bytes",
				device_info(pair.a.session).name)))
		test_not_applicable("the device counts no bytes");

	struct pipe_ends output = make_pipe();
	struct process *top = start_with(.argv = LIST(TOOL, "top", "--json", "--interval", "0.05"),
					 .stdio[STDOUT_FILENO] = output.write);
	FILE *frames = fdopen(output.read, "r");

	close(output.write);
	wait_until(shows_device_traffic(frames, &pair));
	assert_status(process_stop(top, SIGINT), 0);
	fclose(frames);
	assert_contains(tool_ok("top", "--count", "1")->out,
			"\neach second: ", " sends -, receives -\n");
}

struct terminal {
	int master;
	int slave;
	struct termios settings;
	char seen[64 * KIB];
	size_t length;
};

static void resize(struct terminal *terminal, unsigned short columns)
{
	assert_sys(ioctl(terminal->master, TIOCSWINSZ,
			 &(struct winsize){ .ws_row = 10, .ws_col = columns }));
}

static bool has_shown(struct terminal *terminal, const char *text)
{
	if (is_readable(terminal->master, 0))
		terminal->length +=
			(size_t)assert_sys(read(terminal->master, terminal->seen + terminal->length,
						sizeof(terminal->seen) - 1 - terminal->length));
	terminal->seen[terminal->length] = '\0';
	return strstr(terminal->seen, text);
}

static struct process *start_on(struct terminal *terminal, const char *kind)
{
	terminal->length = 0;
	return start_with(.argv = LIST(TOOL, "top", "--interval", "1000"),
			  .env = LIST(format("TERM=%s", kind), "LINES", "COLUMNS"),
			  .stdio = { terminal->slave, terminal->slave });
}

static void assert_restored(struct terminal *terminal)
{
	struct termios now;

	/* The first screen and the cursor. */
	wait_until(has_shown(terminal, "\033[?1049l") && has_shown(terminal, "\033[?25h"));
	assert_sys(tcgetattr(terminal->slave, &now));
	assert_int_equal(now.c_lflag, terminal->settings.c_lflag);
	assert_int_equal(now.c_oflag, terminal->settings.c_oflag);
}

TEST(fits_the_terminal_and_leaves_it_as_it_was, NEEDS_LOCAL | NEEDS_ONCE)
{
	static struct terminal terminal;

	start_with_domains();
	terminal.master = assert_sys(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
	assert_sys(unlockpt(terminal.master));
	terminal.slave = assert_sys(open(ptsname(terminal.master), O_RDWR | O_NOCTTY | O_CLOEXEC));
	assert_sys(tcgetattr(terminal.slave, &terminal.settings));
	resize(&terminal, 80);

	struct process *top = start_on(&terminal, "xterm");
	wait_until(has_shown(&terminal, "q quit"));
	assert_contains(terminal.seen, "ERR/S", "web-with");
	assert_lacks(terminal.seen, "narrow-terminal");
	resize(&terminal, 140);
	/* It is not this terminal's foreground process, which the kernel would tell. */
	wait_until(kill(top->pid, SIGWINCH) == 0 && has_shown(&terminal, "narrow-terminal"));
	assert_sys(write(terminal.master, "q", 1));
	assert_status(process_wait(top), 0);
	assert_restored(&terminal);

	top = start_on(&terminal, "xterm");
	wait_until(has_shown(&terminal, "q quit"));
	assert_status(process_stop(top, SIGTERM), 0);
	assert_restored(&terminal);

	top = start_on(&terminal, "unheard-of");
	wait_until(has_shown(&terminal, LONG_NAME));
	assert_lacks(terminal.seen, "\033");
	assert_status(process_stop(top, SIGINT), 0);
}
