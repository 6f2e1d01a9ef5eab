/*
 * Registrations whose driver goes through the daemon's own mapping: all of siw's, and those that
 * page on demand.
 */
#include <sys/mman.h>

#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"

#define SHORT_MAX 40

/* Where the device lacks it, the daemons that start from now on pretend, and pin the pages. */
static uint32_t on_demand(void)
{
	if (!device_has(IBV_ACCESS_ON_DEMAND)) {
		assert_sys(
			setenv("PATH", format("%s:%s", faulty_daemon_folder(), getenv("PATH")), 1));
		assert_sys(setenv("RBK_FAULTS", "on-demand", 1));
	}
	return ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
}

static struct end end_on(const struct end *end, struct ibv_mr *mr)
{
	return (struct end){ end->session, end->qp, mr, mr->addr, describe(mr) };
}

/* siw copies up to 32 bytes from the address in the request, and not from the pinned pages. */
static void assert_short_messages_move(const struct pair *pair, struct ibv_mr *mr)
{
	struct end from = end_on(&pair->a, mr);

	for (uint32_t length = 1; length <= SHORT_MAX; length += length < 30 ? 7 : 1) {
		fill_pattern(from.bytes, length, length);
		post(&from, make_request(IBV_WR_RDMA_WRITE, &from, length, &pair->b.region));
		expect_success(from.qp->send_cq);
		post_receive(&pair->b, 0, SHORT_MAX, length);
		post(&from, make_request(IBV_WR_SEND, &from, length, NULL));
		expect_success(from.qp->send_cq);
		expect_success(pair->b.qp->recv_cq);
		assert_pattern(pair->b.bytes, length, length);
		assert_pattern(pair->b.bytes + SHORT_MAX, length, length);
	}
}

static void assert_reads(const struct pair *pair, const struct rbk_descriptor *from, void *bytes)
{
	static unsigned seed;

	fill_pattern(bytes, 8, ++seed);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair->a, from), IBV_WC_SUCCESS);
	assert_pattern(pair->a.bytes, 8, seed);
}

static void assert_window_works(struct pair *pair, struct ibv_mr *mr)
{
	uint8_t *bytes = (uint8_t *)mr->addr + 4099;
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 4099, 2000, REMOTE_READ_WRITE, NULL, &window));

	struct rbk_descriptor part = describe_window(window);
	assert_reads(pair, &part, bytes);
	assert_exposes_exactly(pair, &part, bytes, 2000);
	assert_ok(rbk_window_revoke(window));
}

/* Opens it while its own address is taken. */
static struct ibv_mr *open_elsewhere(struct rbk_session *session, uint32_t access)
{
	struct ibv_mr *mr =
		make_region(session, KEPT_BYTES, access, .name = "moved", .flags = RBK_REGION_KEEP);
	void *own = mr->addr;

	assert_ok(rbk_region_release(mr));
	assert_ptr_equal(mmap(own, KEPT_BYTES, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
			 own);
	mr = open_region(session, "moved");
	assert_ptr_not_equal(mr->addr, own);
	return mr;
}

static void assert_all_keys_work(struct pair *pair, struct ibv_mr *mr)
{
	struct rbk_descriptor shared = describe(mr);
	struct rbk_descriptor local = { .address = (uintptr_t)mr->addr, .rkey = mr->rkey };

	assert_short_messages_move(pair, mr);
	assert_window_works(pair, mr);
	/* The window's end must not have taken the mapping with it. */
	assert_short_messages_move(pair, mr);
	assert_reads(pair, &shared, mr->addr);
	assert_reads(pair, &local, mr->addr);
}

static void assert_region_and_alias_work(uint32_t access)
{
	daemon_use(start_daemon());

	struct pair pair = make_pair(NULL);

	assert_all_keys_work(&pair, make_region(pair.a.session, KEPT_BYTES, access));
	assert_all_keys_work(&pair, open_elsewhere(pair.a.session, access));
}

TEST(a_region_its_windows_and_its_alias_move_short_messages)
{
	assert_region_and_alias_work(ACCESS_ALL);
}

TEST(so_do_those_that_page_on_demand)
{
	assert_region_and_alias_work(on_demand());
}

static void assert_restart_keeps_them_working(uint32_t access)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = open_elsewhere(session, access);
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 4099, 2000, REMOTE_READ_WRITE, NULL, &window));
	broker_restart(broker, SIGKILL);
	assert_ok(rbk_ping(session));

	struct pair pair = pair_in(session);
	struct rbk_descriptor part = describe_window(window);
	assert_reads(&pair, &part, (uint8_t *)mr->addr + 4099);
	assert_all_keys_work(&pair, mr);
}

TEST(they_work_after_a_restart)
{
	assert_restart_keeps_them_working(ACCESS_ALL);
}

TEST(those_that_page_on_demand_work_after_a_restart)
{
	assert_restart_keeps_them_working(on_demand());
}

/* Else a client could name the daemon's own memory, or take the address of another's next region.
 */
TEST(an_alias_that_the_daemon_must_map_is_refused_outside_its_range)
{
	uint32_t access = driver_is("siw") ? ACCESS_ALL : on_demand();

	daemon_use(start_daemon());

	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = 4096,
			.rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS, .access = access);
	const Rbk__Region *region =
		assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)), REGION)
			->region;
	const uint64_t addresses[] = { 0, region->address + GIB, round_down((uintptr_t)&raw, MIB) };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		assert_error_reply(raw_call(raw, REQUEST(ALIAS_REGION, alias_region,
							 MESSAGE(AliasRegion, alias_region,
								 .hold = region->hold,
								 .address = addresses[i]))),
				   RBK_E_ADDRESS_TAKEN);
}

TEST(a_short_message_never_comes_from_outside_its_key, NEEDS_VERBS)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *other = make_region(pair.a.session, 64, ACCESS_ALL);
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	struct ibv_wc wc;

	fill_pattern(other->addr, 8, 1);
	request->sg_list->addr = (uintptr_t)other->addr;
	post(&pair.a, request);
	assert_ok(rbk_cq_wait(pair.a.qp->send_cq, WAIT_LIMIT_MS, &wc));
	assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	assert_true(is_zero(pair.b.bytes, 8));
}
