/* Choosing among the devices that a session may use, by a peer's address or by one of our own. */
#pragma once

#include "daemon/device/route.h"
#include "daemon/tenant/session.h"

struct session_device;

/* The addresses of one host name, which are tried in order. */
struct address_list {
	uint32_t count;
	uint32_t current;
	union netaddr address[WIRE_ADDRESSES_MAX];
	struct error failure; /* of those tried, the one that came nearest to the peer */
};

struct route_choice {
	struct device *device;
	struct route route;
	int rank;
};

int address_list_from_wire(struct address_list *list, const Rbk__Address *first,
			   Rbk__Address *const *more, size_t more_count, struct error *error);
/* The current address has failed. Moves on, and returns true, if another may do better. */
bool address_list_next(struct address_list *list, const struct error *error);

/* The device by which the session is to reach a peer. */
int routing_choose(struct route_choice *choice, struct session *session, const union netaddr *peer,
		   struct error *error);
/* Refuses a peer that only another device reaches, and names that device. */
int routing_check_device(struct session *session, const struct device *device,
			 const union netaddr *peer, struct error *error);
/* The device that has this address of the host. */
int routing_find_owner(struct session *session, const union netaddr *address,
		       struct device **device, struct error *error);
/*
 * The same for the call's session, as session_device_obtain(). It is the named device if there is
 * one, and the default for an address that means this host.
 */
int routing_obtain_owner(struct call *call, const char *name, const union netaddr *address,
			 struct session_device **device);
