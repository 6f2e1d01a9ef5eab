/* A domain's verbs context on one device. */
#pragma once

#include "daemon/device/backend.h"
#include "daemon/tenant/session.h"

struct context {
	uint64_t id;
	struct dev_context dev;
	struct list link; /* in its domain */
	struct domain *domain;
	unsigned int references;
	bool ready;
	int open_result;
	record_slot slot;
	struct list waiters;
	struct event *watch;
	struct registration *by_rkey;
	struct qp *qps_by_number;
	struct pd *named_pds;
	struct list programs_pds; /* oldest first */
	struct charge charge;
	/* For objects that the kernel would not destroy, until the context closes. */
	uint64_t debt[RESOURCE_COUNT];
	struct completion_counter *closing;
	struct handles *handles; /* while it is being restored, if it was inherited */
	struct job job;
};

struct restoring;

/* While the daemon starts. It has a reference to each. */
extern struct registry restored_contexts;

/* Opens one for the call's domain, and returns STEP_REPEAT or a refusal. */
int context_open(struct call *call, struct device *device, const struct backend *backend);
struct context *context_find(struct domain *domain, const struct device *device,
			     const struct backend *backend);
/* The device's, narrowed to what the context's back end can do. */
Rbk__DeviceLimits context_limits(const struct context *context);
/* `feature` is 0, or the RBK_FEATURE_ flag of SRQs, a type of QP or multicast. */
int context_check_feature(const struct context *context, uint32_t feature, struct error *error);
/* How many completion vectors its CQs can choose from. */
uint32_t context_vectors(const struct context *context);
/* For requests as large as `cap` allows. */
uint32_t context_max_send_depth(const struct context *context, enum ibv_qp_type type,
				const struct ibv_qp_cap *cap);
void context_save(struct context *context);
/* Adds it to `restored_contexts`, or gives NULL. */
struct context *context_restore(const struct restoring *restoring, struct device *device);
struct context *context_ref(struct context *context);
/* If that was the last reference, `pending` waits for the context to close. */
void context_unref(struct context *context, struct completion_counter *pending);
/* Settles the charge of an object whose destruction gave `result`. */
void context_settle(struct context *context, struct charge *charge, int result, const char *kind);
