/*
 * Random requests give the same completions and memory as with stock libibverbs. A round is some
 * valid requests and then one with a flaw. RBK_TEST_SEED and RBK_TEST_ROUNDS choose other rounds.
 */
#include "tests/integration/queue/differential-rig.h"

#define ROUNDS 44
#define STEPS_MAX 8
#define SGE_SPACE (RIG_BYTES / RIG_SGES)
#define WRONG_KEY_BIT 0x40000000U

enum flaw {
	NO_FLAW,
	LOCAL_KEY,
	LOCAL_BOUNDS,
	LOCAL_RIGHT,
	REMOTE_KEY,
	REMOTE_BOUNDS,
	REMOTE_RIGHT,
	QP_RIGHT,
	RECEIVE_MISSING,
	RECEIVE_SMALL,
	RECEIVE_KEY,
	RECEIVE_RIGHT,
	SGE_COUNT,
	INLINE_LENGTH,
	ATOMIC_ALIGNMENT,
	FLAW_COUNT,
};

#define ONE(flaw) (1U << (flaw))
#define OF_SOURCE (ONE(LOCAL_KEY) | ONE(LOCAL_BOUNDS) | ONE(SGE_COUNT))
#define OF_TARGET (ONE(REMOTE_KEY) | ONE(REMOTE_BOUNDS) | ONE(REMOTE_RIGHT) | ONE(QP_RIGHT))
#define OF_WRITE (OF_SOURCE | OF_TARGET | ONE(INLINE_LENGTH))
#define OF_READ (OF_SOURCE | OF_TARGET | ONE(LOCAL_RIGHT))
#define OF_SEND                                                                                    \
	(OF_SOURCE | ONE(INLINE_LENGTH) | ONE(RECEIVE_MISSING) | ONE(RECEIVE_SMALL) |              \
	 ONE(RECEIVE_KEY) | ONE(RECEIVE_RIGHT))

static const struct kind {
	enum ibv_wr_opcode opcode;
	uint32_t right;
	bool takes_receive;
	unsigned flaws;
} kinds[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, false, OF_WRITE },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, IBV_ACCESS_REMOTE_WRITE, true,
	  OF_WRITE | ONE(RECEIVE_MISSING) },
	{ IBV_WR_SEND, 0, true, OF_SEND },
	{ IBV_WR_SEND_WITH_IMM, 0, true, OF_SEND },
	{ IBV_WR_SEND_WITH_INV, 0, true, ONE(REMOTE_KEY) | ONE(RECEIVE_SMALL) },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, false, OF_READ },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC, false,
	  OF_READ | ONE(ATOMIC_ALIGNMENT) },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC, false,
	  OF_READ | ONE(ATOMIC_ALIGNMENT) },
	{ IBV_WR_BIND_MW, 0, false, ONE(LOCAL_BOUNDS) },
	{ IBV_WR_LOCAL_INV, 0, false, ONE(LOCAL_KEY) },
};

/* A request, in terms that hold for either rig. */
struct step {
	const struct kind *kind;
	enum flaw flaw;
	int side;
	unsigned flags;
	uint32_t length;
	bool by_window;
	bool chased;   /* an empty signalled write follows it in the same post */
	unsigned dice; /* the seed of its details */
};

struct outcome {
	int refusal;
	unsigned count;
	struct ibv_wc wc[4];
};

static unsigned roll(unsigned *dice, unsigned faces)
{
	return (unsigned)rand_r(dice) % faces;
}

static bool is_about_window(const struct step *step)
{
	return step->kind->opcode >= IBV_WR_LOCAL_INV;
}

static uint32_t choose_length(unsigned *dice, const struct kind *kind)
{
	if (kind->right == IBV_ACCESS_REMOTE_ATOMIC)
		return 8;
	if (!kind->right && !kind->takes_receive)
		return 0;
	if (roll(dice, 3) == 0) {
		uint32_t packets = roll(dice, 4);

		return packets ? packets * RIG_MTU - 1 + roll(dice, 3) : 0;
	}
	return roll(dice, roll(dice, 2) ? RIG_INLINE + 1 : 3 * RIG_MTU);
}

/* `access` is what the QPs allow. */
static struct step choose_step(unsigned *dice, enum flaw flaw, uint32_t access)
{
	struct step step = { .flaw = flaw };

	do
		step.kind = &kinds[roll(dice, ARRAY_SIZE(kinds))];
	while ((flaw && !(step.kind->flaws & ONE(flaw))) ||
	       !(step.kind->right & ~access) == (flaw == QP_RIGHT));
	step.side = (int)roll(dice, 2);
	step.length = flaw == INLINE_LENGTH ? RIG_INLINE + 1 : choose_length(dice, step.kind);
	step.by_window = !flaw && step.kind->right && roll(dice, 8) == 0;
	step.flags = roll(dice, 2) * IBV_SEND_FENCE;
	step.flags |= roll(dice, 2) * IBV_SEND_SOLICITED;
	if (flaw == INLINE_LENGTH ||
	    (step.kind->flaws & ONE(INLINE_LENGTH) && step.length <= RIG_INLINE && roll(dice, 2)))
		step.flags |= IBV_SEND_INLINE;
	step.chased = access & IBV_ACCESS_REMOTE_WRITE && !is_about_window(&step) && roll(dice, 2);
	if (!step.chased || roll(dice, 2))
		step.flags |= IBV_SEND_SIGNALED;
	step.dice = roll(dice, RAND_MAX);
	return step;
}

static bool has_wrong_key(const struct step *step)
{
	return step->flaw == LOCAL_KEY || step->flaw == REMOTE_KEY;
}

static struct side *window_owner(struct rig *rig, const struct step *step)
{
	return &rig->sides[step->side ^ step->kind->takes_receive];
}

/* rxe follows a null pointer in the kernel when a window that is not bound is invalidated. */
static bool would_crash_rxe(struct rig *rig, const struct step *step)
{
	return is_about_window(step) && step->kind->opcode != IBV_WR_BIND_MW &&
	       !has_wrong_key(step) && !window_owner(rig, step)->bound;
}

static bool lacks_window(const struct rig *rig, const struct step *step)
{
	return !rig->sides[0].window && (step->by_window || is_about_window(step));
}

/* Cuts `length` into pieces, some perhaps empty, that lie apart. Returns how many. */
static int scatter(unsigned *dice, struct ibv_sge *sges, const struct ibv_mr *mr, uint32_t length)
{
	unsigned count = length || roll(dice, 2) ? 1 + roll(dice, RIG_SGES) : 0;

	for (unsigned i = 0; i < count; i++) {
		uint32_t piece = i + 1 == count ? length : roll(dice, length + 1);
		size_t offset = i * SGE_SPACE + roll(dice, 128);

		sges[i] = (struct ibv_sge){ (uintptr_t)mr->addr + offset, piece, mr->lkey };
		length -= piece;
	}
	return (int)count;
}

static void offer_receive(struct side *side, const struct step *step, unsigned *dice)
{
	struct ibv_sge sges[RIG_SGES];
	struct ibv_recv_wr request = { .wr_id = step->dice, .sg_list = sges }, *bad;
	uint32_t length = step->flaw == RECEIVE_SMALL ? roll(dice, MAX(1U, step->length))
						      : step->length + roll(dice, 2) * 50;

	request.num_sge = scatter(
		dice, sges, side->mrs[step->flaw == RECEIVE_RIGHT ? AREA_READ_ONLY : AREA_OPEN],
		length);
	if (step->flaw == RECEIVE_KEY && request.num_sge)
		sges[roll(dice, (unsigned)request.num_sge)].lkey ^= WRONG_KEY_BIT;
	assert_int_equal(ibv_post_recv(side->qp, &request, &bad), 0);
	side->receives++;
}

static void fill_local(struct ibv_send_wr *wr, const struct side *side, const struct step *step,
		       unsigned *dice)
{
	const struct ibv_mr *mr = side->mrs[step->flaw == LOCAL_RIGHT ? AREA_READ_ONLY : AREA_OPEN];

	wr->num_sge = scatter(dice, wr->sg_list, mr, step->length);

	struct ibv_sge *victim = &wr->sg_list[roll(dice, (unsigned)MAX(1, wr->num_sge))];
	if (step->flaw == LOCAL_KEY)
		victim->lkey ^= WRONG_KEY_BIT;
	/* Inline data is read through the pointer, whatever its key. */
	if (step->flaw == LOCAL_BOUNDS && !(step->flags & IBV_SEND_INLINE))
		victim->addr =
			(uintptr_t)mr->addr + RIG_BYTES - roll(dice, MAX(1U, victim->length));
	if (step->flaw == SGE_COUNT)
		wr->num_sge = RIG_SGES + 1;
}

static void fill_remote(struct ibv_send_wr *wr, const struct side *peer, const struct step *step,
			unsigned *dice)
{
	enum area lacking =
		step->kind->right == IBV_ACCESS_REMOTE_READ ? AREA_PRIVATE : AREA_READ_ONLY;
	const struct ibv_mr *mr = peer->mrs[step->flaw == REMOTE_RIGHT ? lacking : AREA_OPEN];
	uint32_t rkey = step->by_window ? peer->window->rkey : mr->rkey;
	uint32_t last = RIG_BYTES - step->length;
	uint64_t offset = roll(dice, 4) ? roll(dice, last) : last;

	if (step->flaw == REMOTE_KEY)
		rkey ^= roll(dice, 2) ? WRONG_KEY_BIT : 1;
	if (step->flaw == REMOTE_BOUNDS)
		offset = roll(dice, 2) ? last + MIN(step->length, 8U) : (uint64_t)-8;
	if (step->kind->right != IBV_ACCESS_REMOTE_ATOMIC) {
		wr->wr.rdma.remote_addr = (uintptr_t)mr->addr + offset;
		wr->wr.rdma.rkey = rkey;
		return;
	}
	offset &= ~7ULL;
	wr->wr.atomic.remote_addr =
		(uintptr_t)mr->addr + offset + (step->flaw == ATOMIC_ALIGNMENT ? 4 : 0);
	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.swap = step->dice;
	wr->wr.atomic.compare_add =
		roll(dice, 2) && offset < RIG_BYTES ? ((uint64_t *)mr->addr)[offset / 8] : 5;
}

/* A window covers all of its region, since rxe does not hold a peer to a window's bounds. */
static void fill_window(struct ibv_send_wr *wr, struct rig *rig, const struct step *step,
			unsigned *dice)
{
	const struct side *owner = window_owner(rig, step);
	struct ibv_mr *mr = owner->mrs[AREA_OPEN];

	if (wr->opcode != IBV_WR_BIND_MW) {
		wr->invalidate_rkey = owner->window->rkey ^ has_wrong_key(step);
		return;
	}
	wr->imm_data = 0;
	wr->bind_mw.mw = owner->window;
	wr->bind_mw.rkey = ibv_inc_rkey(owner->window->rkey);
	wr->bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)mr->addr, RIG_BYTES + !!step->flaw,
					   roll(dice, 3) ? REMOTE_ALL : IBV_ACCESS_REMOTE_READ };
}

static struct ibv_wc take(struct outcome *outcome, struct ibv_cq *cq, const char *story)
{
	struct ibv_wc *wc = &outcome->wc[outcome->count++];

	assert_true(outcome->count <= ARRAY_SIZE(outcome->wc));
	for (uint64_t since = monotonic_ms(); ibv_poll_cq(cq, 1, wc) != 1; sched_yield())
		if (monotonic_ms() - since > WAIT_LIMIT_MS)
			fail_test("%s: a completion is missing", story);
	/* rxe hands on the kernel's bit for an invalidation, which in verbs has another name. */
	if (wc->wc_flags & IBV_WC_IP_CSUM_OK)
		wc->wc_flags ^= IBV_WC_IP_CSUM_OK | IBV_WC_WITH_INV;
	/* libmlx5 takes this flag from bytes that a short payload has overwritten. */
	if (driver_is("mlx5"))
		wc->wc_flags &= ~(unsigned)IBV_WC_GRH;
	return *wc;
}

static void take_receives(struct outcome *outcome, struct side *side, const char *story)
{
	for (; side->receives; side->receives--)
		take(outcome, side->qp->recv_cq, story);
}

static struct outcome play(struct rig *rig, const struct step *step, const char *story)
{
	struct side *side = &rig->sides[step->side], *peer = &rig->sides[!step->side];
	struct ibv_sge sges[RIG_SGES + 1] = { 0 };
	struct ibv_send_wr chaser = { .wr_id = 1, .send_flags = IBV_SEND_SIGNALED }, *bad;
	struct ibv_send_wr wr = { .wr_id = step->dice + 2ULL,
				  .next = step->chased ? &chaser : NULL,
				  .sg_list = sges,
				  .opcode = step->kind->opcode,
				  .send_flags = step->flags,
				  .imm_data = step->dice };
	struct outcome outcome = { 0 };
	uint32_t window_key = side->window ? side->window->rkey : 0;
	unsigned dice = step->dice;

	if (step->kind->takes_receive && step->flaw != RECEIVE_MISSING)
		offer_receive(peer, step, &dice);
	if (step->kind->takes_receive || step->kind->right)
		fill_local(&wr, side, step, &dice);
	if (step->kind->right)
		fill_remote(&wr, peer, step, &dice);
	if (is_about_window(step))
		fill_window(&wr, rig, step, &dice);
	outcome.refusal = ibv_post_send(side->qp, &wr, &bad);
	/* libmlx5 reports too many SGEs or inline bytes as it does a full queue. */
	if (!rig->session && driver_is("mlx5") && outcome.refusal == ENOMEM)
		outcome.refusal = EINVAL;
	if (outcome.refusal)
		return outcome;
	while (take(&outcome, side->qp->send_cq, story).wr_id != (step->chased ? 1 : wr.wr_id))
		continue;
	if (wr.opcode == IBV_WR_BIND_MW)
		side->window->rkey = outcome.wc[0].status ? window_key : wr.bind_mw.rkey;
	if (!outcome.wc[0].status)
		take_receives(&outcome, peer, story);
	if (is_about_window(step) && !outcome.wc[outcome.count - 1].status)
		window_owner(rig, step)->bound = wr.opcode == IBV_WR_BIND_MW;
	return outcome;
}

/* Only the id and the status are defined in a failed completion, and each rig has its own keys. */
static const char *tell(const struct outcome *outcome)
{
	const char *text = format("post gives %d", outcome->refusal);

	for (const struct ibv_wc *wc = outcome->wc; wc < outcome->wc + outcome->count; wc++) {
		bool has_immediate = wc->opcode & IBV_WC_RECV && wc->wc_flags & IBV_WC_WITH_IMM;

		text = format("%s; %llu: %s", text, (unsigned long long)wc->wr_id,
			      ibv_wc_status_str(wc->status));
		if (!wc->status)
			text = format("%s, opcode %d, %u bytes, flags %#x, immediate %u", text,
				      wc->opcode, wc->byte_len, wc->wc_flags,
				      has_immediate ? wc->imm_data : 0);
	}
	return text;
}

static bool is_local_failure(enum ibv_wc_status status)
{
	return status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_LOC_PROT_ERR ||
	       status == IBV_WC_MW_BIND_ERR;
}

/* When rxe's requester fails a request, its completer may flush that request first. */
static void excuse_flush(struct outcome *on_rxe, const struct outcome *other)
{
	if (on_rxe->wc[0].status == IBV_WC_WR_FLUSH_ERR && is_local_failure(other->wc[0].status))
		on_rxe->wc[0].status = other->wc[0].status;
}

/*
 * An SGE out of bounds is a protection error to rxe in Linux 6.1, and an operation error in 6.12.
 */
static void merge_bounds_errors(struct outcome *outcome, const struct step *step)
{
	if (step->flaw == LOCAL_BOUNDS && step->kind->flaws & ONE(INLINE_LENGTH) &&
	    outcome->wc[0].status == IBV_WC_LOC_PROT_ERR)
		outcome->wc[0].status = IBV_WC_LOC_QP_OP_ERR;
}

static void compare(struct rig *const rigs[2], const struct outcome outcomes[2], const char *story)
{
	if (strcmp(tell(&outcomes[0]), tell(&outcomes[1])) != 0)
		fail_test("%s\n   stock: %s\nbrokered: %s", story, tell(&outcomes[0]),
			  tell(&outcomes[1]));
	/* The packets that went before a local failure may still be on their way. */
	for (uint64_t since = monotonic_ms(); !same_memory(rigs[0], rigs[1]);)
		if (!keep_waiting(since))
			fail_test("%s: memory differs after: %s", story, tell(&outcomes[0]));
}

/* Returns whether the round can go on. */
static bool compare_step(struct rig *const rigs[2], const struct step *step, const char *story)
{
	/*
	 * The library refuses these as rxe's provider does. libmlx5 leaves alignment to the peer,
	 * grants more inline data than was asked for, and takes too many SGEs for a full queue.
	 */
	if (ONE(step->flaw) & (ONE(ATOMIC_ALIGNMENT) | ONE(INLINE_LENGTH) | ONE(SGE_COUNT)) &&
	    !driver_is("rxe")) {
		assert_int_equal(play(rigs[1], step, story).refusal, EINVAL);
		if (step->kind->takes_receive)
			offer_receive(&rigs[0]->sides[!step->side], step,
				      &(unsigned){ step->dice });
		return false;
	}

	struct outcome outcomes[2] = { play(rigs[0], step, format("%s, stock", story)),
				       play(rigs[1], step, format("%s, brokered", story)) };
	bool failed = false;

	merge_bounds_errors(&outcomes[0], step);
	merge_bounds_errors(&outcomes[1], step);
	excuse_flush(&outcomes[0], &outcomes[1]);
	if (strcmp(device_info(rigs[1]->session).name, "local") != 0)
		excuse_flush(&outcomes[1], &outcomes[0]);
	compare(rigs, outcomes, story);
	for (unsigned i = 0; i < outcomes[0].count; i++)
		failed |= outcomes[0].wc[i].status != IBV_WC_SUCCESS;
	/* A responder on rxe answers first, and fails its QP afterwards. */
	for (uint64_t since = monotonic_ms();
	     failed && (rig_state(rigs[0], 0) != rig_state(rigs[1], 0) ||
			rig_state(rigs[0], 1) != rig_state(rigs[1], 1));)
		if (!keep_waiting(since))
			fail_test("%s: the QPs' states differ", story);
	return !failed;
}

static void compare_leftovers(struct rig *const rigs[2], const char *story)
{
	struct outcome outcomes[2] = { 0 };
	struct ibv_wc surplus;

	for (int i = 0; i < 4; i++) {
		struct side *side = &rigs[i / 2]->sides[i % 2];

		if (side->receives)
			rig_move(rigs[i / 2], i % 2, IBV_QPS_ERR);
		take_receives(&outcomes[i / 2], side, story);
		if (ibv_poll_cq(side->qp->send_cq, 1, &surplus) ||
		    ibv_poll_cq(side->qp->recv_cq, 1, &surplus))
			fail_test("%s: rig %d has a completion too many", story, i / 2);
	}
	compare(rigs, outcomes, story);
}

static void compare_round(struct rig *const rigs[2], unsigned seed, unsigned round)
{
	unsigned dice = seed * 1000003 + round * 7919;
	enum flaw flaw = round % FLAW_COUNT;
	uint32_t access = REMOTE_ALL;
	const char *story = "";
	bool alive = true;

	if (flaw == QP_RIGHT)
		access &= ~((uint32_t)IBV_ACCESS_REMOTE_WRITE << roll(&dice, 3));
	rig_restart(rigs[0], access, round);
	rig_restart(rigs[1], access, round);
	for (unsigned left = 1 + roll(&dice, STEPS_MAX); alive && left--;) {
		struct step step;

		do
			step = choose_step(&dice, left ? NO_FLAW : flaw, access);
		while (would_crash_rxe(rigs[0], &step) || lacks_window(rigs[1], &step));
		story = format(
			"RBK_TEST_SEED=%u, round %u: opcode %d, flaw %d, %u bytes, flags %#x%s",
			seed, round, step.kind->opcode, step.flaw, step.length, step.flags,
			step.by_window ? ", by window" : "");
		alive = compare_step(rigs, &step, story);
	}
	compare_leftovers(rigs, format("%s, at the end", story));
}

static unsigned setting(const char *name, unsigned fallback)
{
	const char *value = getenv(name);

	return value ? (unsigned)strtoul(value, NULL, 0) : fallback;
}

static void compare_with_stock(struct rbk_session *session)
{
	require_ib_transport("connecting by hand");
	require_access(IBV_ACCESS_REMOTE_ATOMIC);
	require_type_2_windows();

	const struct rig_kind kind = { IBV_QPT_RC };
	struct rig *const rigs[2] = { stock_rig(kind), brokered_rig(session, kind) };

	for (unsigned round = 0; round < setting("RBK_TEST_ROUNDS", ROUNDS); round++)
		compare_round(rigs, setting("RBK_TEST_SEED", 1), round);
}

TEST(the_data_path_behaves_as_stock_verbs_do, NEEDS_VERBS)
{
	compare_with_stock(open_session());
}

TEST(the_local_device_behaves_as_stock_verbs_do, NEEDS_VERBS | NEEDS_RELAY)
{
	/* It follows rxe in what the standard leaves open. */
	require_driver("rxe");

	compare_with_stock(open_session(.dir = start_daemon(.device = "local")->dir));
}
