/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The adapter's part. All of it runs in engine_pass(), under the model's locks. */
#pragma once

#include <linux/module.h>

#include "model.h"

/* A number that tests read from /sys/module/mlx5_model/parameters. */
#define COUNTER(name)                                                                              \
	static unsigned long name;                                                                 \
	module_param(name, ulong, 0444)

#define WAIT_FOR_PEER (-1)
#define WAIT_FOR_RECEIVE (-2)
#define SYNDROME(name) MLX5_CQE_SYNDROME_##name

/* A work request, copied out of its ring. */
struct request {
	union {
		struct mlx5_wqe_ctrl_seg control;
		u8 bytes[MAX_WQE_SIZE];
	} __aligned(8);
	u32 size;
	u8 opcode;
};

struct spans {
	unsigned int count;
	u64 length;
	struct {
		u8 *bytes;
		u32 length;
	} list[MAX_WQE_SIZE / 16];
};

/* A completion that is being put together. The payload is what scatter-to-CQE carries. */
struct outcome {
	struct mlx5_cqe64 cqe;
	u8 payload[64];
	u32 payload_length;
	bool solicited;
};

static inline bool is_receiving(const struct model_qp *qp)
{
	return qp->attr.qp_state == IB_QPS_RTR || qp->attr.qp_state == IB_QPS_RTS ||
	       qp->attr.qp_state == IB_QPS_SQE;
}

/* keys.c */
void set_span(struct spans *spans, void *bytes, u32 length);
void add_span(struct spans *spans, void *bytes, u32 length);
void copy_spans(const struct spans *to, const struct spans *from);
struct model_key *find_key(struct ib_pd *pd, u32 value);
u8 *translate(struct model_qp *qp, struct ib_pd *pd, u32 value, u64 address, u64 length,
	      int access);
bool gather(struct model_qp *qp, struct ib_pd *pd, u8 *at, u8 *end, int access,
	    struct spans *spans);
int bind_window(struct model_qp *qp, struct request *request);

/* completion.c */
void complete_on(struct ib_cq *ib_cq, struct model_qp *qp, struct outcome *outcome, u8 kind);
void complete_with_error(struct ib_cq *cq, struct model_qp *qp, u8 kind, u16 position, u8 syndrome);
void raise_qp_event(struct model_qp *qp, enum ib_event_type type);
void take_arming(struct model_cq *cq);

/* receive.c */
bool has_receive(struct model_qp *qp);
/* Finds the next receive's buffers. Gives 0, a reason to wait, or what an RC sender is told. */
int open_receive(struct model_qp *qp, u64 length, struct spans *spans);
void complete_receive(struct model_qp *qp, const struct request *request, u32 length,
		      struct outcome *outcome);
/* Gives false if there was none to flush. */
bool flush_receive(struct model_qp *qp);

/* datagram.c */
int send_datagram(struct model_qp *qp, const struct request *request, const struct spans *payload);

/* execute.c */
int execute(struct model_qp *qp, struct request *request, struct outcome *outcome);
