// SPDX-License-Identifier: GPL-2.0 OR MIT
/* How the adapter reaches memory: keys, scatter lists and the binding of windows. */
#include "engine.h"

#define END_OF_LIST 0x100

void set_span(struct spans *spans, void *bytes, u32 length)
{
	spans->count = 1;
	spans->length = spans->list[0].length = length;
	spans->list[0].bytes = bytes;
}

void add_span(struct spans *spans, void *bytes, u32 length)
{
	spans->list[spans->count].bytes = bytes;
	spans->list[spans->count++].length = length;
	spans->length += length;
}

void copy_spans(const struct spans *to, const struct spans *from)
{
	u32 t = 0, f = 0, t_done = 0, f_done = 0;

	while (t < to->count && f < from->count) {
		u32 step = min(to->list[t].length - t_done, from->list[f].length - f_done);

		memmove(to->list[t].bytes + t_done, from->list[f].bytes + f_done, step);
		t_done += step;
		f_done += step;
		if (t_done == to->list[t].length) {
			t++;
			t_done = 0;
		}
		if (f_done == from->list[f].length) {
			f++;
			f_done = 0;
		}
	}
}

struct model_key *find_key(struct ib_pd *pd, u32 value)
{
	struct model_key *key = xa_load(&model->keys, value >> 8);

	return key && key->value == value && key->pd == pd ? key : NULL;
}

u8 *translate(struct model_qp *qp, struct ib_pd *pd, u32 value, u64 address, u64 length, int access)
{
	struct model_key *key = find_key(pd, value);

	if (!key || key->is_free || (key->access & access) != access ||
	    (key->qpn && key->qpn != qp->ib.qp_num) ||
	    (key->is_window && !find_key(pd, key->parent)))
		return NULL;
	if (address < key->start || length > key->length ||
	    address - key->start > key->length - length)
		return NULL;
	return key->bytes + (address - key->start);
}

bool gather(struct model_qp *qp, struct ib_pd *pd, u8 *at, u8 *end, int access, struct spans *spans)
{
	spans->count = spans->length = 0;
	while (at < end) {
		struct mlx5_wqe_data_seg segment = *(struct mlx5_wqe_data_seg *)at;
		u32 length = be32_to_cpu(segment.byte_count), lkey = be32_to_cpu(segment.lkey);
		u8 *bytes = at + 4;

		if (length & MLX5_INLINE_SEG) {
			length &= ~MLX5_INLINE_SEG;
			if (access || length > end - bytes)
				return false;
			at += ALIGN(4 + length, 16);
		} else if (lkey == END_OF_LIST && !length) {
			break;
		} else {
			/* To the adapter a count of 0 means 2 GiB. */
			length = length ?: SZ_2G;
			bytes = translate(qp, pd, lkey, be64_to_cpu(segment.addr), length, access);
			if (!bytes)
				return false;
			at += 16;
		}
		add_span(spans, bytes, length);
	}
	return true;
}

/* The forms of UMR that bind and invalidate a window. The second ends before the range. */
struct window_request {
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_wqe_umr_ctrl_seg umr;
	struct mlx5_mkey_seg wanted;
	struct mlx5_klm range;
};

static int window_access(u8 wanted, const struct model_key *region)
{
	int access = wanted & MLX5_PERM_REMOTE_READ ? IB_ACCESS_REMOTE_READ : 0;

	if (!(region->access & IB_ACCESS_LOCAL_WRITE))
		return access;
	return access | (wanted & MLX5_PERM_REMOTE_WRITE ? IB_ACCESS_REMOTE_WRITE : 0) |
	       (wanted & MLX5_PERM_ATOMIC ? IB_ACCESS_REMOTE_ATOMIC : 0);
}

static bool aim_window(struct model_qp *qp, struct model_key *key,
		       const struct window_request *form)
{
	u32 region = be32_to_cpu(form->range.key), length = be32_to_cpu(form->range.bcount);
	u8 *bytes = translate(qp, qp->ib.pd, region, be64_to_cpu(form->range.va), length, 0);

	if (!bytes || be64_to_cpu(form->wanted.len) > length)
		return false;
	key->parent = region;
	key->bytes = bytes;
	key->start = be64_to_cpu(form->wanted.start_addr);
	key->length = be64_to_cpu(form->wanted.len);
	key->access = window_access(form->wanted.flags, find_key(qp->ib.pd, region));
	return true;
}

int bind_window(struct model_qp *qp, struct request *request)
{
	const struct window_request *form = (void *)request->bytes;
	struct model_key *key = xa_load(&model->keys, be32_to_cpu(form->control.imm) >> 8);
	bool type_2 = be64_to_cpu(form->umr.mkey_mask) & MLX5_MKEY_MASK_QPN;
	bool frees = form->wanted.status & MLX5_MKEY_STATUS_FREE;
	u32 qpn_and_tag = be32_to_cpu(form->wanted.qpn_mkey7_0);

	if (request->size < (frees ? offsetof(struct window_request, range) : sizeof(*form)) ||
	    !key || !key->is_window || key->pd != qp->ib.pd)
		return SYNDROME(MW_BIND_ERR);
	if (!frees && ((type_2 && !key->is_free) || !aim_window(qp, key, form)))
		return SYNDROME(MW_BIND_ERR);
	key->is_free = frees;
	key->qpn = type_2 && !frees ? qpn_and_tag >> 8 : 0;
	key->value = (key->value & ~0xff) | (qpn_and_tag & 0xff);
	return 0;
}
