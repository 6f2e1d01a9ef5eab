#include "lib/cm/address.h"

#include <ctype.h>
#include <netdb.h>
#include <string.h>

#include "lib/core/api.h"
#include "proto/standard-fds.h"

#define SPACES " \t\r\n"

static int bad_address(const char *text, const char *fault, struct error *error)
{
	return error_set(error, RBK_E_BAD_ADDRESS, "address", "the address \"%.100s\" %s", text,
			 fault);
}

static bool parse_port(const char *text, uint16_t *port)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;

	unsigned long number = strtoul(text, &end, 10);
	*port = (uint16_t)number;
	return number <= UINT16_MAX && !end[strspn(end, SPACES)];
}

static int split(const char *text, char host[NI_MAXHOST], uint16_t *port, struct error *error)
{
	const char *start = text + strspn(text, SPACES);
	const char *colon = strrchr(start, ':');
	const char *end = colon;

	if (*start == '[') {
		end = strchr(++start, ']');
		if (!end)
			return bad_address(text, "lacks its closing bracket", error);
		if (end + 1 != colon)
			return bad_address(text, "has no port after its bracket", error);
	} else if (!colon) {
		return bad_address(text, "has no port", error);
	} else if (strchr(start, ':') != colon) {
		return bad_address(text, "has several colons, and no brackets around its host",
				   error);
	}
	if (!parse_port(colon + 1, port))
		return bad_address(text, "does not end in a port number up to 65535", error);
	if (end - start >= NI_MAXHOST)
		return bad_address(text, "is too long", error);
	snprintf(host, NI_MAXHOST, "%.*s", (int)(end - start), start);
	return 0;
}

static struct ip_address ip_of(const struct addrinfo *found)
{
	const struct sockaddr_in *ipv4 = (const void *)found->ai_addr;
	const struct sockaddr_in6 *ipv6 = (const void *)found->ai_addr;
	struct ip_address ip = { 0 };

	if (found->ai_family == AF_INET) {
		ip.size = sizeof(ipv4->sin_addr);
		memcpy(ip.bytes, &ipv4->sin_addr, ip.size);
	} else {
		ip.size = sizeof(ipv6->sin6_addr);
		memcpy(ip.bytes, &ipv6->sin6_addr, ip.size);
		ip.scope = ipv6->sin6_scope_id;
	}
	return ip;
}

static bool has_ip(const struct address *address, const struct ip_address *ip)
{
	for (const struct ip_address *known = address->ips; known < address->ips + address->count;
	     known++)
		if (known->size == ip->size && memcmp(known->bytes, ip->bytes, ip->size) == 0)
			return true;
	return false;
}

static void collect(struct address *address, const struct addrinfo *list, int family)
{
	for (; list && address->count < WIRE_ADDRESSES_MAX; list = list->ai_next) {
		if (list->ai_family != family)
			continue;

		struct ip_address ip = ip_of(list);
		if (!has_ip(address, &ip))
			address->ips[address->count++] = ip;
	}
}

static int look_up(const char *host, struct address *address, struct error *error)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list;

	/* The resolver opens sockets. */
	if (standard_fds_hold(error) < 0)
		return error_result(error);

	int result = getaddrinfo(host, NULL, &hints, &list);
	if (result == EAI_MEMORY)
		return error_no_memory(error);
	if (result == EAI_SYSTEM)
		return error_system(error, errno, "look up \"%.100s\"", host);
	if (result) {
		error_set(error, RBK_E_BAD_ADDRESS, "address",
			  "the host \"%.100s\" cannot be resolved (%s); check it, or give an IP "
			  "address",
			  host, gai_strerror(result));
		error->retry = result == EAI_AGAIN;
		return error_result(error);
	}
	address->count = 0;
	collect(address, list, AF_INET);
	collect(address, list, AF_INET6);
	freeaddrinfo(list);
	return address->count ? 0 : bad_address(host, "has no IP address", error);
}

int address_resolve(const char *text, enum address_use use, struct address *address,
		    struct error *error)
{
	char host[NI_MAXHOST] = "";

	*address = (struct address){ .count = 1 };
	if (!text)
		return api_null("address", error);
	if (split(text, host, &address->port, error) < 0)
		return error_result(error);
	if (use == ADDRESS_TO_CONNECT && !*host)
		return bad_address(text, "has no host", error);
	if (use == ADDRESS_TO_CONNECT && !address->port)
		return bad_address(text, "has port 0; give the port that the peer listens on",
				   error);
	return *host ? look_up(host, address, error) : 0;
}

void address_to_wire(struct address *address)
{
	for (size_t i = 0; i < address->count; i++) {
		Rbk__Address *each = &address->wire[i];

		rbk__address__init(each);
		each->ip = (ProtobufCBinaryData){ address->ips[i].size, address->ips[i].bytes };
		each->scope = address->ips[i].scope;
		each->port = address->port;
		address->pointers[i] = each;
	}
}
