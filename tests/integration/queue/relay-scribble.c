/* A client that writes nonsense into its rings harms only itself. */
#include "lib/queue/relay.h"
#include "tests/support/support.h"

#define INLINE_BYTES 64
#define ROUNDS 12
#define POSTS_PER_ROUND 100

#define QP_OPTS RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .max_inline = INLINE_BYTES)

static struct relay_qp *rings_of(const struct end *end)
{
	return container_of(qp_of(end->qp), struct relay_qp, base);
}

static void *last_posted(struct relay_queue *queue)
{
	return ring_slot(queue->qp->ring, &queue->shape, queue->posted - 1);
}

/* Posts a write to a paused daemon, and returns its entry. */
static struct ring_send *post_unseen(const struct pair *pair)
{
	fill_pattern(pair->a.bytes, INLINE_BYTES, 1);
	daemon_pause(shared_daemon());
	post(&pair->a, make_request(IBV_WR_RDMA_WRITE, &pair->a, INLINE_BYTES, &pair->b.region));
	return last_posted(&rings_of(&pair->a)->send);
}

/* The daemon completes every send, where a write on `local` may take the shortcut. */
static void post_message(const struct pair *pair)
{
	post_receive(&pair->b, 7, 0, 8);
	post(&pair->a, make_request(IBV_WR_SEND, &pair->a, 8, NULL));
}

static void assert_only_sender_failed(const struct pair *pair, const struct pair *bystander)
{
	wait_until(qp_info(pair->a.qp).state == IBV_QPS_ERR);
	/* An iWARP connection ends at both ends. */
	if (!device_is_iwarp())
		assert_int_equal(qp_info(pair->b.qp).state, IBV_QPS_RTS);
	assert_true(is_zero(pair->b.bytes, END_BYTES));
	assert_data_moves(bystander);
}

TEST(a_wrong_opcode_flag_or_count_fails_that_qp_alone, NEEDS_RELAY)
{
	static const struct {
		uint8_t opcode;
		uint8_t flags;
		uint16_t count;
	} headers[] = {
		{ UINT8_MAX, 0, 1 },
		{ IBV_WR_TSO, 0, 1 },
		{ IBV_WR_BIND_MW, 0, 1 },
		{ IBV_WR_RDMA_WRITE, IBV_SEND_IP_CSUM, 1 },
		{ IBV_WR_RDMA_WRITE, 0, RING_SGE_MAX },
		{ IBV_WR_RDMA_WRITE, 0, UINT16_MAX },
		{ IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, RING_INLINE_MAX },
		{ IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, UINT16_MAX },
		{ IBV_WR_RDMA_READ, IBV_SEND_INLINE, 8 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0 },
	};
	struct pair bystander = make_pair(NULL);

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		struct pair pair = make_pair(QP_OPTS);
		struct ring_send *entry = post_unseen(&pair);

		entry->opcode = headers[i].opcode;
		entry->flags = headers[i].flags;
		entry->count = headers[i].count;
		daemon_resume(shared_daemon());
		expect_completion(pair.a.qp->send_cq, IBV_WC_LOC_QP_OP_ERR);
		assert_only_sender_failed(&pair, &bystander);
	}
}

/* To a client of 0.1.0 those words are padding. */
TEST(a_cq_without_grants_ignores_the_count_of_own_completions, NEEDS_RELAY | NEEDS_ONCE)
{
	struct pair pair = make_pair(QP_OPTS);
	struct ibv_cq *cq = pair.a.qp->send_cq;

	relay_cq_of(cq_of(cq))->ring->own_produced = (uint32_t)cq->cqe;
	post_message(&pair);
	expect_success(cq);
}

/* On iWARP the event of the connection's end may come first. */
static struct ibv_qp *next_failed_qp(struct rbk_session *session)
{
	for (;;) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(session, WAIT_LIMIT_MS, &event));

		struct rbk_event copy = *event;
		rbk_event_free(event);
		if (copy.type == RBK_EVENT_QP_ERROR)
			return copy.qp;
		assert_true(device_is_iwarp() && copy.type == RBK_EVENT_DISCONNECTED);
	}
}

TEST(a_wrong_mark_fails_that_qp_alone, NEEDS_RELAY)
{
	struct pair bystander = make_pair(NULL), pair = make_pair(QP_OPTS);

	post_unseen(&pair)->mark += 1000;
	daemon_resume(shared_daemon());
	assert_ptr_equal(next_failed_qp(pair.a.session), pair.a.qp);
	assert_only_sender_failed(&pair, &bystander);
}

TEST(the_inline_flag_never_makes_the_daemon_follow_an_address, NEEDS_RELAY)
{
	struct pair pair = make_pair(QP_OPTS);
	struct ring_send *entry = post_unseen(&pair);
	struct ibv_sge sge = entry->sges[0];

	entry->flags |= IBV_SEND_INLINE;
	entry->count = INLINE_BYTES;
	daemon_resume(shared_daemon());
	expect_success(pair.a.qp->send_cq);
	assert_int_equal(await_delivery(pair.a.qp), IBV_WC_SUCCESS);
	assert_memory_equal(pair.b.bytes, &sge, sizeof(sge));
	assert_true(is_zero(pair.b.bytes + sizeof(sge), END_BYTES - sizeof(sge)));
}

TEST(a_wrong_count_in_a_receive_fails_it, NEEDS_RELAY)
{
	struct pair bystander = make_pair(NULL), pair = make_pair(NULL);

	fill_pattern(pair.a.bytes, 8, 1);
	daemon_pause(shared_daemon());
	if (device_is_iwarp())
		ring_store(&rings_of(&pair.b)->recv.receipt->awaited, 0);
	post_receive(&pair.b, 7, 0, 8);
	((struct ring_recv *)last_posted(&rings_of(&pair.b)->recv))->count = UINT32_MAX;
	post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
	daemon_resume(shared_daemon());
	assert_int_equal(expect_completion(pair.b.qp->recv_cq, IBV_WC_LOC_QP_OP_ERR).wr_id, 7);
	assert_true(is_zero(pair.b.bytes, END_BYTES));
	assert_data_moves(&bystander);
}

TEST(a_wrong_cq_index_fails_that_cq_alone, NEEDS_RELAY)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 4);
	struct pair bystander = make_pair(NULL);
	struct pair pair = { make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq)),
			     make_end(open_session(), NULL) };

	/* The daemon reads the index only when the CQ looks full. */
	connect_ends(&pair.a, &pair.b);
	for (int i = 0; i < cq->cqe; i++) {
		post_message(&pair);
		expect_success(cq);
	}
	relay_cq_of(cq_of(cq))->ring->consumed += 1000;
	post_message(&pair);
	assert_ptr_equal(expect_event(session, RBK_EVENT_CQ_ERROR)->cq, cq);
	assert_data_moves(&bystander);
}

struct scribbler {
	struct relay_qp *qp;
	struct relay_cq *cq;
	unsigned dice;
	_Atomic unsigned strokes;
	_Atomic bool stop;
};

/* The races are the point. */
__attribute__((no_sanitize("thread"))) static void spoil(void *start, size_t size, unsigned *dice)
{
	size_t offset = (size_t)rand_r(dice) % size;

	((volatile uint8_t *)start)[offset] = (uint8_t)(rand_r(dice) >> rand_r(dice) % 31);
}

static void *scribble(void *argument)
{
	struct scribbler *scribbler = argument;
	struct ring_qp *ring = scribbler->qp->ring;

	/* Not the mutex at the header's end: this process's libc follows the pointers in it. */
	while (!scribbler->stop) {
		if (scribbler->strokes % 32)
			spoil(ring + 1, scribbler->qp->size - sizeof(*ring), &scribbler->dice);
		else
			spoil(ring, offsetof(struct ring_qp, copying), &scribbler->dice);
		if (++scribbler->strokes % 16 == 0) {
			spoil(scribbler->cq->ring, sizeof(struct ring_cq), &scribbler->dice);
			sched_yield();
		}
	}
	return NULL;
}

/* Any of these calls may fail, and none may hang. */
static void post_regardless(const struct pair *pair, const struct scribbler *scribbler)
{
	struct ibv_sge sge = sge_at(&pair->a, 0, 8);
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair->a, 8, &pair->b.region);
	struct ibv_send_wr *bad;
	struct ibv_wc wc[8];

	for (int i = 0; i < POSTS_PER_ROUND || !scribbler->strokes; i++) {
		ibv_post_send(pair->a.qp, request, &bad);
		ibv_post_recv(pair->a.qp, &receive, &bad_receive);
		ibv_poll_cq(pair->a.qp->send_cq, ARRAY_SIZE(wc), wc);
	}
}

TEST(random_scribbling_while_the_relay_runs_harms_nobody_else, NEEDS_RELAY)
{
	struct pair bystander = make_pair(NULL);
	const size_t unused = END_BYTES / 2;

	memset(bystander.a.bytes + unused, 0xa5, unused);
	for (unsigned round = 0; round < ROUNDS; round++) {
		struct pair pair = make_pair(QP_OPTS);
		struct scribbler scribbler = { .qp = rings_of(&pair.a),
					       .cq = relay_cq_of(cq_of(pair.a.qp->send_cq)),
					       .dice = round };
		pthread_t thread;

		assert_int_equal(pthread_create(&thread, NULL, scribble, &scribbler), 0);
		post_regardless(&pair, &scribbler);
		assert_data_moves(&bystander);
		scribbler.stop = true;
		assert_int_equal(pthread_join(thread, NULL), 0);
		await_quiet(shared_daemon()->process->pid);
		assert_null(memmem(pair.a.bytes, END_BYTES, bystander.a.bytes + unused, 8));
		assert_null(memmem(pair.b.bytes, END_BYTES, bystander.a.bytes + unused, 8));
		assert_true(is_zero(bystander.b.bytes + unused, unused));
		close_session(pair.a.session);
	}
}
