#include "lib/address.h"

#include <ctype.h>
#include <netdb.h>
#include <string.h>

#include "lib/api.h"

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

static void collect(struct address *address, const struct addrinfo *found)
{
	if (found->ai_family == AF_INET && !address->has_ipv4) {
		const struct sockaddr_in *ipv4 = (const void *)found->ai_addr;

		address->has_ipv4 = true;
		address->ipv4 = ipv4->sin_addr;
	} else if (found->ai_family == AF_INET6 && !address->has_ipv6) {
		const struct sockaddr_in6 *ipv6 = (const void *)found->ai_addr;

		address->has_ipv6 = true;
		address->ipv6 = ipv6->sin6_addr;
		address->scope = ipv6->sin6_scope_id;
	}
}

static int look_up(const char *host, struct address *address, struct error *error)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list;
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
		return -error->errnum;
	}
	for (const struct addrinfo *found = list; found; found = found->ai_next)
		collect(address, found);
	freeaddrinfo(list);
	return 0;
}

int address_resolve(const char *text, enum address_use use, struct address *address,
		    struct error *error)
{
	char host[NI_MAXHOST] = "";

	*address = (struct address){ 0 };
	if (!text)
		return api_null("address", error);
	if (split(text, host, &address->port, error) < 0)
		return -error->errnum;
	if (use == ADDRESS_TO_CONNECT && !*host)
		return bad_address(text, "has no host", error);
	if (use == ADDRESS_TO_CONNECT && !address->port)
		return bad_address(text, "has port 0; give the port that the peer listens on",
				   error);
	return *host ? look_up(host, address, error) : 0;
}

void address_to_wire(struct address *address, const struct rbk_device_info *device,
		     Rbk__Address *wire)
{
	/* A device reports an IPv6 address only if it has no other. */
	bool only_ipv6 = strchr(device->address, ':');

	rbk__address__init(wire);
	wire->port = address->port;
	if (address->has_ipv6 && (only_ipv6 || !address->has_ipv4)) {
		wire->ip = (ProtobufCBinaryData){ sizeof(address->ipv6), address->ipv6.s6_addr };
		wire->scope = address->scope;
	} else if (address->has_ipv4) {
		wire->ip =
			(ProtobufCBinaryData){ sizeof(address->ipv4), (uint8_t *)&address->ipv4 };
	}
}
