#include "proto/network.h"

#include <arpa/inet.h>
#include <string.h>

#include "proto/text.h"
#include "proto/util.h"

#define ADDRESS_BITS 128
#define MAPPED_BITS 96 /* before the IPv4 address */

static const struct network all_ipv6 = { .bits = 0 };
static const struct network all_ipv4 = { { .s6_addr = { [10] = 0xff, 0xff } }, MAPPED_BITS };
static const struct in6_addr ipv4_loopback = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
static const struct in6_addr ipv6_loopback = IN6ADDR_LOOPBACK_INIT;

static struct in6_addr prefix_of(struct in6_addr address, uint32_t bits)
{
	for (uint32_t i = 0; i < sizeof(address.s6_addr); i++) {
		uint32_t kept = MIN(bits - MIN(bits, 8 * i), 8);

		address.s6_addr[i] &= (uint8_t)(0xff00 >> kept);
	}
	return address;
}

bool network_parse(const char *text, struct network *network)
{
	size_t length = strcspn(text, "/");
	char address[INET6_ADDRSTRLEN];

	if (length >= sizeof(address))
		return false;
	copy_string(address, length + 1, text);
	*network = all_ipv4;

	bool is_ipv4 = inet_pton(AF_INET, address, &network->base.s6_addr[MAPPED_BITS / 8]) == 1;
	if (!is_ipv4 && inet_pton(AF_INET6, address, &network->base) != 1)
		return false;
	network->bits = ADDRESS_BITS;
	if (!text[length])
		return true;

	const char *number = text + length + 1;
	size_t digits = strspn(number, "0123456789");
	if (!digits || digits > 3 || number[digits])
		return false;
	network->bits = (uint32_t)strtoul(number, NULL, 10) + (is_ipv4 ? MAPPED_BITS : 0);
	network->base = prefix_of(network->base, network->bits);
	return network->bits <= ADDRESS_BITS;
}

void network_list_set_any(struct network_list *list)
{
	*list = (struct network_list){ 2, { all_ipv4, all_ipv6 } };
}

static bool is_listed(const struct network_list *list, const struct network *network)
{
	for (size_t i = 0; i < list->count; i++)
		if (memcmp(&list->networks[i], network, sizeof(*network)) == 0)
			return true;
	return false;
}

bool network_list_is_any(const struct network_list *list)
{
	return is_listed(list, &all_ipv4) && is_listed(list, &all_ipv6);
}

static bool holds(const struct network *network, const struct in6_addr *address)
{
	struct in6_addr prefix = prefix_of(*address, network->bits);

	return IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&network->base) &&
	       IN6_ARE_ADDR_EQUAL(&prefix, &network->base);
}

bool network_list_admits(const struct network_list *list, const struct in6_addr *peer,
			 bool by_loopback)
{
	const struct in6_addr *loopback =
		IN6_IS_ADDR_V4MAPPED(peer) ? &ipv4_loopback : &ipv6_loopback;

	for (size_t i = 0; i < list->count; i++)
		if (holds(&list->networks[i], peer) ||
		    (by_loopback && holds(&list->networks[i], loopback)))
			return true;
	return false;
}

struct network_text network_format(const struct network *network)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&network->base);
	uint32_t skipped = is_ipv4 ? MAPPED_BITS : 0;
	struct network_text result;

	inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &network->base.s6_addr[skipped / 8], result.text,
		  sizeof(result.text));

	size_t used = strlen(result.text);
	if (network->bits < ADDRESS_BITS)
		snprintf(result.text + used, sizeof(result.text) - used, "/%u",
			 network->bits - skipped);
	return result;
}

struct network_text network_list_format(const struct network_list *list)
{
	struct network_text result = { "" };

	if (network_list_is_any(list))
		return (struct network_text){ "any" };
	for (size_t i = 0; i < list->count; i++)
		text_append(result.text, sizeof(result.text), ",",
			    network_format(&list->networks[i]).text);
	return list->count ? result : (struct network_text){ "none" };
}
