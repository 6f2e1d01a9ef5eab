/* The driver for mlx5 leaves the adapter the same bytes as libmlx5, and reads its bytes alike. */
#include "lib/queue/queues.h"
#include "proto/qp.h"
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/device/mlx5-twin.h"

#define CHAIN_MAX 8
#define OUTSTANDING_MAX 64
#define ADDRESSES 64
#define OPCODES (IBV_WR_SEND_WITH_INV + 1)

/* What the adapter knows of the requests that it has been given. */
struct adapter {
	struct twins *twins;
	/* For a UD QP, the same addresses as libmlx5 and the daemon have made them. */
	struct ibv_ah *their_ahs[ADDRESSES];
	struct ibv_ah *our_ahs[ADDRESSES];
	struct {
		struct mlx5_wqe_ctrl_seg control;
		uint32_t length;
	} sends[OUTSTANDING_MAX];
	uint32_t sends_posted, sends_done;
	uint32_t blocks;
	uint32_t recvs_posted, recvs_done;
	uint32_t completions;
	/* Counts that show what a run has covered. */
	unsigned int opcodes[OPCODES];
	unsigned int unsignalled, wrapped_inline, refused_as_full;
	uint32_t plain_inline_lengths; /* a bit for each */
};

static uint32_t fill_list(const struct twins *twins, struct ibv_sge *list, int count)
{
	uint32_t length = 0;

	for (int i = 0; i < count; length += list[i++].length)
		list[i] = (struct ibv_sge){ (uintptr_t)twins->mr->addr + below(1000),
					    below(4) ? 1 + below(TWIN_INLINE / TWIN_SGES) : 0,
					    (uint32_t)random() };
	return length;
}

static enum ibv_wr_opcode any_opcode(enum ibv_qp_type type)
{
	uint32_t opcode;

	do
		opcode = below(OPCODES);
	while (!(qp_kind(type)->opcodes & 1U << opcode));
	return opcode;
}

static uint32_t make_send(const struct twins *twins, struct ibv_send_wr *wr, struct ibv_sge *list)
{
	*wr = (struct ibv_send_wr){
		.wr_id = any_number(),
		.sg_list = list,
		.num_sge = (int)below(TWIN_SGES + 1),
		.opcode = any_opcode(twins->qp->qp_type),
		.send_flags = below(UINT8_MAX) & (IBV_SEND_SIGNALED | IBV_SEND_FENCE |
						  IBV_SEND_SOLICITED | IBV_SEND_INLINE),
		.imm_data = (uint32_t)random(),
		.wr.rdma = { any_number(), (uint32_t)random() },
	};
	if (wr->opcode >= IBV_WR_RDMA_READ && wr->opcode != IBV_WR_SEND_WITH_INV)
		wr->send_flags &= ~IBV_SEND_INLINE;
	if (opcode_is_atomic(wr->opcode))
		wr->wr.atomic = (__typeof__(wr->wr.atomic)){ any_number(), any_number(),
							     any_number(), (uint32_t)random() };
	if (wr->opcode == IBV_WR_BIND_MW)
		wr->bind_mw = (__typeof__(wr->bind_mw)){
			twins->windows[below(2)],
			(uint32_t)random(),
			{ twins->mr, any_number(), below(3) ? below(1U << 31) + 1 : 0, below(64) },
		};
	if (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV)
		wr->num_sge = 0;
	return fill_list(twins, list, wr->num_sge);
}

/* Gives the address for our driver. */
static const void *choose_destination(const struct adapter *adapter, struct ibv_send_wr *wr)
{
	uint32_t which = below(ADDRESSES);

	if (adapter->twins->qp->qp_type != IBV_QPT_UD)
		return NULL;
	wr->wr.ud = (__typeof__(wr->wr.ud)){ adapter->their_ahs[which], below(1U << 24),
					     (uint32_t)any_number() };
	return ah_of(adapter->our_ahs[which])->driver;
}

static size_t send_offset(const struct adapter *adapter, uint32_t offset)
{
	return (adapter->blocks * MLX5_BLOCK + offset) %
	       (adapter->twins->their_qp.sq.wqe_cnt * MLX5_BLOCK);
}

/* libmlx5 leaves some reserved fields as it finds them. Ours must write all that is read. */
static void prepare_free_blocks(struct adapter *adapter)
{
	const struct twins *twins = adapter->twins;
	uint16_t used = (uint16_t)(adapter->blocks - twins->our_qp.oldest_block);

	for (uint32_t i = 0; i < twins->their_qp.sq.wqe_cnt - used; i++) {
		size_t offset = send_offset(adapter, i * MLX5_BLOCK);

		memset((uint8_t *)twins->their_qp.sq.buf + offset, 0, MLX5_BLOCK);
		memset(twins->our_qp.send.ring + offset, 0xa5, MLX5_BLOCK);
	}
}

static void take_wqe(struct adapter *adapter, const struct ibv_send_wr *wr, uint32_t length)
{
	const uint8_t *theirs = adapter->twins->their_qp.sq.buf;
	const struct mlx5_wqe_ctrl_seg *control = (void *)(theirs + send_offset(adapter, 0));
	uint32_t size = (be32toh(control->qpn_ds) & 0x3f) * MLX5_SEGMENT;
	bool is_inline = wr->send_flags & IBV_SEND_INLINE && length;
	uint32_t padding = is_inline ? -(4 + length) % MLX5_SEGMENT : 0;

	assert_int_not_equal(size, 0);
	for (uint32_t at = 0; at < size; at += MLX5_SEGMENT)
		assert_memory_equal(adapter->twins->our_qp.send.ring + send_offset(adapter, at),
				    theirs + send_offset(adapter, at),
				    MIN(MLX5_SEGMENT, size - padding - at));
	adapter->wrapped_inline +=
		is_inline && send_offset(adapter, size - 1) < send_offset(adapter, 0);
	adapter->opcodes[wr->opcode]++;
	adapter->sends[adapter->sends_posted % OUTSTANDING_MAX].control = *control;
	adapter->sends[adapter->sends_posted++ % OUTSTANDING_MAX].length = length;
	adapter->blocks += (size + MLX5_BLOCK - 1) / MLX5_BLOCK;
}

static void assert_same_records(const struct twins *twins)
{
	assert_memory_equal(twins->our_qp.record->words, twins->their_qp.dbrec, 8);
	assert_int_equal(twins->our_cq.record->words[0], twins->their_cq.dbrec[0]);
}

static void write_ours(struct adapter *adapter, const struct ibv_send_wr *wr, uint32_t length,
		       const void *address)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	bool is_plain = !address && wr->num_sge == 1 && length &&
			(!is_inline || length <= PLAIN_INLINE_MAX) &&
			(wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_SEND ||
			 wr->opcode == IBV_WR_RDMA_READ);

	if (is_plain)
		mlx5_driver.write_plain(&adapter->twins->our_qp, wr, length, is_inline);
	else
		mlx5_driver.write_send(&adapter->twins->our_qp, wr, length, address);
	if (is_plain && is_inline)
		adapter->plain_inline_lengths |= 1U << (length - 1);
}

static void post_send_chain(struct adapter *adapter, uint32_t count, unsigned int last_flags)
{
	struct twins *twins = adapter->twins;
	struct ibv_send_wr chain[CHAIN_MAX], *refused = NULL;
	struct ibv_sge lists[CHAIN_MAX][TWIN_SGES];
	const void *addresses[CHAIN_MAX];
	uint32_t lengths[CHAIN_MAX], taken = 0;

	for (uint32_t i = 0; i < count; i++) {
		lengths[i] = make_send(twins, &chain[i], lists[i]);
		addresses[i] = choose_destination(adapter, &chain[i]);
		chain[i].next = i + 1 < count ? &chain[i + 1] : NULL;
	}
	chain[count - 1].send_flags |= last_flags;
	prepare_free_blocks(adapter);
	for (; taken < count && mlx5_driver.send_has_room(&twins->our_qp); taken++)
		write_ours(adapter, &chain[taken], lengths[taken], addresses[taken]);
	if (taken)
		mlx5_driver.commit_sends(&twins->our_qp);
	assert_int_equal(ibv_post_send(twins->qp, chain, &refused), taken < count ? ENOMEM : 0);
	assert_ptr_equal(refused, taken < count ? &chain[taken] : NULL);
	adapter->refused_as_full += taken < count;
	for (uint32_t i = 0; i < taken; i++)
		take_wqe(adapter, &chain[i], lengths[i]);
	assert_int_equal(twins_take_send_doorbell(twins) != 0, taken != 0);
	assert_same_records(twins);
}

static void post_recv_chain(struct adapter *adapter, uint32_t count)
{
	struct twins *twins = adapter->twins;
	struct ibv_recv_wr chain[CHAIN_MAX], *refused = NULL;
	struct ibv_sge lists[CHAIN_MAX][4];
	uint32_t taken = 0;

	for (uint32_t i = 0; i < count; i++) {
		chain[i] = (struct ibv_recv_wr){ any_number(), i + 1 < count ? &chain[i + 1] : NULL,
						 lists[i], (int)below(5) };

		uint32_t length = fill_list(twins, lists[i], chain[i].num_sge);
		if (mlx5_driver.recv_has_room(&twins->our_qp))
			mlx5_driver.write_recv(&twins->our_qp, &chain[taken++], length);
	}
	if (taken)
		mlx5_driver.commit_recvs(&twins->our_qp);
	assert_int_equal(ibv_post_recv(twins->qp, chain, &refused), taken < count ? ENOMEM : 0);
	assert_ptr_equal(refused, taken < count ? &chain[taken] : NULL);
	adapter->refused_as_full += taken < count;
	adapter->recvs_posted += taken;
	assert_int_equal(memcmp(twins->our_qp.recv.ring, twins->their_qp.rq.buf,
				(size_t)twins->their_qp.rq.wqe_cnt * twins->their_qp.rq.stride),
			 0);
	assert_same_records(twins);
}

/* `syndrome` is negative for a success. */
static void complete(struct adapter *adapter, struct mlx5_cqe64 cqe, int kind, int syndrome)
{
	if (syndrome >= 0) {
		((uint8_t *)&cqe)[offsetof(struct mlx5_err_cqe, syndrome)] = (uint8_t)syndrome;
		((uint8_t *)&cqe)[offsetof(struct mlx5_err_cqe, vendor_err_synd)] =
			(uint8_t)random();
		kind = kind == MLX5_CQE_REQ ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR;
	}
	cqe.op_own = (uint8_t)(kind << 4);
	twins_complete(adapter->twins, cqe);
	adapter->completions++;
}

/* As on an adapter, an unsignalled request gives a completion only if it fails. */
static void finish_send(struct adapter *adapter, int syndrome)
{
	__typeof__(*adapter->sends) *send =
		&adapter->sends[adapter->sends_done++ % OUTSTANDING_MAX];
	uint32_t first = be32toh(send->control.opmod_idx_opcode);

	if (syndrome < 0 && !(send->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE))
		adapter->unsignalled++;
	else
		complete(adapter,
			 (struct mlx5_cqe64){ .byte_cnt = htobe32(send->length),
					      .sop_drop_qpn = htobe32(first << 24),
					      .wqe_counter = htobe16((uint16_t)(first >> 8)) },
			 MLX5_CQE_REQ, syndrome);
}

static void finish_recv(struct adapter *adapter, int syndrome)
{
	complete(adapter,
		 (struct mlx5_cqe64){ .ml_path = (uint8_t)random(),
				      .slid = (uint16_t)random(),
				      .flags_rqpn = (uint32_t)any_number(),
				      .imm_inval_pkey = (uint32_t)any_number(),
				      .byte_cnt = (uint32_t)any_number(),
				      .wqe_counter = htobe16((uint16_t)adapter->recvs_done++) },
		 MLX5_CQE_RESP_WR_IMM + (int)below(4), syndrome);
}

/* Polls both until they are empty, and gives a bit for each status that came. */
static uint32_t poll_both(struct adapter *adapter)
{
	uint32_t statuses = 0;
	int count;

	do {
		struct ibv_wc ours[CHAIN_MAX], theirs[CHAIN_MAX];
		int capacity = 1 + (int)below(CHAIN_MAX);

		count = ibv_poll_cq(adapter->twins->cq, capacity, theirs);
		assert_int_equal(mlx5_driver.poll(&adapter->twins->our_cq, capacity, ours), count);
		for (int i = 0; i < count; i++) {
			assert_same_completion(&ours[i], &theirs[i]);
			statuses |= 1U << theirs[i].status;
		}
		adapter->completions -= (uint32_t)count;
		assert_same_records(adapter->twins);
	} while (count);
	assert_int_equal(adapter->completions, 0);
	return statuses;
}

static void exchange_sends(struct adapter *adapter)
{
	post_send_chain(adapter, 1 + below(CHAIN_MAX), 0);
	for (uint32_t left = below(CHAIN_MAX); left && adapter->sends_done != adapter->sends_posted;
	     left--) {
		/* A queue that is full of unsignalled requests would be stuck for good. */
		bool is_stuck = adapter->sends_done + 1 == adapter->sends_posted &&
				!mlx5_driver.send_has_room(&adapter->twins->our_qp);

		finish_send(adapter, is_stuck ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR : -1);
	}
	poll_both(adapter);
}

static struct adapter *make_adapter(struct twins *twins)
{
	struct adapter *adapter = allocate(sizeof(*adapter));

	adapter->twins = twins;
	return adapter;
}

TEST(chains_of_every_opcode_are_the_same_past_the_wrap, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(0));

	while (adapter->blocks < PAST_THE_WRAP)
		exchange_sends(adapter);
	for (int opcode = 0; opcode < OPCODES; opcode++)
		assert_true(adapter->opcodes[opcode] > 1000);
	assert_true(adapter->unsignalled > 1000);
	assert_int_equal(adapter->plain_inline_lengths, (1U << PLAIN_INLINE_MAX) - 1);
	assert_true(adapter->wrapped_inline > 10);
	assert_true(adapter->refused_as_full > 10);
}

TEST(uc_requests_are_the_same, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(.type = IBV_QPT_UC));

	while (adapter->sends_done < 1000)
		exchange_sends(adapter);
	assert_true(adapter->opcodes[IBV_WR_RDMA_WRITE] && adapter->opcodes[IBV_WR_BIND_MW]);
}

/* To the port itself, from each of its first GIDs, at every rate. Without a flow label the UDP port
 * would be random. */
static void make_addresses(struct adapter *adapter)
{
	struct ibv_pd *theirs = adapter->twins->qp->pd, *ours = make_pd(open_session());
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(theirs->context, 1, &port), 0);
	for (uint32_t i = 0; i < ADDRESSES; i++) {
		struct ibv_ah_attr attr = {
			.grh = { .flow_label = 1 + below(IB_GRH_FLOWLABEL_MASK),
				 .sgid_index = i % 4,
				 .hop_limit = 1 + below(UINT8_MAX),
				 .traffic_class = (uint8_t)random() },
			.dlid = port.lid,
			.sl = below(16),
			.static_rate = i ? IBV_RATE_2_5_GBPS + i % (IBV_RATE_600_GBPS - 1) : 0,
			.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET || below(2),
			.port_num = 1,
		};
		struct ibv_gid_entry entry;

		while (ibv_query_gid_ex(theirs->context, 1, attr.grh.sgid_index, &entry, 0))
			assert_true(attr.grh.sgid_index--);
		attr.grh.dgid = entry.gid;
		adapter->their_ahs[i] = ibv_create_ah(theirs, &attr);
		assert_non_null(adapter->their_ahs[i]);
		assert_ok(rbk_ah_create(ours, &attr, &adapter->our_ahs[i]));
	}
}

static void exchange_datagrams(void)
{
	struct adapter *adapter = make_adapter(make_twins(.type = IBV_QPT_UD));

	make_addresses(adapter);
	while (adapter->sends_done < 2000)
		exchange_sends(adapter);
	assert_true(adapter->opcodes[IBV_WR_SEND] && adapter->opcodes[IBV_WR_SEND_WITH_IMM]);
	assert_true(adapter->wrapped_inline > 2);
}

TEST(datagrams_and_their_addresses_are_the_same, NEEDS_DIRECT)
{
	exchange_datagrams();
}

/* Without an interface the model is InfiniBand. */
static void reload_model(void *parameter)
{
	struct rbk_session *session = open_session();

	make_cq(session, 1);
	run_ok("rmmod", "mlx5_model");
	expect_event(session, RBK_EVENT_DEVICE_REMOVED);
	close_session(session);
	run_ok("insmod", "/run/mlx5_model.ko", parameter);
	wait_until(daemon_status(shared_daemon())->n_devices == 1);
}

TEST(addresses_on_infiniband_are_the_same, NEEDS_DIRECT | NEEDS_GUEST)
{
	require_model();
	defer(reload_model, "netdev=net0");
	reload_model(NULL);
	exchange_datagrams();
}

TEST(signal_all_signals_every_request, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(.signal_all = true));

	while (adapter->sends_done < 500)
		exchange_sends(adapter);
	assert_int_equal(adapter->unsignalled, 0);
}

TEST(receives_are_the_same_past_the_wrap, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(0));

	while (adapter->recvs_done < PAST_THE_WRAP) {
		post_recv_chain(adapter, 1 + below(CHAIN_MAX));
		for (uint32_t left = below(CHAIN_MAX);
		     left && adapter->recvs_done != adapter->recvs_posted; left--)
			finish_recv(adapter, -1);
		poll_both(adapter);
	}
	assert_true(adapter->refused_as_full > 10);
}

TEST(every_syndrome_gives_the_same_status, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(0));
	uint32_t statuses = 0;

	for (int syndrome = 0; syndrome <= UINT8_MAX; syndrome++) {
		post_send_chain(adapter, 2, 0);
		post_recv_chain(adapter, 1);
		finish_send(adapter, -1);
		finish_send(adapter, syndrome);
		finish_recv(adapter, syndrome);
		statuses |= poll_both(adapter);
	}
	/* Success, 13 errors that have a syndrome, and the general error for the rest. */
	assert_int_equal(__builtin_popcount(statuses), 15);
}

TEST(arming_is_the_same_after_each_event, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(.signal_all = true));
	struct twins *twins = adapter->twins;
	uint32_t sequence_numbers = 0;

	for (int i = 0; i < 200; i++) {
		bool solicited_only = below(2);

		assert_int_equal(ibv_req_notify_cq(twins->cq, solicited_only), 0);
		assert_int_equal(mlx5_driver.arm(&twins->our_cq, solicited_only), 0);
		assert_int_equal(twins->our_cq.record->words[1], twins->their_cq.dbrec[1]);
		sequence_numbers |= 1U << (be64toh(twins_take_cq_doorbell(twins)) >> 60);
		exchange_sends(adapter);
		if (below(2))
			twins_raise_event(twins);
	}
	assert_int_equal(sequence_numbers, 0xf);
}

TEST(a_reset_starts_both_afresh, NEEDS_DIRECT)
{
	struct adapter *adapter = make_adapter(make_twins(0));

	for (int i = 0; i < 20; i++) {
		post_send_chain(adapter, CHAIN_MAX, IBV_SEND_SIGNALED);
		post_recv_chain(adapter, CHAIN_MAX);
		while (adapter->sends_done != adapter->sends_posted)
			finish_send(adapter, -1);
		finish_recv(adapter, -1);
		/* libmlx5 cleans no CQ that it has described to another, so this takes them first.
		 */
		poll_both(adapter);
		post_send_chain(adapter, 1, 0);
		twins_reset(adapter->twins);
		*adapter = (struct adapter){ .twins = adapter->twins };
		assert_same_records(adapter->twins);
	}
}
