/* While a registration takes long: progress, cancellation, and everybody else. */
#include <pthread.h>
#include <sys/socket.h>

#include "tests/support/faulty.h"
#include "tests/support/support.h"

/* The fault holds a registration of this size in the device, until the gate is opened. */
#define HELD (8 * MIB)

static int ticket, other_ticket;

static void open_gate(void *unused)
{
	(void)unused;
	scratch_file("gate", "", 0);
}

static struct daemon *use_gated_daemon(void)
{
	assert_sys(setenv("RBK_FAULT_GATE", scratch_path("gate"), 1));

	struct daemon *daemon = use_faulty_daemon("large-registrations-wait");
	defer(open_gate, NULL);
	return daemon;
}

static void start_region(struct rbk_session *session, uint64_t length, uint32_t flags, void *data)
{
	assert_ok(rbk_region_create_async(session, length, ACCESS_ALL,
					  RBK_OPTS(rbk_region_opts, .flags = flags), data));
}

static struct rbk_event next_event(struct rbk_session *session, enum rbk_code *code)
{
	struct rbk_event *event = NULL;

	assert_ok(rbk_event_next(session, WAIT_LIMIT_MS, &event));

	struct rbk_event copy = *event;
	*code = event->error ? event->error->code : RBK_OK;
	rbk_event_free(event);
	return copy;
}

static struct rbk_event await_end(struct rbk_session *session, enum rbk_code expected)
{
	struct rbk_event event;
	enum rbk_code code;

	do
		event = next_event(session, &code);
	while (event.type == RBK_EVENT_REGION_PROGRESS);
	assert_int_equal(event.type, expected ? RBK_EVENT_REGION_FAILED : RBK_EVENT_REGION_READY);
	assert_int_equal(code, expected);
	return event;
}

static void assert_no_event(struct rbk_session *session)
{
	struct rbk_event *event;

	assert_ok(rbk_ping(session));
	assert_int_equal(rbk_event_next(session, 0, &event), -EAGAIN);
}

static void open_held(void *unused)
{
	(void)unused;
	open_region(open_session(), "held");
}

TEST(a_window_ends_at_once_while_another_holder_registers_its_region)
{
	struct daemon *daemon = use_gated_daemon();
	struct rbk_session *session = open_session();
	struct rbk_window *window;

	open_gate(NULL);

	struct ibv_mr *mr = make_region(session, HELD, ACCESS_ALL, .name = "held");
	struct pair pair = { make_end(open_session(), NULL), make_end(session, NULL) };
	struct rbk_descriptor remote;

	connect_ends(&pair.a, &pair.b);
	assert_ok(rbk_window_create(mr, 0, 8, REMOTE_ALL, NULL, &window));
	assert_ok(rbk_window_describe(window, &remote));
	assert_sys(unlink(scratch_path("gate")));

	struct process *second = start_with(.function = open_held);
	wait_until(strstr(strstr(daemon_log(daemon), "is held") + 1, "is held"));
	assert_ok(rbk_window_revoke(window));
	assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &remote);
	assert_false(process_has_ended(second));
	open_gate(NULL);
	assert_status(process_wait(second), 0);
}

TEST(a_daemon_that_is_killed_while_it_ends_a_session_has_confirmed_nothing)
{
	struct daemon *daemon = use_gated_daemon();
	struct end end = make_end(open_session(), NULL);

	start_region(end.session, HELD, 0, NULL);
	wait_until(strstr(daemon_log(daemon), "is held"));

	pid_t keeper = (pid_t)daemon_status(daemon)->keeper_pid;
	assert_sys(kill(daemon->process->pid, SIGTERM));
	await_end(end.session, RBK_E_SESSION_LOST);
	assert_sys(kill(keeper, SIGKILL));
	process_stop(daemon->process, SIGKILL);
	assert_refused(rbk_region_release(end.mr), ECONNRESET, RBK_E_SESSION_LOST,
		       "may still have access");
}

static void await_progress(struct rbk_session *session, void *data, uint64_t total)
{
	for (uint64_t done = 0; done < total;) {
		const struct rbk_event *event = expect_event(session, RBK_EVENT_REGION_PROGRESS);

		assert_ptr_equal(event->user_data, data);
		assert_int_equal(event->bytes_total, total);
		assert_in_range(event->bytes_done, done, total);
		done = event->bytes_done;
	}
}

TEST(progress_rises_to_the_total_and_ends_with_the_region)
{
	use_gated_daemon();
	struct rbk_session *session = open_session();

	start_region(session, HELD + 1, RBK_REGION_PROGRESS, &ticket);
	await_progress(session, &ticket, HELD + 1);
	open_gate(NULL);
	assert_int_equal(await_end(session, RBK_OK).mr->length, HELD + 1);
	assert_no_event(session);
}

TEST(progress_comes_only_when_asked_and_does_not_pile_up, NEEDS_ONCE)
{
	struct daemon *daemon = use_gated_daemon();
	struct rbk_session *quiet = open_session(), *busy = open_session(), *clock = open_session();
	struct ibv_mr *mr;

	start_region(quiet, HELD, 0, NULL);
	start_region(busy, HELD, RBK_REGION_PROGRESS, NULL);
	start_region(clock, HELD, RBK_REGION_PROGRESS, NULL);
	for (unsigned i = 0; i < 5; i++)
		expect_event(clock, RBK_EVENT_REGION_PROGRESS);
	assert_no_event(quiet);
	/* This reads the reports, and the pause keeps new ones away. */
	assert_ok(rbk_ping(busy));
	daemon_pause(daemon);

	unsigned reports = 0;
	for (struct rbk_event *event; rbk_event_next(busy, 0, &event) == 0; reports++)
		rbk_event_free(event);
	daemon_resume(daemon);
	/* One more may have come between the two. */
	assert_in_range(reports, 1, 2);
	assert_refused(rbk_region_create(quiet, 1, 0,
					 RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_PROGRESS),
					 &mr),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "flags");
	open_gate(NULL);
}

TEST(cancel_ends_the_creations_with_that_user_data)
{
	struct daemon *daemon = use_gated_daemon();
	struct rbk_session *session = open_session();

	start_region(session, HELD, 0, &ticket);
	process_await_output(daemon->process, "a registration is held");
	start_region(session, HELD, 0, &ticket);
	start_region(session, HELD, 0, &other_ticket);
	assert_ok(rbk_region_cancel(session, &ticket));
	assert_ok(rbk_ping(session));
	open_gate(NULL);
	for (unsigned i = 0; i < 3; i++) {
		enum rbk_code code;
		struct rbk_event event = next_event(session, &code);

		assert_int_equal(code, event.user_data == &ticket ? RBK_E_CANCELLED : RBK_OK);
	}
	assert_int_equal(daemon_status(daemon)->pinned_bytes, HELD);
}

TEST(a_late_cancel_changes_nothing, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();

	start_region(session, 1, 0, &ticket);

	struct ibv_mr *mr = await_end(session, RBK_OK).mr;
	assert_ok(rbk_region_cancel(session, &ticket));
	assert_no_event(session);
	assert_ok(rbk_region_release(mr));
}

#define TIMEOUT_MS 2000

/* Each of these gives the code that it ended with. */
static void *open_afresh(void *session)
{
	struct ibv_mr *mr;

	rbk_region_open(session, "large", RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_FRESH_RKEY),
			&mr);
	return (void *)(uintptr_t)rbk_last_error()->code;
}

static void *try_delete(void *session)
{
	rbk_region_delete(session, "large");
	return (void *)(uintptr_t)rbk_last_error()->code;
}

static void *try_unshare(void *session)
{
	rbk_region_unshare(session, "large", "61001");
	return (void *)(uintptr_t)rbk_last_error()->code;
}

static void *create_large(void *session)
{
	struct ibv_mr *mr;

	rbk_region_create(session, HELD, 0, NULL, &mr);
	return (void *)(uintptr_t)rbk_last_error()->code;
}

/* The daemon runs 8 of these, and would stop reading, even pings, once 64 were waiting. */
static void *create_batch(void *session)
{
	uint64_t lengths[80];
	struct ibv_mr *mrs[ARRAY_SIZE(lengths)];

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		lengths[i] = i < 8 ? HELD : MIB / 4;
	rbk_region_create_batch(session, ARRAY_SIZE(lengths), lengths, 0, NULL, mrs);
	return (void *)(uintptr_t)rbk_last_error()->code;
}

TEST(slow_calls_outwait_the_timeout_while_the_daemon_answers, NEEDS_ONCE)
{
	void *(*const calls[])(void *) = { open_afresh, try_delete, try_unshare, create_large,
					   create_batch };
	const enum rbk_code endings[] = { RBK_OK, RBK_E_IN_USE, RBK_E_INVALID_ARGUMENT, RBK_OK,
					  RBK_OK };
	struct daemon *daemon = use_gated_daemon();
	struct rbk_session *session = open_session(.timeout_ms = TIMEOUT_MS);
	pthread_t threads[ARRAY_SIZE(calls)];
	void *code;

	open_gate(NULL);
	assert_ok(rbk_region_release(
		make_region(open_session(), HELD, 0, .name = "large", .flags = RBK_REGION_KEEP)));
	assert_sys(unlink(scratch_path("gate")));

	size_t logged = strlen(daemon_log(daemon));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, calls[i], session), 0);
		wait_until(strstr(daemon_log(daemon) + logged, "a registration is held"));
	}

	uint64_t overdue_ms = monotonic_ms() + TIMEOUT_MS * 5 / 4;
	wait_until(monotonic_ms() > overdue_ms);
	open_gate(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_int_equal(pthread_join(threads[i], &code), 0);
		assert_int_equal((uintptr_t)code, endings[i]);
	}
	daemon_pause(daemon);
	assert_refused(rbk_region_delete(session, "large"), ETIMEDOUT, RBK_E_TIMEOUT);
	daemon_resume(daemon);
}

static void ask_for_region(void *length)
{
	make_region(open_session(), *(uint64_t *)length, ACCESS_ALL);
}

static int listen_as_service_manager(void)
{
	int fd = assert_sys(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	struct sockaddr_un address;

	assert_int_equal(wire_socket_address(scratch_path(""), "notify", &address), 0);
	assert_sys(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	assert_sys(setenv("NOTIFY_SOCKET", address.sun_path, 1));
	assert_sys(setenv("WATCHDOG_USEC", "1500000", 1));
	return fd;
}

/* Reads all that has come. */
static bool has_heartbeat(int fd)
{
	char message[512];
	bool found = false;

	for (ssize_t length; (length = recv(fd, message, sizeof(message), 0)) > 0;)
		found |= !!memmem(message, (size_t)length, "WATCHDOG=1", strlen("WATCHDOG=1"));
	return found;
}

TEST(the_watchdog_is_fed_meanwhile, NEEDS_ONCE)
{
	int manager = listen_as_service_manager();
	struct daemon *daemon = use_gated_daemon();

	start_region(open_session(), HELD, 0, NULL);
	process_await_output(daemon->process, "a registration is held");
	has_heartbeat(manager);
	wait_until(has_heartbeat(manager));
	close(manager);
}

TEST(others_are_served_and_a_killed_askers_memory_is_released)
{
	struct daemon *daemon = use_gated_daemon();
	uint64_t length = HELD;
	struct process *asker = start_with(.function = ask_for_region, .argument = &length);

	process_await_output(daemon->process, "a registration is held");

	struct pair pair = make_pair(NULL);
	assert_data_moves(&pair);
	assert_false(process_has_ended(asker));
	process_stop(asker, SIGKILL);
	assert_ok(rbk_region_release(make_region(pair.a.session, 1, 0)));

	/* Its pages stay charged for as long as the device may have them. */
	uint64_t pinned = daemon_status(daemon)->pinned_bytes;
	assert_true(pinned > HELD);
	open_gate(NULL);
	wait_until(daemon_status(daemon)->pinned_bytes == pinned - HELD);
	assert_int_equal(daemon_status(daemon)->regions, 2);
}

/* What a guest can spare, and populate in a few seconds. */
static uint64_t large_length(void)
{
	return test_offers() & NEEDS_GUEST ? 256 * MIB : GIB;
}

static struct daemon *use_roomy_daemon(void)
{
	struct daemon *daemon = start_daemon(.config = "[broker]\nmax-pinned = 2 GiB\n"
						       "[default]\nmax-pinned = 2 GiB\n");

	daemon_use(daemon);
	return daemon;
}

static uint64_t shared_bytes(const struct daemon *daemon)
{
	return status_number(daemon->process->pid, "RssShmem") * KIB;
}

TEST(a_small_request_overtakes_a_large_one_that_is_then_cancelled, NEEDS_ONCE)
{
	struct daemon *daemon = use_roomy_daemon();
	struct rbk_session *asker = open_session(), *other = open_session();

	assert_ok(rbk_region_release(make_region(other, 1, 0)));
	start_region(asker, large_length(), RBK_REGION_PROGRESS, &ticket);
	expect_event(asker, RBK_EVENT_REGION_PROGRESS);
	assert_ok(rbk_region_release(make_region(other, 1, 0)));
	assert_ok(rbk_region_cancel(asker, &ticket));
	await_end(asker, RBK_E_CANCELLED);
	assert_int_equal(daemon_status(daemon)->pinned_bytes, 0);
}

TEST(pages_populated_for_a_killed_asker_are_released, NEEDS_ONCE)
{
	struct daemon *daemon = use_roomy_daemon();
	uint64_t length = large_length();
	struct process *asker = start_with(.function = ask_for_region, .argument = &length);

	wait_until(shared_bytes(daemon) > HELD);
	assert_int_equal(process_stop(asker, SIGKILL)->status, 128 + SIGKILL);
	wait_until(daemon_status(daemon)->pinned_bytes == 0 && shared_bytes(daemon) < MIB);
}
