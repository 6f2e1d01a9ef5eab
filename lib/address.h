/* Network addresses as people write them. Names are resolved here, so the daemon never waits. */
#pragma once

#include <netinet/in.h>

#include "proto/error.h"

/* With neither family, it stands for every address of the device. */
struct address {
	bool has_ipv4;
	bool has_ipv6;
	struct in_addr ipv4;
	struct in6_addr ipv6;
	uint32_t scope;
	uint16_t port;
};

enum address_use {
	ADDRESS_TO_CONNECT,
	ADDRESS_TO_LISTEN,
};

/* It can block, so the caller holds no lock. */
int address_resolve(const char *text, enum address_use use, struct address *address,
		    struct error *error);
/* Chooses the family that suits `device`. `wire` points into `address`. */
void address_to_wire(struct address *address, const struct rbk_device_info *device,
		     Rbk__Address *wire);
