/* Choosing among the devices that a session may use, by a peer's address or by one of our own. */
#pragma once

#include "daemon/tenant/session.h"

/* The addresses of one host name, in the order in which to try them. */
struct address_list {
	size_t count;
	union netaddr address[WIRE_ADDRESSES_MAX];
};

int address_list_from_wire(struct address_list *list, const Rbk__Address *first,
			   Rbk__Address *const *more, size_t more_count, struct error *error);
/* Whether the failure is that address's own, so that the next may do better. */
bool routing_may_try_next(const struct error *error);
/* Keeps in `kept` whichever of two addresses' failures came nearer to the peer. */
void routing_keep_nearest(struct error *kept, const struct error *error);

/* Refuses a peer that only another device reaches, and names that device. */
int routing_check_device(struct session *session, const struct device *device,
			 const union netaddr *peer, struct error *error);
/* The device that has this address of the host. */
int routing_find_owner(struct session *session, const union netaddr *address,
		       struct device **device, struct error *error);
