/* Binding and invalidating memory windows on mlx5, by WQEs that rewrite a key (UMR). */
#include "proto/driver/mlx5.h"

#ifdef HAVE_MLX5

#define MASK(field) MLX5_WQE_UMR_CTRL_MKEY_MASK_##field
#define FLAG(name) MLX5_WQE_UMR_CTRL_FLAG_##name
#define RIGHT(name) MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##name
#define ANY_QP 0xffffffU

static uint8_t rights(unsigned int access)
{
	return (uint8_t)((access & IBV_ACCESS_LOCAL_WRITE ? RIGHT(LOCAL_WRITE) : 0) |
			 (access & IBV_ACCESS_REMOTE_READ ? RIGHT(REMOTE_READ) : 0) |
			 (access & IBV_ACCESS_REMOTE_WRITE ? RIGHT(REMOTE_WRITE) : 0) |
			 (access & IBV_ACCESS_REMOTE_ATOMIC ? RIGHT(ATOMIC) : 0));
}

static struct mlx5_wqe_umr_ctrl_seg control_for(bool binds, bool type_2)
{
	uint64_t changes = MASK(FREE) | MASK(MKEY) | (type_2 ? MASK(QPN) : 0);
	uint8_t flags = FLAG(INLINE) | FLAG(TRNSLATION_OFFSET);

	if (type_2)
		flags |= binds ? FLAG(CHECK_FREE) : FLAG(CHECK_QPN);
	if (binds)
		changes |= MASK(LEN) | MASK(START_ADDR) | MASK(ACCESS_LOCAL_WRITE) |
			   MASK(ACCESS_REMOTE_READ) | MASK(ACCESS_REMOTE_WRITE) |
			   MASK(ACCESS_ATOMIC);
	return (struct mlx5_wqe_umr_ctrl_seg){
		.flags = flags,
		.klm_octowords = htobe16(binds ? MLX5_BLOCK / MLX5_SEGMENT : 0),
		.mkey_mask = htobe64(changes),
	};
}

/* A block each: the controls, the key's new state and, for a bind, the memory under it. */
uint32_t mlx5_write_umr(const struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	struct mlx5_wqe_mkey_context_seg *key = (void *)mlx5_wqe_at(qp, MLX5_BLOCK);
	bool invalidates = wr->opcode == IBV_WR_LOCAL_INV;
	bool type_2 = invalidates || wr->bind_mw.mw->type == IBV_MW_TYPE_2;
	bool binds = !invalidates && info->length;
	uint32_t owner = binds && type_2 ? qp->number : ANY_QP;

	*(struct mlx5_wqe_umr_ctrl_seg *)(void *)mlx5_wqe_at(qp, MLX5_SEGMENT) =
		control_for(binds, type_2);
	*key = (struct mlx5_wqe_mkey_context_seg){
		.free = binds ? 0 : MLX5_WQE_MKEY_CONTEXT_FREE,
		.qpn_mkey = htobe32(owner << 8 | (invalidates ? 0 : wr->bind_mw.rkey & UINT8_MAX)),
	};
	if (!binds)
		return 2 * MLX5_BLOCK;
	key->access_flags = rights(info->mw_access_flags);
	key->start_addr = htobe64(info->mw_access_flags & IBV_ACCESS_ZERO_BASED ? 0 : info->addr);
	key->len = htobe64(info->length);

	struct mlx5_wqe_umr_klm_seg *range = (void *)mlx5_wqe_at(qp, 2 * MLX5_BLOCK);
	memset(range, 0, MLX5_BLOCK);
	*range = (struct mlx5_wqe_umr_klm_seg){ htobe32((uint32_t)info->length),
						htobe32(info->mr->lkey), htobe64(info->addr) };
	return 3 * MLX5_BLOCK;
}
#endif
