/* Two QPs and their memory, made either by stock libibverbs or by the broker, and driven alike. */
#pragma once

#include "tests/support/support.h"

#define RIG_MTU 256
#define RIG_BYTES 4096
#define RIG_SGES 4
#define RIG_INLINE 64
#define RIG_QKEY 0x4321

enum area {
	AREA_OPEN,	/* every right */
	AREA_READ_ONLY, /* remote-read alone */
	AREA_PRIVATE,	/* local-write alone */
	AREA_COUNT,
};

struct side {
	struct ibv_qp *qp;
	struct ibv_mr *mrs[AREA_COUNT];
	struct ibv_mw *window; /* NULL where type 2 is refused */
	bool bound;	       /* the window */
	unsigned receives;     /* posted, and not yet completed */
};

struct rig_kind {
	enum ibv_qp_type type;
	bool has_srq; /* each side has one of its own */
};

struct rig {
	struct rbk_session *session; /* NULL for stock verbs */
	struct ibv_ah_attr path;
	struct ibv_ah *ah; /* for UD */
	struct side sides[2];
};

struct rig *brokered_rig(struct rbk_session *session, struct rig_kind kind);
/* On the run's device. */
struct rig *stock_rig(struct rig_kind kind);
/* Connects the QPs afresh, with these rights, and fills the memory from the seed. */
void rig_restart(struct rig *rig, uint32_t access, unsigned seed);
void rig_move(struct rig *rig, int side, enum ibv_qp_state state);
enum ibv_qp_state rig_state(struct rig *rig, int side);
bool same_memory(const struct rig *one, const struct rig *other);
