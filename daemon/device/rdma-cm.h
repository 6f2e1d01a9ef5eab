/* What the parts of rdma_cm_ops share. */
#pragma once

#include <rdma/rdma_cma.h>
#include <stdatomic.h>

#include "daemon/base/loop.h"
#include "daemon/device/cm.h"

struct link;

/* A call of librdmacm that can block. The link has no events while it runs on a worker. */
struct step {
	struct job job;
	int (*call)(struct link *link);
	/* Gets the errno of a call that failed. */
	void (*explain)(const struct link *link, int errnum, struct error *error);
	/* It has the QP's number, so the QP's end interrupts it, and waits for that. */
	bool uses_qp;
	int errnum;
	bool cancelled;
	atomic_bool claimed; /* by the worker that runs it, or by a cancel that came first */
	struct completion_counter *pending; /* while it is in that */
	_Atomic(pthread_t) thread;	    /* while in the call */
	struct retry interrupting;
};

struct link {
	struct cm_link base;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct event *watch;
	struct retry resuming;
	bool accepted;
	bool connected;
	struct cm_offer offer; /* this end's */

	/* A listener's. */
	struct rdma_cm_id *ipv6_id; /* beside `id`, on all addresses of both families */
	bool this_host_only;

	/* Of the end that connects. */
	struct cm_workers workers;
	struct step step;
	uint32_t timeout_ms;
	uint32_t neighbour_wait_ms;
};

static inline struct link *link_of(struct cm_link *base)
{
	return container_of(base, struct link, base);
}

/* Moves `id`, or a new one if it is NULL, to a channel of its own. NULL with errno on failure. */
struct link *link_new(struct device *device, struct rdma_cm_id *id);
/* Explains the errno of link_new(). */
int link_error(struct error *error, const struct device *device, int errnum, const char *action);
/* For one that no owner has seen. */
void link_discard(struct link **link);
void link_pause(struct cm_link *base, bool paused);
void link_note_addresses(struct link *link, bool connects);
/* NULL if the id is on no device, or on one that the daemon does not serve. */
struct device *link_device(const struct rdma_cm_id *id);
struct rdma_conn_param link_parameters(const struct cm_offer *offer);

/* rdma-cm-listen.c. Those that take an event return whether it is for the owner. */
int link_listen(struct device *device, const union netaddr *address, uint32_t backlog,
		struct cm_link **result, struct error *error);
bool link_take_request(struct link *listener, struct rdma_cm_id *id, struct cm_event *event);

/* rdma-cm-connect.c */
int link_resolve(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		 const struct cm_workers *workers, struct cm_link **result, struct error *error);
int link_connect(struct cm_link *base, const struct cm_offer *offer);
bool link_address_resolved(struct link *link, struct cm_event *event);
bool link_address_failed(struct link *link, int errnum, struct cm_event *event);
void link_explain_no_route(const struct link *link, int errnum, struct error *error);
void link_explain_reject(const struct link *link, int status, struct cm_event *event);
void link_cancel_step(struct link *link);
