/* Lists of IP networks, for deciding which peers to admit. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define NETWORKS_MAX 32
#define NETWORK_EXAMPLES "192.0.2.0/24, 192.0.2.7 or 2001:db8::/32"

/* Here every IPv4 address is in its mapped form, ::ffff:192.0.2.1. */
struct network {
	struct in6_addr base;
	uint32_t bits; /* of the prefix, out of 128 */
};

struct network_list {
	size_t count;
	struct network networks[NETWORKS_MAX];
};

/* Reads ADDRESS or ADDRESS/BITS. The address's bits after the prefix are ignored. */
bool network_parse(const char *text, struct network *network);

void network_list_set_any(struct network_list *list);
bool network_list_is_any(const struct network_list *list);
/*
 * An IPv6 network, even ::/0, holds no IPv4 peer. A peer of a loopback connection has a device's
 * address, and also counts as 127.0.0.1 or ::1.
 */
bool network_list_admits(const struct network_list *list, const struct in6_addr *peer,
			 bool by_loopback);

struct network_text {
	char text[NETWORKS_MAX * (INET6_ADDRSTRLEN + sizeof("/128"))];
};

/* Use the results in the same statement. A list may give "any" or "none". */
struct network_text network_format(const struct network *network);
struct network_text network_list_format(const struct network_list *list);
