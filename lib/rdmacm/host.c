/*
 * `local` has only loopback addresses, but programs pick one of this host's. So the daemon is told
 * a loopback address in its place. Both mean the same network namespace.
 */
#include <ifaddrs.h>
#include <string.h>

#include "lib/rdmacm/id.h"

size_t address_size(const struct sockaddr *address)
{
	if (address && address->sa_family == AF_INET)
		return sizeof(struct sockaddr_in);
	return address && address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

/* Both families have it in the same place. */
in_port_t *address_port(struct sockaddr_storage *address)
{
	return &((struct sockaddr_in *)address)->sin_port;
}

static const struct in_addr *ipv4_of(const struct sockaddr *address)
{
	return &((const struct sockaddr_in *)(const void *)address)->sin_addr;
}

static const struct in6_addr *ipv6_of(const struct sockaddr *address)
{
	return &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
}

bool same_host(const struct sockaddr *a, const struct sockaddr *b)
{
	if (!address_size(a) || !address_size(b) || a->sa_family != b->sa_family)
		return false;
	return a->sa_family == AF_INET ? ipv4_of(a)->s_addr == ipv4_of(b)->s_addr
				       : IN6_ARE_ADDR_EQUAL(ipv6_of(a), ipv6_of(b));
}

static struct sockaddr_storage loopback_like(struct sockaddr_storage address)
{
	struct sockaddr_storage loopback = { .ss_family = address.ss_family };

	if (address.ss_family == AF_INET)
		((struct sockaddr_in *)&loopback)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		((struct sockaddr_in6 *)&loopback)->sin6_addr = in6addr_loopback;
	*address_port(&loopback) = *address_port(&address);
	return loopback;
}

static bool is_own(const struct sockaddr *address)
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list) < 0)
		return false;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		found |= same_host(entry->ifa_addr, address);
	freeifaddrs(list);
	return found;
}

static bool has_only_local(void)
{
	struct rbk_session *session = open_session();
	struct rbk_device_entry first;
	size_t count;

	return session && rbk_device_list(session, &first, 1, &count) == 0 && count == 1 &&
	       strcmp(first.name, "local") == 0;
}

struct sockaddr_storage address_for_daemon(const struct sockaddr *address,
					   struct sockaddr_storage *shown)
{
	struct sockaddr_storage copy = { 0 };

	memcpy(&copy, address, address_size(address));

	struct sockaddr_storage loopback = loopback_like(copy);
	if (same_host(address, (struct sockaddr *)&loopback) || !has_only_local() ||
	    !is_own(address))
		return copy;
	*shown = copy;
	return loopback;
}

struct sockaddr_storage address_for_program(struct sockaddr_storage address,
					    const struct sockaddr_storage *shown)
{
	struct sockaddr_storage result = *shown;

	if (!shown->ss_family || shown->ss_family != address.ss_family)
		return address;
	*address_port(&result) = *address_port(&address);
	return result;
}
