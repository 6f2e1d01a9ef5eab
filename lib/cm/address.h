/* Network addresses as people write them. Names are resolved here, so the daemon never waits. */
#pragma once

#include <netinet/in.h>

#include "proto/error.h"
#include "proto/wire.h"

struct ip_address {
	size_t size; /* 4, 16, or 0 for every address */
	uint8_t bytes[sizeof(struct in6_addr)];
	uint32_t scope;
};

/* A host's addresses, in the order in which the daemon is to try them. */
struct address {
	size_t count; /* at least 1 */
	struct ip_address ips[WIRE_ADDRESSES_MAX];
	uint16_t port;
	/* ADDRESS_PUT() fills these. */
	Rbk__Address wire[WIRE_ADDRESSES_MAX];
	Rbk__Address *pointers[WIRE_ADDRESSES_MAX];
};

enum address_use {
	ADDRESS_TO_CONNECT,
	ADDRESS_TO_LISTEN,
};

/* It can block, so the caller holds no lock. */
int address_resolve(const char *text, enum address_use use, struct address *address,
		    struct error *error);
void address_to_wire(struct address *address);

/* For a Connect, a Listen or a FindRoute, which then points into `from`. */
#define ADDRESS_PUT(message, from)                                                                 \
	(address_to_wire(from), (message)->address = (from)->wire,                                 \
	 (message)->more_addresses = (from)->pointers + 1,                                         \
	 (message)->n_more_addresses = (from)->count - 1)
