/* The relay's back end for real devices: the stock provider, through libibverbs' public calls. */
#pragma once

#include "daemon/device/relay/queue.h"

/* A device that refuses more often than this is broken, and would refuse a second time too. */
#define STUCK_MAX 256

/* What the device would not destroy, or a group that it would not let a QP leave. */
struct stuck {
	void *_Atomic object;
	enum handle_kind kind; /* HANDLE_KINDS for a group, whose object is the QP */
	uint16_t lid;
	union ibv_gid gid;
};

struct provider_context {
	struct relay_context relay;
	struct ibv_context *verbs;
	struct ibv_comp_channel *channel;
	struct watch completions;
	struct watch async_events;
	struct verbs_qp *qps; /* by number */
	bool is_iwarp;
	bool is_siw;
	struct ibv_cq *spacer; /* on siw */
	/* Not on the heap, since a device may refuse just because memory has run out. */
	struct stuck stuck[STUCK_MAX];
	_Atomic size_t refusals;
};

/*
 * iWARP lands a read only in one SGE, whose key has remote-write and goes to the peer. Any other
 * read passes through this buffer in pieces, so that the peer gets no right to the client's region.
 */
struct bounce {
	void *bytes;
	struct ibv_mr *mr;
	struct ibv_sge piece;
	/* The read that is under way, which is the last request that the device has. */
	bool busy;
	uint32_t done;
	struct send_request request;
};

/* The receives of all its QPs complete on one CQ of the device, which holds as many as it does. */
struct verbs_srq {
	struct relay_srq relay;
	struct ibv_srq *verbs;
	struct ibv_cq *cq;
	uint32_t depth; /* of the device's */
	unsigned int unreliable_qps;
	_Atomic uint32_t limit; /* as last set or seen, for a provider that cannot be asked */
};

/* Each has a CQ of the device to itself, too large to overrun. The client's CQs are only rings. */
struct verbs_qp {
	struct relay_qp relay;
	UT_hash_handle hh;
	struct ibv_qp *verbs;
	struct ibv_cq *cq;
	/* How many requests the device gets at a time. The rest wait in the rings. */
	uint32_t send_depth;
	uint32_t recv_depth;
	enum ibv_qp_state state; /* as last set or seen */
	uint32_t peer_qpn;
	bool told_last_receive;
	bool stopped;	       /* the device has taken the move to the error state */
	uint32_t last_read;    /* its position, plus 1 */
	struct bounce *bounce; /* on iWARP */
	/* Set once a request must fail, which it does when those before it have completed. */
	enum ibv_wc_status send_failure;
};

extern const struct task_ops verbs_task_ops;

static inline struct provider_context *provider_context_of(const struct verbs_qp *qp)
{
	return container_of(qp->relay.context, struct provider_context, relay);
}

static inline struct provider_context *provider_context_from(const struct dev_context *dev)
{
	return container_of(dev->state, struct provider_context, relay);
}

static inline struct verbs_srq *verbs_srq_of(struct relay_srq *srq)
{
	return container_of(srq, struct verbs_srq, relay);
}

/* As struct backend describes them. */
int verbs_create_srq(struct dev_client *client, struct dev_srq *dev);
int verbs_destroy_srq(struct dev_client *client, struct dev_srq *dev);
int verbs_arm_srq(struct dev_client *client, struct dev_srq *dev, uint32_t limit);
int verbs_query_srq_limit(struct dev_client *client, struct dev_srq *dev, uint32_t *limit);
int verbs_alloc_pd(struct dev_context *dev, struct dev_pd *handle);
int verbs_dealloc_pd(struct dev_context *dev, struct dev_pd *handle);
int verbs_reg_mr(struct dev_context *dev, const struct dev_pd *pd, void *start, uint64_t length,
		 uint64_t iova, uint32_t access, struct dev_mr *handle);
int verbs_reg_dmabuf(struct dev_context *dev, const struct dev_pd *pd,
		     const struct dev_dmabuf *range, uint32_t access, struct dev_mr *handle);
int verbs_move_mr(struct dev_context *dev, struct dev_mr *handle, const struct dev_pd *pd);
int verbs_dereg_mr(struct dev_context *dev, struct dev_mr *handle);
int verbs_alloc_mw(struct dev_context *dev, struct dev_mw *handle);
int verbs_dealloc_mw(struct dev_context *dev, struct dev_mw *handle);

/* Gives the device all that the SRQ's ring has, and passes on all that has completed. */
void verbs_srq_catch_up(struct relay_srq *srq);
/* Gives the device a batch, and returns whether there was any. */
bool verbs_srq_post(struct relay_srq *srq);
/* Follows a completion that is about to be passed on, which may have failed the QP. */
void verbs_note_status(struct verbs_qp *qp, struct ibv_wc *wc, bool is_receive);

/* Drops the completions that the device still has for the QP. */
void verbs_qp_drain(struct verbs_qp *qp);

/* bounce_free() follows even if bounce_create() fails. */
int bounce_create(struct verbs_qp *qp);
int bounce_free(struct verbs_qp *qp);
bool bounce_is_needed(struct verbs_qp *qp, const struct send_request *request);
/* Turns `wr` into a read of the first piece. Returns the status with which it must fail, if any. */
enum ibv_wc_status bounce_begin(struct verbs_qp *qp, const struct send_request *request,
				struct ibv_send_wr *wr);
/* Takes a piece's completion. Returns whether the read goes on; if not, `wc` is now that of all. */
bool bounce_continue(struct verbs_qp *qp, struct ibv_wc *wc);

/* Takes a verbs_qp, a verbs_srq, or an ibv_ object of any other kind. If the device refuses, the
 * context keeps it. */
int verbs_destroy(struct provider_context *context, enum handle_kind kind, void *object);
/* Tries those once more, when nothing else uses the context and its events are no longer read. */
void verbs_destroy_stuck(struct provider_context *context);
/* If the device refuses, this is tried again when the QP is destroyed. */
int verbs_detach(struct verbs_qp *qp, const union ibv_gid *gid, uint16_t lid);
