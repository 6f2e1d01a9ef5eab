/* What the parts of rdma_cm_ops share. */
#pragma once

#include <rdma/rdma_cma.h>
#include <stdatomic.h>

#include "daemon/base/loop.h"
#include "daemon/device/cm/cm.h"

/* A call of librdmacm that can block. The CM id has no events while it runs on a worker. */
struct blocking_call {
	struct job job;
	bool connects; /* it is rdma_connect(), and not rdma_resolve_route() */
	int errnum;
	atomic_bool claimed; /* by the worker that runs it, or by a cancel that came first */
	/* While a connect has the QP's number. The QP's end interrupts it, and waits for that. */
	struct completion_counter *qp_work;
	_Atomic(pthread_t) thread; /* while in the call */
	struct retry interrupting;
};

struct kernel_id {
	struct cm_id base;
	struct rdma_event_channel *channel; /* NULL if it is inherited */
	struct rdma_cm_id *id;
	struct event *watch; /* NULL once stopped */
	struct retry resuming;
	struct cm_param param; /* this end's */

	/* A listener's. */
	struct rdma_cm_id *ipv6_id; /* beside `id`, on all addresses of both families */
	bool this_host_only;

	/* Of the end that connects. */
	struct cm_workers workers;
	struct blocking_call blocking;
	uint32_t timeout_ms;
	uint32_t neighbour_wait_ms;
};

static inline struct kernel_id *kernel_id_of(struct cm_id *base)
{
	return container_of(base, struct kernel_id, base);
}

/* Whether librdmacm has been used, and so may hold devices. */
extern bool rdma_cm_in_use;

/* Moves `id`, or a new one if it is NULL, to a channel of its own. NULL with errno on failure. */
struct kernel_id *kernel_id_new(struct device *device, uint32_t flags, struct rdma_cm_id *id);
/* Makes an id of librdmacm on the channel of `cm`. It fails as rdma_create_id() does. */
int kernel_id_create(struct kernel_id *cm, struct rdma_cm_id **id);
/* Explains the errno of kernel_id_new(). */
int kernel_id_error(struct error *error, const struct device *device, int errnum,
		    const char *action);
/* For one that no owner has seen. */
void kernel_id_discard(struct kernel_id **cm);
void kernel_id_pause(struct cm_id *base, bool paused);
void kernel_id_note_addresses(struct kernel_id *cm, bool connects);
/* NULL if the id is on no device, or on one that the daemon does not serve. */
struct device *kernel_id_device(const struct rdma_cm_id *id);
struct rdma_conn_param cm_param_to_kernel(const struct cm_param *param);

/* rdma-cm-listen.c. Those that take an event return whether it is for the owner. */
int kernel_id_bind(struct device *device, const union netaddr *address, uint32_t flags,
		   uint32_t backlog, struct cm_id **result, struct error *error);
bool kernel_id_take_request(struct kernel_id *listener, struct rdma_cm_id *id,
			    struct cm_event *event);

/* rdma-cm-connect.c */
int kernel_id_resolve(struct device *device, const struct cm_target *target,
		      const struct cm_workers *workers, struct cm_id **result, struct error *error);
int kernel_id_resolve_route(struct cm_id *base, const struct cm_route_options *options);
int kernel_id_connect(struct cm_id *base, const struct cm_param *param,
		      struct completion_counter *qp_work);
bool kernel_id_address_resolved(struct kernel_id *cm, struct cm_event *event);
bool kernel_id_address_failed(struct kernel_id *cm, int errnum, struct cm_event *event);
void kernel_id_explain_no_route(const struct kernel_id *cm, int errnum, struct error *error);
void kernel_id_explain_reject(const struct kernel_id *cm, int status, struct cm_event *event);
void kernel_id_explain_unreachable(const struct kernel_id *cm, int status, struct error *error);
void kernel_id_cancel_blocking_call(struct kernel_id *cm);
