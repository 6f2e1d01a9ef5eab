/* A domain's verbs context and PD on one device, and each session's attachment to it. */
#pragma once

#include "daemon/broker/session.h"
#include "daemon/device/backend.h"

struct context {
	uint64_t id;
	struct dev_context dev;
	struct list link; /* in its domain */
	struct domain *domain;
	unsigned int references;
	bool ready;
	unsigned int stored; /* how many of its two fds are in the fd store */
	record_slot slot;
	struct list waiters;
	struct event *watch;
	struct registration *by_rkey;
	unsigned int mw_count;
	struct charge charge;
	uint64_t debt[RESOURCE_COUNT]; /* for objects that the kernel would not destroy, until it
					  closes */
	struct barrier *closing;
	struct job job;
};

struct attachment {
	struct dev_client dev;
	struct list link; /* in its session */
	struct context *context;
	struct charge charge;
	/* What the session is still to be told of the device, once it has caught up. */
	Rbk__Event__Kind port_news;
	Rbk__Event__Kind address_news;
};

/* Finds or opens the named device for the call's session. It may return CALL_WAITING. */
int attachment_obtain(struct call *call, const char *name, struct attachment **result);
/* NULL, with `error` filled, if refused. */
struct attachment *attachment_new(struct session *session, struct context *context,
				  struct error *error);
struct attachment *attachment_find(struct session *session, const struct device *device);
void attachment_destroy(struct attachment *attachment, struct barrier *barrier);

/* Not yet open, with one reference. `id` is 0 unless it is being restored. NULL if refused. */
struct context *context_new(struct domain *domain, struct device *device,
			    const struct backend *backend, uint64_t id, struct error *error);
int context_watch(struct context *context);
struct context *context_ref(struct context *context);
/* If that was the last reference, `barrier` waits for the context to close. */
void context_unref(struct context *context, struct barrier *barrier);
/* Settles the charge of an object whose destruction gave `result`. */
void context_settle(struct context *context, struct charge *charge, int result, const char *kind);

void limits_to_wire(const struct device_limits *limits, Rbk__DeviceLimits *wire);

call_handler handle_open_device;
