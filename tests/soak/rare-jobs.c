/* Jobs for the objects that a usual client does without. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/integration/memory/own-helpers.h"
#include "tests/integration/unreliable/datagram-helpers.h"
#include "tests/soak/soak.h"

#define DATAGRAM_BYTES 256
#define MULTICAST_QPN 0xffffff
/* Enough for `local` to carry the later ones out in the poster's thread. */
#define STREAM_WRITES 32

bool job_applies(enum job job)
{
	switch (job) {
	case JOB_UC:
	case JOB_DATAGRAM:
		return !device_is_iwarp();
	case JOB_OWN_MEMORY:
		return test_offers() & (NEEDS_DIRECT | NEEDS_LOCAL);
	case JOB_DMABUF:
		return can_register_udmabuf();
	default:
		return true;
	}
}

/* Two blocks: the first is filled, and the second is for its copy. */
struct blocks {
	struct ibv_mr *mr;
	uint8_t *copy;
	uint64_t seed;
};

static struct blocks make_blocks(struct client *client)
{
	struct ibv_mr *mr = make_region(client->session, 2 * BLOCK_BYTES, ACCESS_ALL);
	struct blocks blocks = { mr, (uint8_t *)mr->addr + BLOCK_BYTES, (uint64_t)random() };

	block_fill(mr->addr, BLOCK_BYTES, blocks.seed);
	return blocks;
}

static bool check_copy(struct client *client, const struct blocks *blocks)
{
	block_check(client->crowd, blocks->copy, BLOCK_BYTES, blocks->seed);
	assert_ok(rbk_region_release(blocks->mr));
	return true;
}

static void send_block(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	assert_ok(rbk_post_send(qp, 0, mr, mr->addr, BLOCK_BYTES));
	expect_success(qp->send_cq);
}

static void transfer(struct ibv_qp *from, struct ibv_qp *to, const struct ibv_mr *mr)
{
	assert_ok(rbk_post_recv(to, 0, mr, (char *)mr->addr + BLOCK_BYTES, BLOCK_BYTES));
	send_block(from, mr);
	expect_success(to->recv_cq);
}

static void destroy_both(struct ibv_qp *a, struct ibv_qp *b)
{
	assert_ok(rbk_qp_destroy(a));
	assert_ok(rbk_qp_destroy(b));
}

/* The domain's clients share a PD by its name. */
bool job_pd(struct client *client)
{
	struct ibv_pd *pd = make_pd(client->session, .name = random_below(2) ? "common" : NULL);
	struct blocks blocks = make_blocks(client);
	struct ibv_qp *a, *b;
	struct ibv_mr *mr;

	assert_ok(rbk_pd_register(pd, blocks.mr, &mr));
	assert_ok(rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .pd = pd), &a, &b));
	transfer(a, b, mr);
	destroy_both(a, b);
	assert_ok(rbk_region_release(mr));
	assert_ok(rbk_pd_destroy(pd));
	return check_copy(client, &blocks);
}

bool job_srq(struct client *client)
{
	struct blocks blocks = make_blocks(client);
	struct ibv_sge room = { (uintptr_t)blocks.copy, BLOCK_BYTES, blocks.mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &room, .num_sge = 1 }, *bad;
	struct ibv_qp *a, *b;
	struct ibv_srq *srq;

	assert_ok(rbk_srq_create(client->session, NULL, &srq));
	assert_ok(rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .srq = srq), &a, &b));
	assert_int_equal(ibv_post_srq_recv(srq, &receive, &bad), 0);
	send_block(a, blocks.mr);
	expect_success(b->recv_cq);
	destroy_both(a, b);
	assert_ok(rbk_srq_destroy(srq));
	return check_copy(client, &blocks);
}

bool job_channel(struct client *client)
{
	struct blocks blocks = make_blocks(client);
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq, *signalled;
	struct ibv_qp *a, *b;

	assert_ok(rbk_channel_create(client->reader->context, &channel));
	assert_ok(
		rbk_cq_create(client->session, 4, RBK_OPTS(rbk_cq_opts, .channel = channel), &cq));
	assert_ok(rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .send_cq = cq), &a, &b));
	if (test_datapath() == RBK_DATAPATH_RELAY || !driver_is("mlx5"))
		assert_ok(rbk_cq_resize(cq, 300));
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	assert_ok(rbk_post_recv(b, 0, blocks.mr, blocks.copy, BLOCK_BYTES));
	assert_ok(rbk_post_send(a, 0, blocks.mr, blocks.mr->addr, BLOCK_BYTES));
	assert_true(is_readable(channel->fd, WAIT_LIMIT_MS));
	assert_ok(rbk_channel_next(channel, &signalled));
	assert_ptr_equal(signalled, cq);
	assert_ok(rbk_cq_ack(cq));
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc;

		wait_until(assert_sys(ibv_poll_cq(cq, 1, &wc)) == 1);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	}
	destroy_both(a, b);
	assert_ok(rbk_cq_destroy(cq));
	assert_ok(rbk_channel_destroy(channel));
	return check_copy(client, &blocks);
}

bool job_uc(struct client *client)
{
	struct blocks blocks = make_blocks(client);
	struct ibv_qp *a, *b;

	assert_ok(rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UC), &a, &b));
	transfer(a, b, blocks.mr);
	destroy_both(a, b);
	return check_copy(client, &blocks);
}

/* Only `local` is sure to hand a group's datagram back to its own host. */
bool job_datagram(struct client *client)
{
	struct end from = make_ud_end(client->session), to = make_ud_end(client->session);
	struct ibv_ah_attr address = address_of(&to);
	/* An adapter has few groups, and there nothing is sent to them. */
	unsigned number = is_local() ? client->seat : client->seat % 16;
	union ibv_gid group = group_gid((uint8_t)number);
	bool to_group = is_local() && random_below(2);
	uint64_t seed = (uint64_t)random();

	group.raw[14] = (uint8_t)(number >> 8);
	assert_ok(rbk_qp_attach(to.qp, &group, GROUP_LID));
	if (to_group) {
		address.grh.dgid = group;
		address.dlid = GROUP_LID;
	}

	struct ibv_ah *ah = make_ah(&from, address);
	block_fill(from.bytes, DATAGRAM_BYTES, seed);
	post_receive(&to, 0, 0, GRH_BYTES + DATAGRAM_BYTES);
	post(&from,
	     make_datagram(&from, DATAGRAM_BYTES, ah, to_group ? MULTICAST_QPN : to.qp->qp_num));
	expect_success(from.qp->send_cq);
	expect_success(to.qp->recv_cq);
	block_check(client->crowd, to.bytes + GRH_BYTES, DATAGRAM_BYTES, seed);
	assert_ok(rbk_qp_detach(to.qp, &group, GROUP_LID));
	assert_ok(rbk_ah_destroy(ah));
	destroy_both(from.qp, to.qp);
	assert_ok(rbk_region_release(from.mr));
	assert_ok(rbk_region_release(to.mr));
	return true;
}

static void expect_states(struct client *client, const struct rbk_listener *listener,
			  enum rbk_cm_state state, int count)
{
	while (count--) {
		struct rbk_event *event = visits_await_own(client, listener);

		if (event->error || !event->cm_info || event->cm_info->state != state)
			fail_test("no id entered state %d: %s", state,
				  event->error ? event->error->message : "");
		rbk_event_free(event);
	}
}

static void ready_qp(struct rbk_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr;
		int mask;

		assert_ok(rbk_cm_qp_attr(id, state, &attr, &mask));
		if (mask)
			assert_ok(rbk_qp_modify(qp, &attr, mask, NULL));
	}
}

/* Gives NULL for a visitor who had meant the port's last owner, and has been rejected. */
static struct rbk_request *own_request(struct client *client, const struct rbk_listener *listener,
				       const uint64_t *token)
{
	struct rbk_event *event = visits_await_own(client, listener);
	struct rbk_request *request = event->request;

	if (!request)
		fail_test("no request came: %s", event->error ? event->error->message : "");
	rbk_event_free(event);

	const struct rbk_private_data *data = rbk_request_data(request);
	if (data->length >= sizeof(*token) && memcmp(data->bytes, token, sizeof(*token)) == 0)
		return request;
	assert_ok(rbk_reject(request, NULL, 0));
	return NULL;
}

/* As librdmacm's programs connect. */
bool job_ids(struct client *client)
{
	struct rbk_session *session = client->session;
	struct rbk_listener *listener = make_listener(session);
	struct sockaddr_in peer = { AF_INET,
				    htons((uint16_t)port_of(rbk_listener_address(listener))),
				    { htonl(INADDR_LOOPBACK) } };
	struct ibv_qp *a = make_qp(session), *b = make_qp(session);
	struct blocks blocks = make_blocks(client);
	struct rbk_cm_id *active, *passive;
	struct rbk_request *request;

	assert_ok(rbk_cm_create(session, NULL, &active));
	assert_ok(rbk_cm_resolve(active, NULL, (struct sockaddr *)&peer, WAIT_LIMIT_MS));
	expect_states(client, listener, RBK_CM_RESOLVED, 1);
	assert_ok(
		rbk_cm_resolve_route(active, RBK_OPTS(rbk_connect_opts, .timeout_ms = WAIT_LIMIT_MS,
						      .ack_timeout = SLOW_ACK_TIMEOUT)));
	expect_states(client, listener, RBK_CM_ROUTED, 1);
	assert_ok(rbk_cm_connect(active,
				 &(struct rbk_cm_param){ .qpn = a->qp_num, .retry_count = 6 },
				 &blocks.seed, sizeof(blocks.seed)));
	while (!(request = own_request(client, listener, &blocks.seed)))
		continue;
	assert_ok(rbk_cm_create(session, RBK_OPTS(rbk_cm_opts, .request = request), &passive));
	ready_qp(passive, b);
	assert_ok(rbk_cm_accept(passive, &(struct rbk_cm_param){ .qpn = b->qp_num }, NULL, 0));
	if (!device_is_iwarp()) {
		expect_states(client, listener, RBK_CM_RESPONDED, 1);
		ready_qp(active, a);
		assert_ok(rbk_cm_establish(active));
	}
	expect_states(client, listener, RBK_CM_ESTABLISHED, 1 + device_is_iwarp());
	transfer(a, b, blocks.mr);
	assert_ok(rbk_cm_disconnect(active));
	expect_states(client, listener, RBK_CM_ENDED, 2);
	assert_ok(rbk_cm_destroy(active));
	assert_ok(rbk_cm_destroy(passive));
	assert_ok(rbk_listener_destroy(listener));
	destroy_both(a, b);
	return check_copy(client, &blocks);
}

/* The blocks differ, and each is checked before the next is written. */
static void stream(struct client *client, struct ibv_mr *mr)
{
	struct rbk_descriptor to = describe(mr);

	for (int i = 0; i < (is_local() ? STREAM_WRITES : 2); i++) {
		uint64_t seed = (uint64_t)random();

		block_fill(mr->addr, BLOCK_BYTES, seed);
		write_block(client, mr, BLOCK_BYTES, &to, BLOCK_BYTES);
		block_check(client->crowd, (char *)mr->addr + BLOCK_BYTES, BLOCK_BYTES, seed);
	}
	assert_ok(rbk_region_release(mr));
}

bool job_stream(struct client *client)
{
	stream(client, make_region(client->session, 2 * BLOCK_BYTES, ACCESS_ALL));
	return true;
}

/* As the Python package makes its regions. */
bool job_import(struct client *client)
{
	CLEANUP(close_fd) int fd = make_memfd(2 * BLOCK_BYTES, F_SEAL_SHRINK | F_SEAL_GROW);

	assert_sys(fchmod(fd, 0644));
	stream(client, import_region(client->session, fd, 0, RBK_TO_END, ACCESS_ALL));
	return true;
}

bool job_own_memory(struct client *client)
{
	uint8_t *bytes = map(NULL, 2 * BLOCK_BYTES, MAP_PRIVATE, -1);

	stream(client, register_own(client->reader->pd, bytes, 2 * BLOCK_BYTES, ACCESS_ALL));
	assert_sys(munmap(bytes, 2 * BLOCK_BYTES));
	return true;
}

bool job_dmabuf(struct client *client)
{
	uint64_t offset = (uint64_t)client->seat * BLOCK_BYTES;
	struct blocks blocks = make_blocks(client);
	struct ibv_mr *mr;

	assert_ok(rbk_region_import_dmabuf(client->session, client->crowd->dmabuf, offset,
					   BLOCK_BYTES, offset, ACCESS_ALL, NULL, &mr));

	struct rbk_descriptor to = describe(mr);
	write_block(client, blocks.mr, BLOCK_BYTES, &to, 0);
	blocks.copy = client->crowd->dmabuf_bytes + offset;
	assert_ok(rbk_region_release(mr));
	return check_copy(client, &blocks);
}
