/* A session's use of its domain's context on one device. */
#pragma once

#include "daemon/tenant/context.h"

struct session_device {
	struct dev_client dev;
	struct list link; /* in its session */
	struct context *context;
	struct session_pd *pd; /* its default, or NULL until that is needed */
	struct charge charge;
	char name[RBK_DEVICE_NAME_SIZE]; /* by which the session knows the device, renamed or not */
	/* What the session is still to be told of the device, once it has caught up. */
	Rbk__Event__Kind pending_port_event;
	uint32_t pending_async; /* a bit for each enum ibv_event_type */
	Rbk__Event__Kind pending_address_event;
};

/* Finds or opens the named device for the call's session. It may return STEP_REPEAT. */
int session_device_obtain(struct call *call, const char *name, struct session_device **result);
/* NULL, with `error` filled, if refused. */
struct session_device *session_device_new(struct session *session, struct context *context,
					  struct error *error);
struct session_device *session_device_find(struct session *session, const struct device *device);
void session_device_destroy(struct session_device *session_device,
			    struct completion_counter *pending);

/* An empty name finds the session's default, which stays from then on. */
int session_find_device(struct session *session, const char *name, struct device **device,
			struct error *error);
/* The same, but a default that is still open stays open. */
int session_peek_device(struct session *session, const char *name, struct device **device,
			struct error *error);
/* Makes it the default, unless the session has one. */
void session_propose_default(struct session *session, const struct device *device);
bool session_names_device(const struct session *session);
/* A session goes on knowing a device by the name that it had when the session first used it. */
const char *session_device_name(struct session *session, const struct device *device);
bool session_may_use(const struct session *session, const struct device *device);
int session_check_device(const struct session *session, const struct device *device,
			 struct error *error);

/* Passes on the latest of what the session was too far behind to be told. */
void session_send_device_events(struct session *session);
