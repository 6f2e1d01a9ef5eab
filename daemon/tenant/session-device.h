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
	Rbk__Event__Kind pending_address_event;
};

/* Finds or opens the named device for the call's session. It may return CALL_WAITING. */
int session_device_obtain(struct call *call, const char *name, struct session_device **result);
/* NULL, with `error` filled, if refused. */
struct session_device *session_device_new(struct session *session, struct context *context,
					  struct error *error);
struct session_device *session_device_find(struct session *session, const struct device *device);
void session_device_destroy(struct session_device *session_device,
			    struct completion_counter *pending);

void limits_to_wire(const struct device_limits *limits, Rbk__DeviceLimits *wire);

call_handler handle_open_device;
