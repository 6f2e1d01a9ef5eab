/* How a device reaches a peer: from which of its addresses, if from any. */
#pragma once

#include "daemon/device/device.h"

struct route {
	union netaddr source;
	union netaddr peer; /* for a loopback host, the device's own address */
	bool is_local;	    /* the peer is this host */
	bool is_preferred;  /* it is the way that the routing table takes if left to itself */
};

/* Fails with RBK_E_NO_ROUTE, unless memory or fds are short. It does not wait. */
int route_find(struct route *route, const struct device *device, const union netaddr *peer,
	       struct error *error);
/* The same for the address that a loopback host stands for. */
int route_own_address(union netaddr *address, const struct device *device, int family,
		      struct error *error);
