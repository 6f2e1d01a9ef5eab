/* The extended CQ, which is read one completion at a time, on top of ibv_poll_cq(). */
#pragma once

#include <infiniband/verbs.h>

/* The slot of ibv_create_cq_ex(). */
struct ibv_cq_ex *cq_ex_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
