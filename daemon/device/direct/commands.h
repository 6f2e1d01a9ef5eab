/*
 * What the direct paths share. A stock provider keeps each queue to the process that made it, so
 * these objects are made by raw commands and known only by kernel handle. Clients hold the same
 * context: nothing that comes back from it is taken for a pointer.
 */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "daemon/device/backend.h"
#include "proto/uverbs.h"

/* These three take the driver's own input and output for their command. */
#define DRIVER_PART(...) (&(struct uverbs_call){ __VA_ARGS__ })
int direct_open(struct dev_context *context, const struct uverbs_call *driver);
int direct_create_cq(struct dev_client *client, struct dev_cq *cq,
		     const struct uverbs_call *driver);
int direct_create_qp(struct dev_client *client, struct dev_qp *qp,
		     const struct uverbs_call *driver);

/* The rest are as struct backend describes them. */
void direct_close(struct dev_context *context);
int direct_list_handles(struct dev_context *context, enum handle_kind kind, uint32_t *handles,
			size_t capacity);
int direct_attach(struct dev_client *client);
void direct_detach(struct dev_client *client);
int direct_next_event(struct dev_context *context, struct dev_event *event);
int direct_alloc_pd(struct dev_context *context, struct dev_pd *pd);
int direct_dealloc_pd(struct dev_context *context, struct dev_pd *pd);
int direct_reg_mr(struct dev_context *context, const struct dev_pd *pd, void *start,
		  uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *mr);
int direct_move_mr(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd);
int direct_dereg_mr(struct dev_context *context, struct dev_mr *mr);
int direct_alloc_mw(struct dev_context *context, struct dev_mw *mw);
int direct_dealloc_mw(struct dev_context *context, struct dev_mw *mw);
int direct_destroy_cq(struct dev_client *client, struct dev_cq *cq);
int direct_destroy_qp(struct dev_client *client, struct dev_qp *qp);
int direct_modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask);
int direct_query_qp_state(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state);

/* The entries that are the same in every direct back end. */
#define DIRECT_BACKEND                                                                             \
	.datapath = RBK_DATAPATH_DIRECT, .survives_restart = true,                                 \
	.list_handles = direct_list_handles, .attach = direct_attach, .detach = direct_detach,     \
	.next_event = direct_next_event, .alloc_pd = direct_alloc_pd,                              \
	.dealloc_pd = direct_dealloc_pd, .reg_mr = direct_reg_mr, .move_mr = direct_move_mr,       \
	.dereg_mr = direct_dereg_mr, .alloc_mw = direct_alloc_mw, .dealloc_mw = direct_dealloc_mw, \
	.query_qp_state = direct_query_qp_state
