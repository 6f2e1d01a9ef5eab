/*
 * The driver for mlx5 fills an SRQ as libmlx5 does. Releases of that differ in which free slot they
 * take next, so the test follows each ring's links as the adapter would.
 */
#include "tests/integration/device/mlx5-twin.h"

#define CHAIN_MAX 8

struct slots {
	uint16_t theirs, ours;
};

struct adapter {
	struct twins *twins;
	struct slots next;
	struct slots taken[TWIN_SRQ_DEPTH]; /* by messages that have not ended */
	uint32_t taken_count;
	uint32_t posted, consumed;
	unsigned int refused_as_full;
};

static void post_chain(struct adapter *adapter, uint32_t count)
{
	struct twins *twins = adapter->twins;
	struct ibv_recv_wr chain[CHAIN_MAX], *refused = NULL;
	struct ibv_sge lists[CHAIN_MAX][TWIN_SRQ_SGES];
	uint32_t taken = 0;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t length = 0;

		chain[i] = (struct ibv_recv_wr){ any_number(), i + 1 < count ? &chain[i + 1] : NULL,
						 lists[i], (int)below(TWIN_SRQ_SGES + 1) };
		/* None is empty, since here libmlx5 does not leave those out. */
		for (int j = 0; j < chain[i].num_sge; length += lists[i][j++].length)
			lists[i][j] = (struct ibv_sge){ any_number(), 1 + below(100000),
							(uint32_t)random() };
		if (mlx5_driver.srq_has_room(&twins->our_srq))
			mlx5_driver.write_srq_recv(&twins->our_srq, &chain[taken++], length);
	}
	if (taken)
		mlx5_driver.commit_srq_recvs(&twins->our_srq);
	assert_int_equal(ibv_post_srq_recv(twins->srq, chain, &refused),
			 taken < count ? ENOMEM : 0);
	assert_ptr_equal(refused, taken < count ? &chain[taken] : NULL);
	assert_int_equal(twins->our_srq.record->words[0], *twins->their_srq.dbrec);
	adapter->refused_as_full += taken < count;
	adapter->posted += taken;
}

static void start_message(struct adapter *adapter)
{
	const struct twins *twins = adapter->twins;
	size_t stride = twins->their_srq.stride;
	const struct mlx5_wqe_srq_next_seg *theirs =
		(void *)((uint8_t *)twins->their_srq.buf + adapter->next.theirs * stride);
	const struct mlx5_wqe_srq_next_seg *ours =
		(void *)(twins->our_srq.ring + adapter->next.ours * stride);
	const struct mlx5_wqe_data_seg *their_list = (void *)(theirs + 1),
				       *our_list = (void *)(ours + 1);
	struct mlx5_wqe_srq_next_seg link = *theirs;

	link.next_wqe_index = ours->next_wqe_index;
	assert_memory_equal(ours, &link, sizeof(link));
	for (int i = 0; i < TWIN_SRQ_SGES && (!i || their_list[i - 1].byte_count); i++)
		assert_memory_equal(&our_list[i], &their_list[i], sizeof(*our_list));
	adapter->taken[adapter->taken_count++] = adapter->next;
	adapter->next =
		(struct slots){ be16toh(theirs->next_wqe_index), be16toh(ours->next_wqe_index) };
	assert_true(adapter->next.ours <= TWIN_SRQ_DEPTH);
	adapter->consumed++;
}

/* Any of those that have begun, and now and then by a flush. */
static void end_message(struct adapter *adapter)
{
	struct slots *chosen = &adapter->taken[below(adapter->taken_count)];
	int kind = below(10) ? MLX5_CQE_RESP_WR_IMM + (int)below(4) : MLX5_CQE_RESP_ERR;
	struct mlx5_cqe64 cqe = { .flags_rqpn = (uint32_t)any_number(),
				  .imm_inval_pkey = (uint32_t)any_number(),
				  .byte_cnt = (uint32_t)any_number(),
				  .wqe_counter = htobe16(chosen->theirs),
				  .op_own = (uint8_t)(kind << 4) };
	struct ibv_wc ours, theirs;

	if (kind == MLX5_CQE_RESP_ERR)
		((uint8_t *)&cqe)[offsetof(struct mlx5_err_cqe, syndrome)] =
			MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	twins_complete_apart(adapter->twins, cqe, chosen->ours);
	*chosen = adapter->taken[--adapter->taken_count];
	assert_int_equal(ibv_poll_cq(adapter->twins->cq, 1, &theirs), 1);
	assert_int_equal(mlx5_driver.poll(&adapter->twins->our_cq, 1, &ours), 1);
	assert_same_completion(&ours, &theirs);
}

TEST(receives_that_end_in_any_order_are_the_same_past_the_wrap, NEEDS_DIRECT)
{
	struct adapter adapter = { .twins = make_twins(.has_srq = true) };

	while (adapter.consumed < PAST_THE_WRAP) {
		post_chain(&adapter, 1 + below(CHAIN_MAX));
		for (uint32_t left = below(CHAIN_MAX); left && adapter.consumed != adapter.posted;
		     left--)
			start_message(&adapter);
		for (uint32_t left = below(CHAIN_MAX); left && adapter.taken_count; left--)
			end_message(&adapter);
	}
	assert_true(adapter.refused_as_full > 10);
}
