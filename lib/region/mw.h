/* The device's own memory windows. The daemon allocates them, and the program binds them. */
#pragma once

#include "lib/region/region.h"

extern const struct object_type mw_type;

/* Slots of ibv_context_ops, with the conventions of verbs. */
struct ibv_mw *mw_alloc(struct ibv_pd *verbs, enum ibv_mw_type type);
int mw_dealloc(struct ibv_mw *mw);
int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* A back end calls this for each bind that it queues, with the QP's id. It takes no lock. */
__attribute__((cold)) void mw_note_bind(uint64_t qp, const struct ibv_send_wr *wr);
/* Fails if a memory window holds this region or QP. It needs the session's lock. */
int mw_check_unbound(const struct object *held, bool is_qp, struct error *error);
