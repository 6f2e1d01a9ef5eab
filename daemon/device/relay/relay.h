/*
 * What the two relayed back ends share. Clients post to rings in shared memory, and a thread for
 * each device hands the requests to the stock verbs provider, or to the local device.
 *
 * The engine's lock guards all of these structures.
 */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/device/backend.h"
#include "daemon/device/relay/engine.h"
#include "daemon/device/relay/pacing.h"
#include "proto/ring.h"

/* Requests that one QP gets through before the next has its turn. */
#define RELAY_BATCH 32

struct relay_mr {
	UT_hash_handle hh;
	const struct dev_pd *pd;
	struct ibv_mr *verbs;  /* NULL on the local device */
	char *start;	       /* mapped only on the local device and on iWARP */
	struct own_range *own; /* for a client's own memory, in which `start` then is */
	uint32_t lkey;
	uint16_t access; /* without the optional flags, which are only hints */
	bool is_listed;
	uint64_t iova;
	uint64_t length;
};

struct relay_mw {
	uint32_t index; /* its rkey without the low 8 bits, which each bind changes */
	UT_hash_handle hh;
	const struct dev_pd *pd;
	struct ibv_mw *verbs;
	uint32_t bound_lkey; /* of its last bind on a real device */
	/* The local device's. */
	enum ibv_mw_type type;
	uint32_t rkey;
	struct relay_mr *mr; /* NULL while unbound */
	uint64_t address;
	uint64_t length;
	uint32_t access;
	uint32_t qpn; /* that a type 2 window serves */
};

struct relay_ah {
	uint32_t number;
	UT_hash_handle hh;
	const struct dev_pd *pd;
	struct ibv_ah_attr attr;
	struct ibv_ah *verbs; /* NULL on the local device */
};

struct relay_context {
	struct engine *engine;
	struct task_group group;
	struct pacing pacing;
	struct traffic *traffic;
	struct relay_mr *mrs;
	struct relay_mw *mws;
	struct relay_ah *ahs;
	uint32_t last_ah_number;
	int event_writer;
};

struct relay_client {
	struct watch doorbell;
	struct list qps;
	size_t qp_count;
	size_t unscanned; /* from the front of the list, since the doorbell last rang */
};

struct relay_cq {
	uint64_t id;
	struct ring_cq *ring;
	uint32_t entries;
	uint32_t mask;
	uint32_t produced;
	uint32_t consumed; /* as last read */
	int notify_writer; /* of its own socket, unless it has a channel */
	struct relay_channel *channel;
	struct list backlog_link;
	bool overrun;
	bool has_own_completions; /* which its client makes itself */
};

struct relay_queue {
	struct ring_shape shape;
	struct relay_cq *cq;
	uint32_t taken;
	uint32_t retired;
};

struct relay_qp {
	struct task task;
	uint64_t id;
	uint32_t qpn;
	enum ibv_qp_type type; /* 0 for the rings of an SRQ */
	uint32_t opcodes;      /* a bit for each that it may send */
	uint32_t qkey;
	struct relay_srq *srq; /* or NULL */
	struct relay_context *context;
	const struct dev_pd *pd;
	struct relay_client *client;
	struct list client_link;
	struct ring_qp *ring;
	struct ring_receipt *receipt; /* where a message that finds no receive is not repeated */
	struct ibv_qp_cap cap;
	uint64_t max_message_length;
	uint8_t more_send_flags; /* that it takes, besides RING_SEND_FLAGS */
	bool signal_all;
	bool listed;
	bool corrupt; /* its ring is no longer read */
	struct pace pace;
	struct relay_queue send;
	struct relay_queue recv;
};

struct relay_srq {
	struct relay_qp rings; /* it is posted to and has turns, as a QP that only receives */
	struct ring_held *held;
	uint32_t *places; /* in `held`; the vacant ones begin at the count of those outstanding */
};

#define RELAY_FEATURES                                                                             \
	(RBK_FEATURE_SRQ | RBK_FEATURE_UC | RBK_FEATURE_UD | RBK_FEATURE_MULTICAST |               \
	 RBK_FEATURE_ATOMIC_WRITE)

static inline bool is_unreliable(const struct relay_qp *qp)
{
	return qp->type == IBV_QPT_UC || qp->type == IBV_QPT_UD;
}

/* The parts of a back end's operations that both have. */
int relay_open(struct dev_context *dev, struct relay_context *context);
void relay_close(struct dev_context *dev);
int relay_attach(struct dev_client *dev);
void relay_detach(struct dev_client *dev);
int relay_next_event(struct dev_context *dev, struct dev_event *event);
int relay_create_cq(struct dev_client *client, struct dev_cq *dev);
int relay_destroy_cq(struct dev_client *client, struct dev_cq *dev);
int relay_resize_cq(struct dev_client *client, struct dev_cq *dev);
/* Makes its rings. relay_qp_free() follows even if this fails. */
int relay_qp_init(struct relay_qp *qp, struct dev_client *client, struct dev_qp *dev,
		  const struct task_ops *ops);
void relay_qp_free(struct relay_qp *qp, struct dev_qp *dev);
/* Likewise. */
int relay_srq_init(struct relay_srq *srq, struct dev_client *client, struct dev_srq *dev,
		   const struct task_ops *ops);
void relay_srq_free(struct relay_srq *srq, struct dev_srq *dev);
/* These two list and unlist an AH. The provider's, or NULL, stays the caller's to destroy. */
int relay_create_ah(struct dev_client *client, struct dev_ah *dev, struct ibv_ah *verbs);
int relay_destroy_ah(struct dev_client *client, struct dev_ah *dev);

/* The rest need the engine's lock. */
int relay_qp_enlist(struct relay_qp *qp);
void relay_qp_unlist(struct relay_qp *qp);
void relay_report(struct relay_context *context, enum ibv_event_type type, uint64_t id);

int relay_add_mr(struct relay_context *context, struct relay_mr *mr);
int relay_add_mw(struct relay_context *context, struct relay_mw *mw);
/* These three find only what is in the QP's PD. */
struct relay_mr *relay_find_mr(const struct relay_qp *qp, uint32_t lkey);
struct relay_mw *relay_find_mw(const struct relay_qp *qp, uint32_t rkey);
struct relay_ah *relay_find_ah(const struct relay_qp *qp, uint32_t number);
bool relay_has_key(const struct relay_context *context, uint32_t key);

#define MW_KEY_BITS 8
