/* A listening address. */
#pragma once

#include "daemon/device/cm.h"
#include "daemon/tenant/session-device.h"

#define BACKLOG_MAX 1024
/* While this many rejected requests are being closed, new ones are left with the kernel. */
#define CLOSING_MAX 8

struct listener {
	uint64_t id;
	struct session *session;
	struct list link;	 /* in its session, until it is destroyed */
	struct context *context; /* which the session's device keeps */
	struct cm_link *cm;	 /* NULL if it could not follow its address, and is ending */
	bool every_device;	 /* that the domain may use, and not only that of its context */
	bool leaves_room;	 /* as RBK_LISTEN_LEAVE_ROOM says */
	bool for_pairing;	 /* it takes only its own session */
	uint64_t origin;
	record_slot slot;
	uint32_t backlog;
	struct list requests;
	uint32_t waiting;
	uint32_t closing; /* requests whose links are being destroyed */
	struct completion_counter users;
	struct charge charge;
	struct completion_counter *pending;
	struct job job;
};

extern struct registry listeners;

/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
struct listener *listener_new(struct session *session, struct context *context, uint64_t id,
			      const union netaddr *address, uint32_t backlog, bool every_device,
			      struct error *error);
void listener_destroy(struct listener *listener, struct completion_counter *pending);
/* Moves each whose address is now on another device, as after a bond's failover. */
void listeners_follow_addresses(void);
/* Ends the listeners and requests on a device that is going, which their sessions may not be. */
void listeners_withdraw(const struct device *device);
