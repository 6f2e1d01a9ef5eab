/* IPv4 and IPv6 addresses with a port. */
#pragma once

#include <netinet/in.h>

#include "proto/error.h"

union netaddr {
	struct sockaddr_in6 v6; /* the largest comes first, so that { 0 } clears it all */
	struct sockaddr_in v4;
	struct sockaddr any;
};

struct netaddr_text {
	char text[RBK_ADDRESS_SIZE];
};

/* An absent IP address becomes the IPv6 wildcard, which takes IPv4 too. */
int netaddr_from_wire(union netaddr *address, const Rbk__Address *wire, struct error *error);
/* Gives `wire`, which points into `address`; or NULL for an address that was never set. */
Rbk__Address *netaddr_to_wire(const union netaddr *address, Rbk__Address *wire);
/* `size` is 4 or 16. `interface` is the scope of a link-local address; any other has scope 0. */
void netaddr_from_bytes(union netaddr *address, const void *bytes, size_t size, uint32_t interface);
void netaddr_from_socket(union netaddr *address, const struct sockaddr *socket_address);
void netaddr_from_gid(union netaddr *address, const union ibv_gid *gid, uint32_t interface);
/* The record holds an address as its bytes. */
union netaddr netaddr_from_record(const ProtobufCBinaryData *bytes);
ProtobufCBinaryData netaddr_to_record(union netaddr *address);
/* An IPv4 address comes in its mapped form, as in a GID. */
struct in6_addr netaddr_to_ipv6(const union netaddr *address);

uint16_t netaddr_port(const union netaddr *address);
void netaddr_set_port(union netaddr *address, uint16_t port);
bool netaddr_is_wildcard(const union netaddr *address);
bool netaddr_is_loopback(const union netaddr *address);
bool netaddr_is_multicast(const union netaddr *address);
/* As a peer, either of those two. */
bool netaddr_means_this_host(const union netaddr *address);
/* Of IPv6, where such an address has a scope. */
bool netaddr_is_link_local(const union netaddr *address);
/* Not link-local in either family. */
bool netaddr_is_routable(const union netaddr *address);
bool netaddr_same_host(const union netaddr *a, const union netaddr *b);

/* Both give "" for an address that was never set. Use the result in the same statement. */
struct netaddr_text netaddr_format(const union netaddr *address);
struct netaddr_text netaddr_format_host(const union netaddr *address);
