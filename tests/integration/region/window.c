/* Windows: parts of a region with their own rkey, rights and lifetime. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/memory.h"
#include "tests/support/support.h"

#define STREAM_BYTES 8192
#define STREAM_DEPTH 8

struct window {
	struct rbk_window *handle;
	struct rbk_descriptor remote;
};

/* Fields of rbk_window_opts may follow. */
#define make_window(mr, offset, length, access, ...)                                               \
	make_window_with(mr, offset, length, access, RBK_OPTS(rbk_window_opts, __VA_ARGS__))

static struct window make_window_with(struct ibv_mr *mr, uint64_t offset, uint64_t length,
				      uint32_t access, const struct rbk_window_opts *opts)
{
	struct window window;

	assert_ok(rbk_window_create(mr, offset, length, access, opts, &window.handle));
	assert_ok(rbk_window_describe(window.handle, &window.remote));
	return window;
}

TEST(exposes_only_its_range_under_its_own_rkey)
{
	struct pair pair = make_pair(NULL);
	struct window window = make_window(pair.b.mr, 4001, 5003, IBV_ACCESS_REMOTE_WRITE);

	assert_int_not_equal(window.remote.rkey, pair.b.region.rkey);
	assert_int_equal(window.remote.address, pair.b.region.address + 4001);
	assert_exposes_exactly(&pair, &window.remote, pair.b.bytes + 4001, 5003);
	assert_true(is_zero(pair.b.bytes, 4001));
	assert_true(is_zero(pair.b.bytes + 9004, END_BYTES - 9004));
}

TEST(on_an_imported_range_counts_from_the_regions_start)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = import_region(pair.b.session, make_memfd(20000, F_SEAL_SHRINK), 4001,
					  9000, ACCESS_ALL);
	struct window window = make_window(mr, 200, RBK_TO_END, IBV_ACCESS_REMOTE_WRITE);

	assert_exposes_exactly(&pair, &window.remote, (uint8_t *)mr->addr + 200, 8800);
}

TEST(allows_exactly_its_rights)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	static const uint32_t rights[] = { IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
					   IBV_ACCESS_REMOTE_ATOMIC };
	size_t count = ARRAY_SIZE(rights) - !device_has(IBV_ACCESS_REMOTE_ATOMIC);
	struct pair pair = make_pair(NULL);

	for (size_t granted = 0; granted < count; granted++) {
		struct window window = make_window(pair.b.mr, 64, 64, rights[granted]);

		assert_int_equal(window.remote.access, rights[granted]);
		assert_int_equal(attempt(opcodes[granted], &pair.a, &window.remote),
				 IBV_WC_SUCCESS);
		for (size_t i = 0; i < count; i++)
			if (i != granted)
				assert_denied(&pair, opcodes[i], &window.remote);
	}
}

TEST(a_right_that_its_region_lacks_is_refused_by_name, NEEDS_ONCE)
{
	struct ibv_mr *mr =
		make_region(open_session(), 64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	struct rbk_window *window = NULL;

	assert_refused(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_WRITE, NULL, &window), EACCES,
		       RBK_E_ACCESS_TOO_WIDE, "remote-write");
	assert_refused(rbk_window_create(mr, 0, 8, IBV_ACCESS_LOCAL_WRITE, NULL, &window), EINVAL,
		       RBK_E_ACCESS_UNKNOWN, "local-write");
	assert_null(window);
	assert_ok(rbk_region_release(mr));
}

TEST(a_range_outside_its_region_is_refused, NEEDS_ONCE)
{
	static const struct {
		uint64_t offset, length;
	} ranges[] = {
		{ 0, 0 },
		{ 0, 1001 },
		{ 999, 2 },
		{ 1000, RBK_TO_END },
		{ 4 * GIB, 8 },
		{ UINT64_MAX - 3, 8 },
		{ 8, UINT64_MAX - 3 },
	};
	struct ibv_mr *mr = make_region(open_session(), 1000, ACCESS_ALL);
	struct rbk_window *window;

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		assert_refused(rbk_window_create(mr, ranges[i].offset, ranges[i].length, REMOTE_ALL,
						 NULL, &window),
			       EINVAL, RBK_E_BAD_RANGE);
	assert_ok(rbk_region_release(mr));
}

TEST(revoking_one_leaves_its_region_and_other_windows)
{
	struct pair pair = make_pair(NULL);
	struct window revoked = make_window(pair.b.mr, 0, 64, REMOTE_ALL);
	struct window other = make_window(pair.b.mr, 0, 64, REMOTE_ALL);

	assert_write_lands(&pair, &revoked.remote, 0, pair.b.bytes);
	assert_ok(rbk_window_revoke(revoked.handle));
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &revoked.remote);
	assert_write_lands(&pair, &other.remote, 0, pair.b.bytes);
	assert_data_moves(&pair);
}

TEST(ends_with_an_event_when_its_lifetime_is_over)
{
	struct pair pair = make_pair(NULL);
	struct window lasting =
		make_window(pair.b.mr, 0, 64, REMOTE_ALL, .lifetime_ms = 1ULL << 32);
	uint64_t since = monotonic_ms();
	struct window brief =
		make_window(pair.b.mr, 0, 64, REMOTE_ALL, .lifetime_ms = 60, .user_data = &pair);
	struct rbk_event *event = expect_event(pair.b.session, RBK_EVENT_WINDOW_ENDED);

	/* The daemon's clock may be a coarse one. */
	assert_true(monotonic_ms() - since >= 50);
	assert_ptr_equal(event->window, brief.handle);
	assert_ptr_equal(event->user_data, &pair);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &brief.remote);
	assert_write_lands(&pair, &lasting.remote, 0, pair.b.bytes);
	assert_ok(rbk_window_revoke(brief.handle));
}

struct stream {
	const struct end *from;
	struct ibv_send_wr *request;
	atomic_uint completed;
};

/* Keeps writes in flight until the peer refuses one. */
static void *write_until_refused(void *argument)
{
	struct stream *stream = argument;
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	for (int i = 0; i < STREAM_DEPTH; i++)
		post(stream->from, stream->request);
	for (;;) {
		assert_ok(rbk_cq_wait(stream->from->qp->send_cq, WAIT_LIMIT_MS, &wc));
		if (wc.status != IBV_WC_SUCCESS)
			break;
		stream->completed++;
		/* This may fail, as the QP may already be in the error state. */
		(void)ibv_post_send(stream->from->qp, stream->request, &bad);
	}
	/* siw blames a write that it is still sending when the peer ends the connection. */
	if (!is_access_error(wc.status) && !(driver_is("siw") && wc.status == IBV_WC_LOC_QP_OP_ERR))
		fail_test("the stream ended with \"%s\"", ibv_wc_status_str(wc.status));
	return NULL;
}

TEST(no_byte_changes_after_a_revoke_under_streaming_writes)
{
	struct pair pair = make_pair(NULL);

	memset(pair.a.bytes, 0xff, STREAM_BYTES);
	for (int round = 0; round < 8; round++) {
		struct window window = make_window(pair.b.mr, 0, STREAM_BYTES, REMOTE_ALL);
		struct stream stream = { .from = &pair.a,
					 .request = make_request(IBV_WR_RDMA_WRITE, &pair.a,
								 STREAM_BYTES, &window.remote) };
		pthread_t writer;

		assert_int_equal(pthread_create(&writer, NULL, write_until_refused, &stream), 0);
		wait_until(stream.completed > 0 &&
			   (!device_is_iwarp() || !is_zero(pair.b.bytes, 8)));
		assert_ok(rbk_window_revoke(window.handle));
		assert_memory_equal(pair.b.bytes, pair.a.bytes, 8);
		memset(pair.b.bytes, 0, STREAM_BYTES);
		assert_int_equal(pthread_join(writer, NULL), 0);
		assert_true(is_zero(pair.b.bytes, STREAM_BYTES));
		reset_pair(&pair, REMOTE_ALL);
	}
}

TEST(ends_with_its_session_though_the_region_stays)
{
	share_one_pd();

	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = make_region(pair.b.session, 64, ACCESS_ALL, .name = "shared");
	struct rbk_descriptor region = describe(mr);
	struct rbk_session *owner = open_session();
	struct window window =
		make_window(open_region(owner, "shared"), 0, 64, REMOTE_ALL, .lifetime_ms = 600000);

	assert_write_lands(&pair, &window.remote, 0, mr->addr);
	close_session(owner);
	assert_denied(&pair, IBV_WR_RDMA_WRITE, &window.remote);
	assert_write_lands(&pair, &region, 0, mr->addr);
}

TEST(keeps_its_region_from_being_released)
{
	struct pair pair = make_pair(NULL);
	struct window window = make_window(pair.b.mr, 0, 64, REMOTE_ALL);

	assert_refused(rbk_region_release(pair.b.mr), EBUSY, RBK_E_IN_USE, "window");
	assert_data_moves(&pair);
	assert_write_lands(&pair, &window.remote, 0, pair.b.bytes);
	assert_ok(rbk_window_revoke(window.handle));
	assert_refused(rbk_window_revoke(window.handle), EINVAL, RBK_E_BAD_HANDLE);
	assert_ok(rbk_region_release(pair.b.mr));
}
