/* A listening address. */
#pragma once

#include "daemon/device/cm/cm.h"
#include "daemon/tenant/object.h"

#define BACKLOG_MAX 1024
/* While this many rejected requests are being closed, new ones are left with the kernel. */
#define CLOSING_MAX 8

struct listener {
	struct object object;
	struct index_entry by_port;
	struct cm_id *cm_id; /* NULL if it could not follow its address, and is ending */
	bool every_device;   /* that the domain may use, and not only that of its context */
	bool leaves_room;    /* as RBK_LISTEN_LEAVE_ROOM says */
	bool for_pairing;    /* it takes only its own session */
	uint32_t cm_flags;
	uint32_t backlog;
	struct list requests;
	uint32_t waiting;
	uint64_t arrived;
	uint64_t turned_away;
	uint32_t closing; /* requests whose CM ids are being destroyed */
};

extern const struct object_type listener_type;
extern struct registry listeners;
extern struct index listeners_by_port; /* the port serves as the hash */

/* As the device's bind(). Port 0 is a free one of the policy's listen-ports, if that has any. */
int bind_where_allowed(const struct policy *policy, struct device *device, union netaddr address,
		       uint32_t flags, uint32_t backlog, struct cm_id **id, struct error *error);
/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
struct listener *listener_new(struct session *session, struct session_device *device, uint64_t id,
			      const union netaddr *address, uint32_t cm_flags, uint32_t backlog,
			      bool every_device, struct error *error);
/* Moves each whose address is now on another device, as after a bond's failover. */
void listeners_follow_addresses(void);
/* Ends the listeners and requests on a device that is going, which their sessions may not be. */
void listeners_withdraw(const struct device *device);
