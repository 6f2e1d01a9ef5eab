/* The device's own memory windows. The daemon allocates them, and the program binds them. */
#pragma once

#include "lib/queue/queues.h"

/* Slots of ibv_context_ops, with the conventions of verbs. */
struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int mw_dealloc(struct ibv_mw *mw);
int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* A back end calls this for each bind that it queues. It takes no lock. */
__attribute__((cold)) void mw_note_bind(const struct qp *qp, const struct ibv_send_wr *wr);
/* Fails if a memory window holds this region or QP. It needs the session's lock. */
int mw_check_unbound(const struct object *held, struct error *error);
