/*
 * What the direct paths share. A stock provider keeps each queue to the process that made it, so
 * these objects are made by raw commands and known only by kernel handle. Clients hold the same
 * context: nothing that comes back from it is taken for a pointer.
 */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "daemon/device/backend.h"
#include "proto/uverbs.h"

/* These take the driver's own input and output for their command. */
#define DRIVER_PART(...) (&(struct uverbs_call){ __VA_ARGS__ })
int direct_open(struct dev_context *context, const struct uverbs_call *driver);
int direct_create_cq(struct dev_client *client, struct dev_cq *cq,
		     const struct uverbs_call *driver);
int direct_resize_cq(struct dev_client *client, struct dev_cq *cq,
		     const struct uverbs_call *driver);
int direct_create_qp(struct dev_client *client, struct dev_qp *qp,
		     const struct uverbs_call *driver);
int direct_create_srq(struct dev_client *client, struct dev_srq *srq,
		      const struct uverbs_call *driver);
int direct_create_ah(struct dev_client *client, struct dev_ah *ah,
		     const struct uverbs_call *driver);
int direct_arm_srq(struct dev_client *client, struct dev_srq *srq, uint32_t limit,
		   const struct uverbs_call *driver);

/* Leaves `value` for the client's driver. */
#define SET_INFO(object, value)                                                                    \
	do {                                                                                       \
		_Static_assert(sizeof(value) <= sizeof((object)->info.bytes), "it must fit");      \
		memcpy((object)->info.bytes, &(value), sizeof(value));                             \
		(object)->info.size = sizeof(value);                                               \
	} while (0)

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
int direct_reg_dmabuf(struct dev_context *context, const struct dev_pd *pd,
		      const struct dev_dmabuf *range, uint32_t access, struct dev_mr *mr);
int direct_move_mr(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd);
int direct_dereg_mr(struct dev_context *context, struct dev_mr *mr);
int direct_query_mr(struct dev_context *context, struct dev_own_mr *own);
void direct_adopt_mr(struct dev_context *context, struct dev_mr *mr);
int direct_alloc_mw(struct dev_context *context, struct dev_mw *mw);
int direct_dealloc_mw(struct dev_context *context, struct dev_mw *mw);
int direct_create_channel(struct dev_client *client, struct dev_channel *channel);
int direct_destroy_cq(struct dev_client *client, struct dev_cq *cq);
int direct_destroy_qp(struct dev_client *client, struct dev_qp *qp);
int direct_modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask);
int direct_query_qp_state(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state);
int direct_destroy_srq(struct dev_client *client, struct dev_srq *srq);
int direct_query_srq_limit(struct dev_client *client, struct dev_srq *srq, uint32_t *limit);
int direct_destroy_ah(struct dev_client *client, struct dev_ah *ah);
int direct_attach_mcast(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			uint16_t lid);
int direct_detach_mcast(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			uint16_t lid);

#define DIRECT_FEATURES                                                                            \
	(RBK_FEATURE_DMABUF | RBK_FEATURE_SRQ | RBK_FEATURE_UC | RBK_FEATURE_UD |                  \
	 RBK_FEATURE_MULTICAST)

/* The entries that are the same in every direct back end. */
#define DIRECT_BACKEND                                                                             \
	.datapath = RBK_DATAPATH_DIRECT, .survives_restart = true,                                 \
	.list_handles = direct_list_handles, .attach = direct_attach, .detach = direct_detach,     \
	.next_event = direct_next_event, .alloc_pd = direct_alloc_pd,                              \
	.dealloc_pd = direct_dealloc_pd, .reg_mr = direct_reg_mr, .reg_dmabuf = direct_reg_dmabuf, \
	.move_mr = direct_move_mr, .dereg_mr = direct_dereg_mr, .query_mr = direct_query_mr,       \
	.adopt_mr = direct_adopt_mr, .alloc_mw = direct_alloc_mw, .dealloc_mw = direct_dealloc_mw, \
	.create_channel = direct_create_channel, .query_qp_state = direct_query_qp_state,          \
	.query_srq_limit = direct_query_srq_limit, .destroy_ah = direct_destroy_ah,                \
	.attach_mcast = direct_attach_mcast, .detach_mcast = direct_detach_mcast
