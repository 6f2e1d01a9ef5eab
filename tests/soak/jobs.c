/* What a client does by itself. */
#include <inttypes.h>

#include "tests/soak/soak.h"

/* A kill at any moment leaves the block of the latest version whole. */
struct kept {
	uint64_t version;
	uint8_t blocks[2][BLOCK_BYTES];
};

static uint64_t word_at(uint64_t seed, size_t index)
{
	return seed + index * (seed | 1) * 0x9e3779b97f4a7c15;
}

void block_fill(void *block, size_t length, uint64_t seed)
{
	for (size_t i = 0; i < length / 8; i++)
		((uint64_t *)block)[i] = word_at(seed, i);
}

void block_check(struct crowd *crowd, const void *block, size_t length, uint64_t seed)
{
	for (size_t i = 0; i < length / 8; i++)
		if (((const uint64_t *)block)[i] != word_at(seed, i))
			fail_test("word %zu of block %" PRIx64 " is corrupt", i, seed);
	crowd->bytes_checked += length;
}

static struct ibv_mr *make_zeroed(struct client *client, size_t length)
{
	struct ibv_mr *mr = make_region(client->session, length, ACCESS_ALL);
	const uint8_t *bytes = mr->addr;

	if (bytes[0] || memcmp(bytes, bytes + 1, length - 1) != 0)
		fail_test("a new region of %zu bytes is not zeroed", length);
	return mr;
}

void write_block(struct client *client, const struct ibv_mr *from, size_t length,
		 const struct rbk_descriptor *to, size_t offset)
{
	assert_ok(rbk_post_write(client->reader, 0, from, from->addr, length, to, offset));
	expect_completion(client->reader->send_cq, IBV_WC_SUCCESS);
	assert_int_equal(await_delivery(client->reader), IBV_WC_SUCCESS);
}

/* By a write, a send and a read in turn, through QPs and regions that are new. */
bool job_copy(struct client *client)
{
	size_t length = 8 * (1 + random_below(8192));
	uint64_t seed = (uint64_t)random();
	struct ibv_mr *first = make_zeroed(client, length), *second = make_zeroed(client, length);
	struct rbk_descriptor one = describe(first), two = describe(second);
	struct ibv_qp *a, *b;

	assert_ok(
		rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL), &a, &b));
	block_fill(first->addr, length, seed);
	assert_ok(rbk_post_write(a, 0, first, first->addr, length, &two, 0));
	expect_completion(a->send_cq, IBV_WC_SUCCESS);
	assert_int_equal(await_delivery(a), IBV_WC_SUCCESS);

	memset(first->addr, 0, length);
	assert_ok(rbk_post_recv(a, 0, first, first->addr, length));
	assert_ok(rbk_post_send(b, 0, second, second->addr, length));
	expect_completion(a->recv_cq, IBV_WC_SUCCESS);
	expect_completion(b->send_cq, IBV_WC_SUCCESS);

	memset(second->addr, 0, length);
	assert_ok(rbk_post_read(b, 0, second, second->addr, length, &one, 0));
	expect_completion(b->send_cq, IBV_WC_SUCCESS);
	block_check(client->crowd, second->addr, length, seed);

	assert_ok(rbk_qp_destroy(a));
	assert_ok(rbk_qp_destroy(b));
	assert_ok(rbk_region_release(first));
	assert_ok(rbk_region_release(second));
	return true;
}

static const char *kept_name(unsigned seat)
{
	return format("seat-%u", seat);
}

static uint64_t kept_seed(unsigned seat, uint64_t version)
{
	return (uint64_t)seat << 32 | version;
}

static struct ibv_mr *open_kept(struct crowd *crowd, unsigned seat, struct rbk_session *session)
{
	uint64_t saved = crowd->seats[seat].saved;
	struct ibv_mr *mr;

	assert_ok(rbk_region_open_or_create(
		session, kept_name(seat), sizeof(struct kept), ACCESS_ALL,
		RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_EXCLUSIVE), &mr));

	const struct kept *kept = mr->addr;
	assert_in_range(kept->version, saved, saved + 1);
	if (kept->version)
		block_check(crowd, kept->blocks[kept->version % 2], BLOCK_BYTES,
			    kept_seed(seat, kept->version));
	crowd->seats[seat].saved = kept->version;
	return mr;
}

bool job_keep(struct client *client)
{
	struct ibv_mr *mr = open_kept(client->crowd, client->seat, client->session);
	struct ibv_mr *draft = make_zeroed(client, BLOCK_BYTES);
	struct rbk_descriptor to = describe(mr);
	uint64_t next = ((const struct kept *)mr->addr)->version + 1;

	block_fill(draft->addr, BLOCK_BYTES, kept_seed(client->seat, next));
	write_block(client, draft, BLOCK_BYTES, &to, offsetof(struct kept, blocks[next % 2]));
	if (device_has(IBV_ACCESS_REMOTE_ATOMIC)) {
		assert_ok(rbk_post_fetch_add(client->reader, 0, draft, draft->addr, &to, 0, 1));
		expect_completion(client->reader->send_cq, IBV_WC_SUCCESS);
	} else {
		((struct kept *)mr->addr)->version = next;
	}
	client->crowd->seats[client->seat].saved = next;
	assert_ok(rbk_region_release(draft));
	assert_ok(rbk_region_release(mr));
	return true;
}

void client_retire(struct crowd *crowd, unsigned seat, struct rbk_session *session)
{
	assert_ok(rbk_region_release(open_kept(crowd, seat, session)));
	assert_ok(rbk_region_delete(session, kept_name(seat)));
	crowd->seats[seat].saved = 0;
}

bool job_window(struct client *client)
{
	struct ibv_mr *mr = make_zeroed(client, 2 * BLOCK_BYTES);
	uint64_t seed = (uint64_t)random();
	struct rbk_descriptor to;
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, BLOCK_BYTES, BLOCK_BYTES, IBV_ACCESS_REMOTE_WRITE, NULL,
				    &window));
	assert_ok(rbk_window_describe(window, &to));
	block_fill(mr->addr, BLOCK_BYTES, seed);
	write_block(client, mr, BLOCK_BYTES, &to, 0);
	assert_ok(rbk_window_revoke(window));
	block_check(client->crowd, (char *)mr->addr + BLOCK_BYTES, BLOCK_BYTES, seed);
	assert_ok(rbk_region_release(mr));
	return true;
}

bool job_pool(struct client *client)
{
	struct rbk_descriptor display = describe(client->display);
	struct rbk_buffer *buffer;
	struct rbk_pool *pool;

	assert_ok(rbk_pool_create(client->session, ACCESS_ALL,
				  RBK_OPTS(rbk_pool_opts, .slab_size = 64 * KIB), &pool));
	assert_ok(rbk_pool_get(pool, BLOCK_BYTES, &buffer));
	assert_ok(rbk_post_read(client->reader, 0, buffer->mr, buffer->addr, BLOCK_BYTES, &display,
				0));
	expect_completion(client->reader->send_cq, IBV_WC_SUCCESS);
	block_check(client->crowd, buffer->addr, BLOCK_BYTES, display.generation);
	assert_ok(rbk_pool_put(pool, buffer));
	assert_ok(rbk_pool_destroy(pool));
	return true;
}
