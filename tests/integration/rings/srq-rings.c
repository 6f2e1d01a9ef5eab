/* What is particular to an SRQ whose ring the daemon serves. */
#include "lib/queue/relay.h"
#include "tests/support/keeper.h"
#include "tests/support/support.h"

#define DEPTH 8
#define SLOT 64

struct server {
	struct end end; /* its QP is the first of the SRQ, and its region has the slots */
	struct ibv_srq *srq;
	struct end client;
};

static struct end add_client(const struct server *server, struct ibv_qp *qp)
{
	struct end client = make_end(open_session(), NULL);

	connect_ends(&client, &(struct end){ server->end.session, qp });
	return client;
}

static struct server make_server(uint32_t depth)
{
	struct rbk_session *session = open_session();
	struct server server;

	assert_ok(rbk_srq_create(session, RBK_OPTS(rbk_srq_opts, .depth = depth), &server.srq));
	server.end = make_end(session, RBK_OPTS(rbk_qp_opts, .srq = server.srq, .send_depth = 1,
						.send_cq = make_cq(session, 256)));
	server.client = add_client(&server, server.end.qp);
	return server;
}

static struct ibv_qp *add_qp(const struct server *server)
{
	return make_qp(server->end.session, .srq = server->srq, .send_cq = server->end.qp->send_cq);
}

static struct relay_queue *ring_of(const struct server *server)
{
	return &relay_srq_of(srq_of(server->srq))->queue;
}

static int offer_bytes(const struct server *server, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr *bad, request = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ibv_post_srq_recv(server->srq, &request, &bad);
}

static void offer(const struct server *server, uint64_t id)
{
	assert_int_equal(offer_bytes(server, id, sge_at(&server->end, id % DEPTH * SLOT, SLOT)), 0);
}

/* To a paused daemon, for which a post on iWARP would wait. Gives its entry. */
static struct ring_recv *offer_unseen(const struct server *server, uint64_t id)
{
	struct relay_queue *queue = ring_of(server);

	ring_store(&queue->receipt->awaited, 0);
	offer(server, id);
	return ring_slot(queue->ring, &queue->shape, queue->posted - 1);
}

static void send_to_server(const struct end *client)
{
	post(client, make_request(IBV_WR_SEND, client, 8, NULL));
}

/* The device's CQ of a QP with so short a send queue would hold few of them. */
TEST(all_its_receives_can_complete_on_one_qp_before_the_relay_looks, NEEDS_RELAY | NEEDS_VERBS)
{
	const struct daemon *daemon = start_daemon();
	struct end far = make_end(open_session(), NULL);

	daemon_use(daemon);

	struct server server = make_server(50);
	struct ibv_qp *qp = make_qp(server.end.session, .srq = server.srq, .send_depth = 1,
				    .send_cq = server.end.qp->send_cq, .access = REMOTE_ALL);
	connect_ends(&far, &(struct end){ server.end.session, qp });
	for (uint64_t id = 0; id < 50; id++)
		offer(&server, id);
	wait_until(ring_load(&ring_of(&server)->receipt->taken) == 50);
	daemon_pause(daemon);
	for (int i = 0; i < 50; i++)
		assert_int_equal(attempt(IBV_WR_SEND, &far, NULL), IBV_WC_SUCCESS);
	assert_int_equal(await_delivery(far.qp), IBV_WC_SUCCESS);
	daemon_resume(daemon);
	for (uint64_t id = 0; id < 50; id++)
		assert_int_equal(expect_success(qp->recv_cq).wr_id, id);
}

TEST(each_receive_is_flushed_once_when_the_daemon_dies, NEEDS_RELAY)
{
	struct daemon *daemon = start_daemon();
	pid_t keeper = await_keeper(daemon);

	daemon_use(daemon);

	struct server server = make_server(DEPTH);
	struct ibv_cq *cq = server.end.qp->recv_cq;
	unsigned flushed = 0;
	struct ibv_wc surplus;

	add_qp(&server);
	for (uint64_t id = 0; id < DEPTH - 2; id++)
		offer(&server, id);
	send_to_server(&server.client);
	assert_int_equal(expect_success(cq).wr_id, 0);
	daemon_pause(daemon);
	for (uint64_t id = DEPTH - 2; id <= DEPTH; id++)
		offer_unseen(&server, id);
	kill_both(daemon, keeper);
	process_wait(daemon->process);
	for (int i = 0; i < DEPTH; i++)
		flushed |= 1U << expect_completion(cq, IBV_WC_WR_FLUSH_ERR).wr_id;
	assert_int_equal(flushed, ((1U << DEPTH) - 1) << 1);
	assert_int_equal(ibv_poll_cq(cq, 1, &surplus), 0);

	for (uint64_t id = 0; id < DEPTH; id++)
		offer(&server, id);
	for (uint64_t id = 0; id < DEPTH; id++)
		assert_int_equal(expect_completion(cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
}

/* Passes over events that verbs do not have. */
static struct ibv_async_event next_async(const struct server *server)
{
	for (;;) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(server->end.session, WAIT_LIMIT_MS, &event));

		bool is_async = event->async;
		struct ibv_async_event copy = is_async ? *event->async : (typeof(copy)){ 0 };
		rbk_event_free(event);
		if (is_async)
			return copy;
	}
}

static void await_srq_error(const struct server *server)
{
	while (next_async(server).event_type != IBV_EVENT_SRQ_ERR)
		continue;
}

static void move(struct ibv_qp *qp, enum ibv_qp_state state)
{
	assert_ok(
		rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE, NULL));
}

TEST(a_receive_in_use_is_overtaken_by_others_and_flushed_with_its_qp, NEEDS_LOCAL)
{
	struct server server = make_server(2);
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &server.client, 8, NULL);
	struct ibv_qp *qp = add_qp(&server);
	struct end client = make_end(server.client.session, RBK_OPTS(rbk_qp_opts, .send_sge = 2));

	/* Its first packet arrives, and then the sender finds a bad key. */
	connect_ends(&client, &(struct end){ server.end.session, qp });
	request->sg_list = (struct ibv_sge[]){ sge_at(&client, 0, 4096), { 0, 8, 0 } };
	request->num_sge = 2;
	assert_int_equal(offer_bytes(&server, 1, sge_at(&server.end, 0, 8192)), 0);
	offer(&server, 2);
	post(&client, request);
	expect_completion(client.qp->send_cq, IBV_WC_LOC_QP_OP_ERR);
	for (uint64_t id = 2; id < 6; id++) {
		send_to_server(&server.client);
		assert_int_equal(expect_success(server.end.qp->recv_cq).wr_id, id);
		offer(&server, id + 1);
	}
	move(qp, IBV_QPS_ERR);
	assert_int_equal(next_async(&server).event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
	assert_int_equal(expect_completion(qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	send_to_server(&server.client);
	assert_int_equal(expect_success(server.end.qp->recv_cq).wr_id, 6);
}

/* mlx5 has no SQD. */
TEST(the_relay_passes_on_each_event_of_a_qp_once, NEEDS_RELAY)
{
	require_ib_transport("SQD");

	struct server server = make_server(DEPTH);
	struct ibv_qp *qp = server.end.qp, *other = add_qp(&server);

	if (!driver_is("mlx5")) {
		move(qp, IBV_QPS_SQD);
		assert_int_equal(next_async(&server).event_type, IBV_EVENT_SQ_DRAINED);
	}
	if (!device_tells_of_last_wqe())
		return;
	for (int i = 0; i < 2; i++, qp = other) {
		move(qp, IBV_QPS_ERR);

		struct ibv_async_event event = next_async(&server);
		assert_int_equal(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
		assert_ptr_equal(event.element.qp, qp);
		move(qp, IBV_QPS_ERR);
	}
}

TEST(a_wrong_mark_or_count_harms_its_owner_alone, NEEDS_RELAY)
{
	struct pair bystander = make_pair(NULL);
	struct server marked = make_server(DEPTH), counted = make_server(DEPTH);

	fill_pattern(marked.client.bytes, 8, 1);
	fill_pattern(counted.client.bytes, 8, 1);
	daemon_pause(shared_daemon());
	offer_unseen(&marked, 0)->mark += 1000;
	offer_unseen(&counted, 7)->count = UINT32_MAX;
	send_to_server(&marked.client);
	send_to_server(&counted.client);
	daemon_resume(shared_daemon());
	await_srq_error(&marked);
	/* The local device reads a receive only for the QP that takes it. */
	if (driver_is("local"))
		assert_int_equal(
			expect_completion(counted.end.qp->recv_cq, IBV_WC_LOC_QP_OP_ERR).wr_id, 7);
	else
		await_srq_error(&counted);
	assert_true(is_zero(marked.end.bytes, END_BYTES) && is_zero(counted.end.bytes, END_BYTES));
	assert_data_moves(&bystander);
}

TEST(the_daemon_takes_no_position_from_it, NEEDS_RELAY)
{
	struct server server = make_server(DEPTH);
	struct relay_queue *queue = ring_of(&server);
	struct ring_held *held = relay_srq_of(srq_of(server.srq))->held;

	for (uint64_t id = 0; id < 3; id++)
		offer(&server, id);
	await_quiet(shared_daemon()->process->pid);
	queue->ring->recv_retired = queue->receipt->taken = 12345;
	for (int i = 0; i < DEPTH; i++)
		held[i].in_use = held[i].position = UINT32_MAX;
	for (uint64_t id = 0; id < 3; id++) {
		send_to_server(&server.client);
		assert_int_equal(expect_success(server.end.qp->recv_cq).wr_id, id);
	}
	assert_int_equal(ring_load(&queue->ring->recv_retired), 3);
}
