/* Asking the kernel's routing table, as `ip route get` does. It answers at once. */
#pragma once

#include "daemon/device/netaddr.h"

struct ip_route {
	union netaddr source;
	uint32_t interface;
	bool is_local; /* the peer is this host */
	bool has_gateway;
	/* Of the table's entry that matched, if that was asked for. It takes a second query. */
	uint8_t prefix_length;
	uint32_t table;
};

/* `source` may be NULL and `interface` 0, to leave them to the table. Gives a negative errno. */
int ip_route_get(const union netaddr *peer, const union netaddr *source, uint32_t interface,
		 bool with_entry, struct ip_route *route);
