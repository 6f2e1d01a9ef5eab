/* The relay serves rings that the input fills and scribbles on, over either of its carriers. */
#include <string.h>
#include <sys/eventfd.h>

#include "daemon/device/local/device.h"
#include "daemon/device/local/shortcut.h"
#include "daemon/device/relay/relay.h"
#include "proto/access.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/keys.h"
#include "tests/fuzz/support/provider.h"
#include "tests/fuzz/support/script.h"
#include "tests/fuzz/support/simulation.h"

#define REPEATS_MAX 70U
#define CQ_ENTRIES(qp) ((qp)->cap.max_send_wr < 8 ? 3 : 64)
#define CONNECTION_MASK                                                                            \
	(IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU |                  \
	 IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RNR_RETRY)

const struct script_language script_language = {
	.step = &fuzz__ring_step__descriptor,
	.words = (const char *const[]){ "\x01", "\x02", "\x08", "\xff\xff\xff\xff", NULL },
};

#define SRQ_DEPTH 5
#define SRQ_SGE 2

/* Pairs, within a PD or between two. Each QP has a CQ of its own, and some share the one SRQ. */
static const struct plan {
	unsigned int pd_number;
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	bool has_srq;
} plans[] = {
	{ 0, IBV_QPT_RC, { 40, 2, RING_SGE_MAX, 3, RING_INLINE_MAX } },
	{ 0, IBV_QPT_RC, { 4, 40, 1, RING_SGE_MAX, 0 } },
	{ 0, IBV_QPT_RC, { 8, 1, 3, 0, 33 } },
	{ 1, IBV_QPT_RC, { 1, 3, 0, 1, 8 } },
	{ 0, IBV_QPT_UC, { 8, 2, RING_SGE_MAX, 2, 8 } },
	{ 0, IBV_QPT_UC, { 2, 0, 1, 0, 0 }, true },
	{ 0, IBV_QPT_UD, { 8, 0, 2, 0, 40 }, true },
	{ 1, IBV_QPT_UD, { 8, 3, 1, 2, 8 } },
	{ 0, IBV_QPT_RC, { 8, 0, RING_SGE_MAX, 0, 0 }, true },
	{ 0, IBV_QPT_RC, { 2, 0, 1, 0, 0 }, true },
};

/* Their numbers are 1 to 4. Both UD QPs are in the group. */
static const struct ah_plan {
	unsigned int pd_number;
	union ibv_gid gid;
} ah_plans[] = {
	{ 0, { .raw = { [15] = 1 } } },
	{ 1, { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } } },
	{ 0, { .raw = { 0xff, 0x0e, [15] = 1 } } },
	{ 1, { .raw = { 0xff, 0x0e, [15] = 1 } } },
};
static const union ibv_gid *const group = &ah_plans[2].gid;

static struct dev_ah ahs[ARRAY_SIZE(ah_plans)]; /* `pd` is NULL once destroyed */
static struct dev_srq srq;
static uint32_t posted_to_srq;

static struct qp {
	struct dev_client *client;
	struct dev_cq cq;
	struct dev_qp dev;
	struct relay_qp *relay; /* NULL once destroyed; only its rings and their shapes are used */
	uint32_t posted[2];	/* sends, receives */
	bool abused;
} qps[ARRAY_SIZE(plans)];

static const struct backend *backend;
static struct device *device;
static struct dev_context context;
static struct dev_pd pds[KEYS_PDS];
static struct dev_client clients[KEYS_PDS];
static struct qp *current;
static bool stalled;

static union {
	struct ring_send send;
	struct ring_recv receive;
} entry;
static bool entry_is_receive;

static struct qp *peer_of(const struct qp *qp)
{
	return &qps[(qp - qps) ^ 1];
}

static struct ring_cq *completions_of(const struct qp *qp)
{
	return ((struct relay_cq *)qp->cq.state)->ring;
}

static void move(struct qp *qp, enum ibv_qp_state state)
{
	backend->modify_qp(qp->client, &qp->dev, &(struct ibv_qp_attr){ .qp_state = state },
			   IBV_QP_STATE);
}

static void connect_qp(struct qp *qp, const Fuzz__Connection *connection)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.qp_access_flags = ACCESS_REMOTE & ~connection->denied,
		.dest_qp_num = peer_of(qp)->dev.qpn,
		.path_mtu = IBV_MTU_256 + connection->mtu % IBV_MTU_4096,
		.max_rd_atomic = !connection->no_reads,
		.max_dest_rd_atomic = !connection->no_reads,
		.timeout = (uint8_t)(connection->timeout % 32),
		.rnr_retry = (uint8_t)(7 - connection->rnr_retry % 8),
	};

	backend->modify_qp(qp->client, &qp->dev, &attr, CONNECTION_MASK);
}

static void make_qp(struct qp *qp, const struct plan *plan)
{
	*qp = (struct qp){
		.client = &clients[plan->pd_number],
		.cq = { .entries = CQ_ENTRIES(plan), .ring_fd = -1 },
		.dev = { .pd = &pds[plan->pd_number],
			 .send_cq = &qp->cq,
			 .recv_cq = &qp->cq,
			 .srq = plan->has_srq ? &srq : NULL,
			 .type = plan->type,
			 .cap = plan->cap,
			 .signal_all = (qp - qps) % 2 },
	};
	require(backend->create_cq(qp->client, &qp->cq) == 0);
	require(backend->create_qp(qp->client, &qp->dev) == 0);
	qp->relay = qp->dev.state;
	if (plan->type == IBV_QPT_UD)
		require(backend->attach_mcast(qp->client, &qp->dev, group, 0) == 0);
}

static void make_ah(struct dev_ah *ah, const struct ah_plan *plan)
{
	*ah = (struct dev_ah){ &pds[plan->pd_number], { .grh.dgid = plan->gid, .is_global = 1 } };
	require(backend->create_ah(&clients[plan->pd_number], ah) == 0);
}

static void end_ah(struct dev_ah *ah)
{
	if (ah->pd)
		backend->destroy_ah(&clients[ah->pd - pds], ah);
	ah->pd = NULL;
}

static struct relay_qp *srq_rings(void)
{
	return &((struct relay_srq *)srq.state)->rings;
}

static void start(const struct backend *carrier)
{
	static struct ibv_context verbs;
	struct error error;

	if (backend)
		return;
	backend = carrier;
	require(local_device_open(&error) == 0);
	device = list_first(&devices, struct device, link);
	device->verbs = &verbs;
	/* The mock provider has no extended QPs. */
	if (carrier == &verbs_backend)
		device->limits.features &= ~(uint32_t)RBK_FEATURE_ATOMIC_WRITE;
	context = (struct dev_context){ .backend = backend, .device = device };
	require(backend->open(&context) == 0);
	for (size_t i = 0; i < KEYS_PDS; i++) {
		clients[i] = (struct dev_client){ .context = &context };
		require(backend->alloc_pd(&context, &pds[i]) == 0 &&
			backend->attach(&clients[i]) == 0);
	}
	keys_make(&context, pds);
	srq = (struct dev_srq){ .pd = pds, .depth = SRQ_DEPTH, .sge = SRQ_SGE, .ring_fd = -1 };
	posted_to_srq = 0;
	require(backend->create_srq(clients, &srq) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(ahs); i++)
		make_ah(&ahs[i], &ah_plans[i]);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		make_qp(&qps[i], &plans[i]);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		connect_qp(&qps[i], &(Fuzz__Connection){ .mtu = 0 });
}

static void note_slot(const struct qp *qp, bool is_receive, uint32_t position)
{
	struct relay_qp *relay = qp->relay;

	if (is_receive)
		keys_note_receive(ring_slot(relay->ring, &relay->recv.shape, position),
				  qp->dev.cap.max_recv_sge, qp->dev.pd);
	else
		keys_note_send(ring_slot(relay->ring, &relay->send.shape, position),
			       qp->dev.cap.max_send_sge, qp->dev.pd, peer_of(qp)->dev.pd);
}

static void *srq_slot(uint32_t position)
{
	return ring_slot(srq_rings()->ring, &srq_rings()->recv.shape, position);
}

static void post_to_srq(void)
{
	void *slot = srq_slot(posted_to_srq);

	entry.receive.mark = ++posted_to_srq;
	memcpy(slot, &entry, srq_rings()->recv.shape.slot_size);
	keys_note_receive(slot, SRQ_SGE, srq.pd);
}

/* It does not wait for room. */
static void post(struct qp *qp)
{
	if (entry_is_receive && qp->dev.srq) {
		post_to_srq();
		return;
	}

	struct ring_qp *ring = qp->relay->ring;
	struct ring_shape *shape =
		entry_is_receive ? &qp->relay->recv.shape : &qp->relay->send.shape;
	uint32_t position = qp->posted[entry_is_receive]++;

	qp->abused |= position - (entry_is_receive ? ring->recv_retired : ring->send_retired) >=
		      shape->depth;
	entry.send.mark = position + 1;
	memcpy(ring_slot(ring, shape, position), &entry, MIN(shape->slot_size, sizeof(entry)));
	note_slot(qp, entry_is_receive, position);
}

static uint32_t write_list(struct ibv_sge *to, Fuzz__Sge *const *list, size_t count, uint32_t more)
{
	for (size_t i = 0; count && i < MIN(count + more, RING_SGE_MAX); i++) {
		const Fuzz__Sge *sge = list[MIN(i, count - 1)];

		to[i] = (struct ibv_sge){ sge->address, sge->length, keys_translate(sge->key) };
	}
	return (uint32_t)count + more;
}

static void write_send(const struct qp *qp, const Fuzz__Send *step)
{
	struct ring_send *send = &entry.send;
	bool is_atomic = opcode_is_atomic((uint8_t)step->opcode);

	*send = (struct ring_send){ .opcode = (uint8_t)step->opcode,
				    .flags = (uint8_t)step->flags,
				    .remote_addr = step->address,
				    .rkey = keys_translate(step->key),
				    .immediate = keys_translate(step->old_key),
				    .atomic = { step->compare_add, .swap = step->swap } };
	send->count = (uint16_t)write_list(is_atomic ? send->atomic.sges : send->sges, step->sge,
					   step->n_sge, step->more);
	if (qp->dev.type == IBV_QPT_UD)
		send->rkey = step->key < ARRAY_SIZE(qps) ? qps[step->key].dev.qpn : step->key;
	if (!step->bind)
		return;
	send->bind.length = step->bind->length;
	send->bind.lkey = keys_translate(step->bind->key);
	send->bind.access = (uint32_t)step->bind->address;
}

static void scribble(void *ring, size_t size, const Fuzz__Damage *step)
{
	struct damage damage = damage_from_step(step);

	damage.length = 0;
	damage_apply(damage, ring, size, size);
}

static void scribble_on_qp(struct qp *qp, const Fuzz__Damage *step)
{
	scribble(qp->relay->ring, qp->dev.send_ring.size, step);
	qp->abused = true;
	for (uint32_t i = 0; i <= qp->relay->send.shape.mask; i++)
		note_slot(qp, false, i);
	for (uint32_t i = 0; i <= qp->relay->recv.shape.mask; i++)
		note_slot(qp, true, i);
}

static void scribble_on_srq(const Fuzz__Damage *step)
{
	scribble(srq_rings()->ring, srq.ring.size, step);
	for (uint32_t i = 0; i <= srq_rings()->recv.shape.mask; i++)
		keys_note_receive(srq_slot(i), SRQ_SGE, srq.pd);
}

static void poll_all(struct ring_cq *ring, uint32_t entries)
{
	while (ring->slots[ring->consumed & ring_mask_for(entries)].mark == ring->consumed + 1)
		ring->consumed++;
}

static void destroy_qp(struct qp *qp)
{
	if (qp->dev.type == IBV_QPT_UD)
		backend->detach_mcast(qp->client, &qp->dev, group, 0);
	backend->destroy_qp(qp->client, &qp->dev);
	backend->destroy_cq(qp->client, &qp->cq);
	qp->relay = NULL;
}

static void grant(struct qp *qp, const Rbk__GrantKey *asked)
{
	struct dev_grant grant = { .key = keys_translate(asked->key),
				   .is_remote = asked->remote,
				   .slot = asked->slot };

	if (!backend->grant_key || backend->grant_key(qp->client, &qp->dev, &grant) < 0)
		return;
	require(qp->dev.type == IBV_QPT_RC && qp->relay->ring->granted[grant.slot] == grant.key);
	keys_check_grant(&grant, (grant.is_remote ? peer_of(qp) : qp)->dev.pd);
}

static bool is_ready(struct qp *qp)
{
	enum ibv_qp_state state;

	return qp->relay && backend->query_qp_state(qp->client, &qp->dev, &state) == 0 &&
	       state == IBV_QPS_RTS;
}

/* A grant ends with its key, and with either QP. */
static void check_grants(struct qp *qp)
{
	for (size_t slot = 0; qp->relay && !qp->abused && slot < RING_GRANTS; slot++) {
		uint32_t key = qp->relay->ring->granted[slot];

		require(!key || (keys_is_live(key) && is_ready(qp) && is_ready(peer_of(qp))));
	}
}

static void run_on_qp(struct qp *qp, const Fuzz__RingStep *step)
{
	switch (step->step_case) {
	case FUZZ__RING_STEP__STEP_SEND:
		entry_is_receive = false;
		write_send(qp, step->send);
		post(qp);
		break;
	case FUZZ__RING_STEP__STEP_RECEIVE:
		entry_is_receive = true;
		entry.receive.count = write_list(entry.receive.sges, step->receive->sge,
						 step->receive->n_sge, step->receive->more);
		post(qp);
		break;
	case FUZZ__RING_STEP__STEP_REPEAT:
		for (uint32_t i = 0; i < step->repeat % REPEATS_MAX; i++)
			post(qp);
		break;
	case FUZZ__RING_STEP__STEP_SCRIBBLE:
		scribble_on_qp(qp, step->scribble);
		break;
	case FUZZ__RING_STEP__STEP_SCRIBBLE_CQ:
		scribble(completions_of(qp), qp->cq.ring.size, step->scribble_cq);
		break;
	case FUZZ__RING_STEP__STEP_SCRIBBLE_SRQ:
		scribble_on_srq(step->scribble_srq);
		break;
	case FUZZ__RING_STEP__STEP_SRQ_LIMIT:
		backend->arm_srq(clients, &srq, step->srq_limit % (SRQ_DEPTH + 1));
		break;
	case FUZZ__RING_STEP__STEP_END_AH:
		end_ah(&ahs[step->end_ah % ARRAY_SIZE(ahs)]);
		break;
	case FUZZ__RING_STEP__STEP_GRANT:
		grant(qp, step->grant);
		break;
	case FUZZ__RING_STEP__STEP_MOVE:
		/* Only what the broker allows from any connected state. */
		move(qp, step->move % 2 ? IBV_QPS_ERR : IBV_QPS_RESET);
		break;
	case FUZZ__RING_STEP__STEP_RECONNECT:
		move(qp, IBV_QPS_RESET);
		connect_qp(qp, step->reconnect);
		break;
	case FUZZ__RING_STEP__STEP_ARM:
		completions_of(qp)->arming = step->arm;
		break;
	case FUZZ__RING_STEP__STEP_POLL:
		poll_all(completions_of(qp), qp->cq.entries);
		break;
	case FUZZ__RING_STEP__STEP_END:
		if (step->end < KEYS_OBJECTS)
			keys_end(step->end);
		else
			destroy_qp(qp);
		break;
	default:
		break;
	}
}

static void ring_doorbell(const struct qp *qp)
{
	if (!qp->relay)
		return;
	qp->relay->ring->asleep = 0;
	if (qp->dev.srq)
		srq_rings()->ring->asleep = 0;
	eventfd_write(qp->client->fd, 1);
}

static void trace(void)
{
	for (const struct qp *qp = qps; qp < qps + ARRAY_SIZE(qps); qp++) {
		const struct relay_cq *cq = qp->cq.state;

		if (qp->relay && cq->produced)
			dprintf(STDERR_FILENO, "  QP %td has had %u completions, the last: %s\n",
				qp - qps, cq->produced,
				ibv_wc_status_str(
					cq->ring->slots[(cq->produced - 1) & cq->mask].wc.status));
	}
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__RingStep *step = message;

	if (step->step_case == FUZZ__RING_STEP__STEP_PROVIDER && !backend) {
		provider_fail_every(step->provider);
		start(&verbs_backend);
	}
	start(&local_backend);
	if (step->step_case == FUZZ__RING_STEP__STEP_QP) {
		current = &qps[step->qp % ARRAY_SIZE(qps)];
		return;
	}
	if (step->step_case == FUZZ__RING_STEP__STEP_STALL)
		stalled = step->stall;
	if (step->step_case == FUZZ__RING_STEP__STEP_WAIT_MS)
		simulation_pass_time(step->wait_ms);
	if (current->relay)
		run_on_qp(current, step);
	ring_doorbell(current);
	if (!stalled)
		simulation_run_relay();
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		check_grants(&qps[i]);
	if (fuzz_tracing)
		trace();
}

/* Whatever its peer has done, a QP that kept to the rules gets all its requests back. */
static void require_flush(struct qp *qp)
{
	struct ring_qp *ring = qp->relay->ring;
	enum ibv_qp_state state;

	require(backend->query_qp_state(qp->client, &qp->dev, &state) == 0);
	if (qp->abused || state == IBV_QPS_RESET)
		return;
	move(qp, IBV_QPS_ERR);
	ring_doorbell(qp);
	simulation_run_relay();
	require(ring->send_retired == qp->posted[0] && ring->recv_retired == qp->posted[1]);
}

static void stop(void)
{
	for (struct qp *qp = qps; qp < qps + ARRAY_SIZE(qps); qp++) {
		if (!qp->relay)
			continue;
		require_flush(qp);
		destroy_qp(qp);
	}
	backend->destroy_srq(clients, &srq);
	for (size_t i = 0; i < ARRAY_SIZE(ahs); i++)
		end_ah(&ahs[i]);
	for (unsigned int object = KEYS_OBJECTS; object--;)
		keys_end(object);
	for (size_t i = 0; i < KEYS_PDS; i++) {
		backend->detach(&clients[i]);
		backend->dealloc_pd(&context, &pds[i]);
	}
	backend->close(&context);
	list_remove(&device->link);
	device->ops->close(device);
	backend = NULL;
}

/* What it makes lasts as long as the process. */
__attribute__((constructor)) static void prepare_process(void)
{
	shortcuts_start();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	simulation_reset();
	memset(&entry, 0, sizeof(entry));
	current = qps;
	stalled = entry_is_receive = false;
	script_run(data, size, run_step);
	if (backend)
		stop();
	require_holdings(before);
	return 0;
}
