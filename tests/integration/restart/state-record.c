/* State records that are damaged, of a later release, or of an earlier one. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "tests/integration/region/kept-helpers.h"
#include "tests/integration/unreliable/datagram-helpers.h"
#include "tests/support/broker.h"

#define SLOT_SIZE 512
#define VERSION_OFFSET 8
#define EPOCH_OFFSET 16

static off_t find_in_record(int fd, const char *text)
{
	char slot[SLOT_SIZE];

	for (off_t at = 0; pread(fd, slot, sizeof(slot), at) == sizeof(slot); at += SLOT_SIZE) {
		const char *found = memmem(slot, sizeof(slot), text, strlen(text));

		if (found)
			return at + (found - slot);
	}
	fail_test("the record does not have \"%s\"", text);
}

static struct ibv_mr *open_recovered(uint64_t id)
{
	return open_region(open_session(.flags = RBK_OPEN_ADMIN, .domain = "root"),
			   format("recovered-%" PRIu64, id));
}

/* Overwrites one byte, at `offset` from the text, between two daemons. */
static void assert_recovers(const char *text, off_t offset, const char *complaint)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	int record = broker_record(broker);

	leave_kept(session, "cache");

	uint64_t id = region_info(open_region(session, "cache")).id;
	broker_end(broker, SIGKILL);
	assert_sys(pwrite(record, "\x7f", 1, find_in_record(record, text) + offset));
	broker_start(broker);
	assert_contains(daemon_log(broker->daemon), complaint, format("recovered-%" PRIu64, id));
	assert_pattern(open_recovered(id)->addr, KEPT_BYTES, 1);

	/* New objects take no id that is in use, and the record is sound again. */
	assert_true(region_info(keep(open_session(), "new")).id > id);
	broker_restart(broker, SIGKILL);
	assert_lacks(daemon_log(broker->daemon), "state record");
	assert_pattern(open_recovered(id)->addr, KEPT_BYTES, 1);
	open_region(open_session(), "new");
}

TEST(a_damaged_slot_is_logged_and_its_region_recovered)
{
	assert_recovers("cache", 0, "1 of its entries cannot be read");
}

TEST(a_damaged_header_is_logged_and_regions_are_recovered)
{
	assert_recovers("RBKSTATE", EPOCH_OFFSET, "state record is damaged");
}

TEST(a_later_version_is_logged_and_regions_are_recovered, NEEDS_ONCE)
{
	assert_recovers("RBKSTATE", VERSION_OFFSET, "state record is too new");
}

TEST(the_sessions_of_a_lost_record_are_told, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();

	make_region(session, PAGE, ACCESS_ALL);
	broker_end(broker, SIGKILL);
	assert_sys(ftruncate(keeper_get(broker->dir, STORE_STATE, 0), 5));
	broker_start(broker);
	assert_contains(expect_event(session, RBK_EVENT_SESSION_LOST)->error->message, "restarted");
	assert_int_equal(daemon_status(broker->daemon)->fd_store_used, 1);
}

TEST(a_qp_without_an_entry_leaves_its_groups_and_ends, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 8);
	struct ibv_qp *qp = make_qp(session, .type = IBV_QPT_UD, .send_cq = cq, .qkey = 0x7654321);
	const char *qkey_as_varint = "\xa1\x86\x95\x3b";
	union ibv_gid group = group_gid(1);
	int record = broker_record(broker);

	assert_ok(rbk_qp_attach(qp, &group, GROUP_LID));
	broker_end(broker, SIGKILL);
	assert_sys(pwrite(record, "\x7f", 1, find_in_record(record, qkey_as_varint)));
	broker_start(broker);
	assert_ok(rbk_qp_destroy(qp));
	/* The kernel would refuse this if it still had the QP. */
	assert_ok(rbk_cq_destroy(cq));
}

/* A fixture has the id of its kept region, and then each slot in hex, without its final zeros. */
static void write_fixture(const char *path, int record, uint64_t id)
{
	FILE *file = fopen(path, "we");
	uint8_t slot[SLOT_SIZE];

	assert_non_null(file);
	fprintf(file, "%" PRIu64 "\n", id);
	for (off_t at = 0; pread(record, slot, sizeof(slot), at) == sizeof(slot); at += SLOT_SIZE) {
		for (size_t i = 0; i == 0 || !is_zero(slot + i, sizeof(slot) - i); i++)
			fprintf(file, "%02x", slot[i]);
		fputc('\n', file);
	}
	assert_sys(fclose(file));
}

struct fixture {
	uint64_t id;
	int record;
	int memory;
};

static struct fixture load_version_1(void)
{
	char *text = read_file(source_path("tests/integration/restart/state-record-1.hex"), NULL);
	uint64_t id = strtoull(strsep(&text, "\n"), NULL, 10);
	int record = assert_sys(memfd_create("record", MFD_CLOEXEC));
	int memory = make_memfd(KEPT_BYTES, F_SEAL_SHRINK | F_SEAL_GROW);

	if (PAGE != 4096)
		test_skip("the fixture is of a machine with 4 KiB pages");
	assert_sys(pwrite(memory, make_pattern(KEPT_BYTES, 1), KEPT_BYTES, 0));
	while (text && *text) {
		const char *line = strsep(&text, "\n");
		uint8_t slot[SLOT_SIZE] = { 0 };

		for (size_t i = 0; i < MIN(strlen(line) / 2, sizeof(slot)); i++)
			slot[i] = (uint8_t)strtoul((char[]){ line[2 * i], line[2 * i + 1], 0 },
						   NULL, 16);
		assert_int_equal(write(record, slot, sizeof(slot)), sizeof(slot));
	}
	return (struct fixture){ id, record, memory };
}

/* Its holder was alive when the record was taken, and is gone now. */
static void assert_fixture_state(const struct broker *broker, unsigned entries)
{
	assert_contains(daemon_log(broker->daemon), format("took over %u of %u", entries, entries));

	struct ibv_mr *mr = keep(open_session(), "cache");
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_true(has_flag(mr, RBK_REGION_UNCLEAN));
	assert_int_equal(describe(open_shared(open_session(.domain = "guest"), "cache")).access,
			 IBV_ACCESS_REMOTE_READ);
}

static void die_with_fixture_state(void *id)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = keep(session, "cache", .linger_ms = HOUR_MS);
	struct rbk_window *window;

	*(uint64_t *)id = region_info(mr).id;
	fill_pattern(mr->addr, KEPT_BYTES, 1);
	assert_ok(rbk_region_share(session, "cache", "guest", RBK_SHARE_READ_ONLY));
	assert_ok(rbk_window_create(mr, 8, 16, IBV_ACCESS_REMOTE_READ, NULL, &window));
	puts("made");
	fflush(stdout);
	pause();
}

/* With RBK_TEST_FIXTURE=FILE, this also writes the fixture for a new version. */
TEST(the_present_version_loads, NEEDS_ONCE)
{
	struct broker *broker = start_broker(.device = "local", .config = three_domains());
	uint64_t *id = allocate_shared(sizeof(*id));
	struct process *client = start_with(.function = die_with_fixture_state, .argument = id);
	const char *path = getenv("RBK_TEST_FIXTURE");

	process_await_output(client, "made");
	broker_end(broker, SIGKILL);
	process_stop(client, SIGKILL);
	if (path)
		write_fixture(path, keeper_get(broker->dir, STORE_STATE, 0), *id);
	assert_fixture_state(broker_start(broker), 11);
}

/* Never make the fixture anew: every later release must read this one. */
TEST(version_1_still_loads, NEEDS_ONCE)
{
	struct broker *broker = make_broker(.device = "local", .config = three_domains());
	struct fixture fixture = load_version_1();

	start_keeper(broker->dir);
	keeper_put(broker->dir, STORE_KEPT, fixture.id, fixture.memory);
	keeper_put(broker->dir, STORE_STATE, 0, fixture.record);
	assert_fixture_state(broker_start(broker), 7);

	/* From then on its domains have definitions, although its entries name none. */
	struct ibv_mr *mr;
	broker_configure(broker, format("[domain owner]\nusers = %u\n[domain guest]\ngroups = %u",
					geteuid(), getegid()));
	broker_restart(broker, SIGKILL);
	assert_pattern(open_region(open_session(), "cache")->addr, KEPT_BYTES, 1);
	assert_int_equal(try_shared(open_session(.domain = "guest"), "cache", &mr), -ENOENT);
	broker_configure(broker, format("[domain owner]\ngroups = %u", getegid()));
	broker_restart(broker, SIGKILL);
	assert_int_equal(rbk_region_open(open_session(), "cache", NULL, &mr), -ENOENT);
}

TEST(version_1_keeps_its_shares_through_a_bad_configuration, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = make_broker(.config = "[default]\nmax-pined = 1\n");
	struct fixture fixture = load_version_1();

	start_keeper(broker->dir);
	keeper_put(broker->dir, STORE_KEPT, fixture.id, fixture.memory);
	keeper_put(broker->dir, STORE_STATE, 0, fixture.record);
	broker_start(broker);
	broker_configure(broker, three_domains());
	run_ok("rdmabrokerctl", "reload");
	assert_fixture_state(broker, 7);
}

/* As systemd starts the daemon that follows release 0.1.0. */
static void take_over_and_die(const struct broker *broker, const struct fixture *fixture)
{
	const char *command =
		format("LISTEN_PID=$$ LISTEN_FDS=2 LISTEN_FDNAMES=state-0:kept-%" PRIu64
		       " exec rdmabrokerd --device local --runtime-dir %s --config %s"
		       " 3<>/proc/%d/fd/%d 4<>/proc/%d/fd/%d",
		       fixture->id, broker->dir, broker->config_path, getpid(), fixture->record,
		       getpid(), fixture->memory);
	struct process *daemon = start("sh", "-c", command);

	process_await_output(daemon, "ready in");
	assert_contains(daemon->err, "moved 2 fds");
	process_stop(daemon, SIGKILL);
}

TEST(what_the_fd_store_holds_moves_to_the_keeper, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = make_broker(.device = "local", .config = three_domains());
	struct fixture fixture = load_version_1();
	int other = make_memfd(KEPT_BYTES, F_SEAL_SHRINK | F_SEAL_GROW);

	/* The keeper still has a region of that id, from before a return to the old release. */
	assert_sys(pwrite(other, make_pattern(KEPT_BYTES, 2), KEPT_BYTES, 0));
	start_keeper(broker->dir);
	keeper_put(broker->dir, STORE_KEPT, fixture.id, other);
	take_over_and_die(broker, &fixture);
	/* As if the first had died before systemd let go. */
	take_over_and_die(broker, &fixture);
	assert_int_equal(keeper_count(broker->dir, STORE_KEPT), 2);
	broker_start(broker);
	assert_pattern(open_region(open_session(), "cache")->addr, KEPT_BYTES, 1);
	assert_pattern(open_recovered(fixture.id + (1ULL << 48))->addr, KEPT_BYTES, 2);
}
