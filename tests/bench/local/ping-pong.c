/* Two processes with a session each, which write to each other's regions and watch their own. */
#include <string.h>
#include <sys/socket.h>

#include "tests/bench/broker.h"
#include "tests/bench/local/cores.h"
#include "tests/bench/local/two-cores.h"
#include "tests/bench/process.h"

#define SIGNAL_EVERY 16
#define SEND_DEPTH (4 * SIGNAL_EVERY)
#define WARM_UP_ROUNDS 64
/* A sample ends early where writes are slow. */
#define SAMPLE_LIMIT_US 1e6
#define ROUNDS_PER_CLOCK_READ 64
#define POLLS_PER_CLOCK_READ (1 << 20)
#define STALL_LIMIT_MS 30000
#define LAST_BALL (1ULL << 63)

struct card {
	struct rbk_endpoint endpoint;
	struct rbk_descriptor region;
};

struct player {
	struct ibv_qp *qp;
	const uint64_t *inbox;
	struct rbk_descriptor peer;
	uint64_t posted;
	uint64_t completed;
};

struct match {
	struct broker *broker;
	struct child players[2];
};

static void join(struct player *player, const struct broker *broker, int peer)
{
	struct rbk_session *session = broker_session(broker);
	struct rbk_qp_opts opts =
		RBK_INIT(rbk_qp_opts, .access = IBV_ACCESS_REMOTE_WRITE, .send_depth = SEND_DEPTH,
			 .recv_depth = 1, .max_inline = sizeof(uint64_t));
	struct card card = { 0 };
	struct ibv_mr *inbox;

	must(rbk_region_create(session, sizeof(uint64_t),
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, NULL, &inbox));
	must(rbk_cq_create(session, SEND_DEPTH, NULL, &opts.send_cq));
	must(rbk_qp_create(session, &opts, &player->qp));
	must(rbk_qp_endpoint(player->qp, NULL, &card.endpoint));
	must(rbk_region_describe(inbox, &card.region));
	if (write(peer, &card, sizeof(card)) != sizeof(card) ||
	    read(peer, &card, sizeof(card)) != sizeof(card))
		fail("the other process has ended");
	must(rbk_qp_connect(player->qp, &card.endpoint));
	player->inbox = inbox->addr;
	player->peer = card.region;
}

static void reap(struct player *player)
{
	struct ibv_wc wc;
	int count = ibv_poll_cq(player->qp->send_cq, 1, &wc);

	if (count < 0 || (count && wc.status != IBV_WC_SUCCESS))
		fail("a write failed");
	player->completed += (uint64_t)count * SIGNAL_EVERY;
}

static void hit(struct player *player, uint64_t ball)
{
	bool is_signalled = ++player->posted % SIGNAL_EVERY == 0;
	struct ibv_send_wr *bad, wr = {
		.sg_list = &(struct ibv_sge){ (uintptr_t)&ball, sizeof(ball), 0 },
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_INLINE | (is_signalled ? IBV_SEND_SIGNALED : 0U),
		.wr.rdma = { player->peer.address, player->peer.rkey },
	};
	int error = ibv_post_send(player->qp, &wr, &bad);

	if (error)
		fail("cannot post a write: %s", strerror(error));
	if (is_signalled)
		do
			reap(player);
		while (player->posted - player->completed > SEND_DEPTH - SIGNAL_EVERY);
}

/* Spins until the peer's write of this round has landed, and gives what it wrote. */
static uint64_t await(const struct player *player, uint64_t round)
{
	uint64_t deadline = 0;

	for (unsigned polls = 1;; polls++) {
		uint64_t ball = __atomic_load_n(player->inbox, __ATOMIC_ACQUIRE);

		if ((ball & ~LAST_BALL) == round)
			return ball;
		if (polls % POLLS_PER_CLOCK_READ)
			continue;
		if (!deadline)
			deadline = monotonic_ms() + STALL_LIMIT_MS;
		else if (monotonic_ms() > deadline)
			fail("no write arrived in %d ms", STALL_LIMIT_MS);
	}
}

static void rally(struct player *player, uint64_t flags)
{
	hit(player, (player->posted + 1) | flags);
	await(player, player->posted);
}

static double lead(struct player *player, uint32_t count)
{
	uint32_t rounds = 0;

	for (int i = 0; i < WARM_UP_ROUNDS; i++)
		rally(player, 0);

	uint64_t start = monotonic_ns();
	do
		rally(player, 0);
	while (++rounds < count &&
	       (rounds % ROUNDS_PER_CLOCK_READ || microseconds_since(start) < SAMPLE_LIMIT_US));

	double each = microseconds_since(start) / rounds / 2;
	rally(player, LAST_BALL);
	return each;
}

static double follow(struct player *player)
{
	for (uint64_t ball = 0; !(ball & LAST_BALL);) {
		ball = await(player, player->posted + 1);
		hit(player, ball);
	}
	return 0;
}

/* Between samples it sleeps, so that the baseline has both cores. */
static _Noreturn void play(const struct broker *broker, unsigned which, int peer, struct child row)
{
	struct player player = { 0 };

	keep_to_core(which);
	join(&player, broker, peer);
	for (double figure = 0;;) {
		child_send(row, figure);

		uint32_t count = (uint32_t)child_receive(row, "the benchmark");
		figure = which == 0 ? lead(&player, count) : follow(&player);
	}
}

static double hear_both(const struct match *match)
{
	child_receive(match->players[1], "the second process");
	return child_receive(match->players[0], "the first process");
}

static void *open_match(const struct row *row)
{
	struct match *match = allocate(sizeof(*match));
	int ends[2];

	keep_to_two_cores();
	match->broker = broker_start(row);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		fail("cannot make a socket pair: %m");
	for (unsigned i = 0; i < 2; i++) {
		match->players[i] = child_fork();
		if (match->players[i].pid == 0)
			play(match->broker, i, ends[i], match->players[i]);
		close(ends[i]);
	}
	hear_both(match);
	return match;
}

static double sample_match(void *state, const struct row *row)
{
	const struct exchange *exchange = row->load;
	const struct match *match = state;
	CLEANUP(spinner_stop) struct child spinner = spinner_start(exchange->has_spinner);

	child_send(match->players[1], exchange->count);
	child_send(match->players[0], exchange->count);
	return hear_both(match);
}

static void close_match(void *state)
{
	struct match *match = state;

	child_kill(match->players[0]);
	child_kill(match->players[1]);
	broker_stop(match->broker);
	free(match);
}

const struct side region_ping_pong = { "rdmabroker", open_match, sample_match, close_match };
