#include "daemon/device/netaddr.h"

#include <arpa/inet.h>

#include "daemon/base/bytes.h"
#include "proto/cm.h"

#define IPV4_LINK_LOCAL_NETWORK 0xa9fe /* 169.254 */

/* An IPv4 address goes in its last four bytes. */
static const struct in6_addr ipv4_mapped = { .s6_addr = { [10] = 0xff, 0xff } };

void netaddr_from_bytes(union netaddr *address, const void *bytes, size_t size, uint32_t interface)
{
	struct in6_addr ip = ipv4_mapped;

	memcpy(ip.s6_addr + sizeof(ip) - size, bytes, size);
	memset(address, 0, sizeof(*address));
	if (IN6_IS_ADDR_V4MAPPED(&ip)) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_addr.s_addr = ip.s6_addr32[3];
	} else {
		address->v6.sin6_family = AF_INET6;
		address->v6.sin6_addr = ip;
		address->v6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&ip) ? interface : 0;
	}
}

int netaddr_from_wire(union netaddr *address, const Rbk__Address *wire, struct error *error)
{
	if (!wire)
		return error_set(error, RBK_E_BAD_ADDRESS, "address", "the address is missing");
	if (wire->port > UINT16_MAX)
		return error_limit(error, RBK_E_BAD_ADDRESS, "port", wire->port, UINT16_MAX,
				   "port %u is above %u", wire->port, UINT16_MAX);

	if (wire->ip.len == sizeof(struct in_addr) || wire->ip.len == sizeof(struct in6_addr))
		netaddr_from_bytes(address, wire->ip.data, wire->ip.len, wire->scope);
	else if (wire->ip.len == 0)
		netaddr_from_bytes(address, &in6addr_any, sizeof(in6addr_any), 0);
	else
		return error_set(error, RBK_E_BAD_ADDRESS, "address",
				 "the IP address has %zu bytes; send 4 or 16", wire->ip.len);
	netaddr_set_port(address, (uint16_t)wire->port);
	return 0;
}

Rbk__Address *netaddr_to_wire(const union netaddr *address, Rbk__Address *wire)
{
	return socket_address_to_wire(&address->any, wire) ? wire : NULL;
}

void netaddr_from_socket(union netaddr *address, const struct sockaddr *socket_address)
{
	memset(address, 0, sizeof(*address));
	if (socket_address->sa_family == AF_INET)
		memcpy(&address->v4, socket_address, sizeof(address->v4));
	else if (socket_address->sa_family == AF_INET6)
		memcpy(&address->v6, socket_address, sizeof(address->v6));
}

void netaddr_from_gid(union netaddr *address, const union ibv_gid *gid, uint32_t interface)
{
	netaddr_from_bytes(address, gid, sizeof(*gid), interface);
}

static bool is_ipv4(const union netaddr *address)
{
	return address->any.sa_family == AF_INET;
}

struct in6_addr netaddr_to_ipv6(const union netaddr *address)
{
	struct in6_addr mapped = ipv4_mapped;

	if (!is_ipv4(address))
		return address->v6.sin6_addr;
	mapped.s6_addr32[3] = address->v4.sin_addr.s_addr;
	return mapped;
}

/* Both families have the port in the same place. */
uint16_t netaddr_port(const union netaddr *address)
{
	return ntohs(address->v4.sin_port);
}

void netaddr_set_port(union netaddr *address, uint16_t port)
{
	address->v4.sin_port = htons(port);
}

bool netaddr_is_wildcard(const union netaddr *address)
{
	if (is_ipv4(address))
		return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool netaddr_is_loopback(const union netaddr *address)
{
	if (is_ipv4(address))
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool netaddr_is_multicast(const union netaddr *address)
{
	if (is_ipv4(address))
		return IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr));
	return IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
}

bool netaddr_means_this_host(const union netaddr *address)
{
	return netaddr_is_loopback(address) || netaddr_is_wildcard(address);
}

bool netaddr_is_link_local(const union netaddr *address)
{
	return !is_ipv4(address) && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool netaddr_is_routable(const union netaddr *address)
{
	if (is_ipv4(address))
		return ntohl(address->v4.sin_addr.s_addr) >> 16 != IPV4_LINK_LOCAL_NETWORK;
	return !netaddr_is_link_local(address);
}

bool netaddr_same_host(const union netaddr *a, const union netaddr *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (is_ipv4(a))
		return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

struct netaddr_text netaddr_format_host(const union netaddr *address)
{
	struct netaddr_text result = { "" };

	if (is_ipv4(address))
		inet_ntop(AF_INET, &address->v4.sin_addr, result.text, sizeof(result.text));
	else if (address->any.sa_family == AF_INET6)
		inet_ntop(AF_INET6, &address->v6.sin6_addr, result.text, sizeof(result.text));
	if (netaddr_is_link_local(address) && address->v6.sin6_scope_id) {
		size_t used = strlen(result.text);

		snprintf(result.text + used, sizeof(result.text) - used, "%%%u",
			 address->v6.sin6_scope_id);
	}
	return result;
}

struct netaddr_text netaddr_format(const union netaddr *address)
{
	struct netaddr_text result = { "" };

	if (address->any.sa_family != AF_UNSPEC)
		snprintf(result.text, sizeof(result.text),
			 is_ipv4(address) ? "%.64s:%u" : "[%.64s]:%u",
			 netaddr_format_host(address).text, netaddr_port(address));
	return result;
}

union netaddr netaddr_from_record(const ProtobufCBinaryData *bytes)
{
	union netaddr stored = { 0 };
	union netaddr address;

	copy_bytes(&stored, sizeof(stored), bytes->data, bytes->len);
	netaddr_from_socket(&address, &stored.any);
	return address;
}

ProtobufCBinaryData netaddr_to_record(union netaddr *address)
{
	return (ProtobufCBinaryData){ sizeof(*address), (uint8_t *)address };
}
