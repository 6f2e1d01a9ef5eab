/* The IP addresses of the daemon's network namespace, kept current by netlink. */
#pragma once

#include "daemon/device/netaddr.h"

#define LINK_ADDRESS_MAX 20 /* of IP over InfiniBand */

struct host_address {
	union netaddr address;
	uint32_t interface;
	bool has_carrier;
	uint8_t link_address_length;
	uint8_t link_address[LINK_ADDRESS_MAX];
};

/* `on_change` runs on the loop. Without this call, each visit asks the kernel anew. */
int interfaces_watch(void (*on_change)(void));
void interfaces_stop(void);

/* Visits the addresses of the interfaces that are up, in the kernel's order. On any thread. */
int interfaces_visit(void (*visit)(const struct host_address *address, void *argument),
		     void *argument);
