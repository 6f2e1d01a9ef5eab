#include "daemon/config/policy.h"

#include <string.h>

#include "proto/access.h"
#include "proto/text.h"

const struct resource_kind resource_kinds[RESOURCE_COUNT] = {
	[RESOURCE_PINNED] = { "max-pinned", true },
	[RESOURCE_DMABUF] = { "max-dmabuf", true },
	[RESOURCE_REGIONS] = { "max-regions", false },
	[RESOURCE_HOLDS] = { "max-holds", false },
	[RESOURCE_PDS] = { "max-pds", false },
	[RESOURCE_CHANNELS] = { "max-channels", false },
	[RESOURCE_WINDOWS] = { "max-windows", false },
	[RESOURCE_CQS] = { "max-cqs", false },
	[RESOURCE_QPS] = { "max-qps", false },
	[RESOURCE_SRQS] = { "max-srqs", false },
	[RESOURCE_AHS] = { "max-ahs", false },
	[RESOURCE_MEMBERSHIPS] = { "max-memberships", false },
	[RESOURCE_QUEUE_MEMORY] = { "max-queue-memory", true },
	[RESOURCE_LISTENERS] = { "max-listeners", false },
	[RESOURCE_CM_IDS] = { "max-cm-ids", false },
	[RESOURCE_SESSIONS] = { "max-sessions", false },
	[RESOURCE_FDS] = { "max-fds", false },
	[RESOURCE_MAPPINGS] = { "max-mappings", false },
};

const char *const direction_keys[DIRECTION_COUNT] = {
	[DIRECTION_ACCEPT] = "accept-from",
	[DIRECTION_CONNECT] = "connect-to",
};

struct policy host_policy;

struct policy_text policy_format_devices(const struct policy *policy)
{
	struct policy_text result = { "" };

	for (size_t i = 0; i < policy->device_count; i++)
		text_append(result.text, sizeof(result.text), ",", policy->devices[i]);
	return policy->device_count ? result : (struct policy_text){ "all" };
}

struct policy_text policy_format_ports(const struct policy *policy)
{
	struct policy_text result = { "" };

	for (size_t i = 0; i < policy->listen_port_count; i++) {
		const struct port_range *range = &policy->listen_ports[i];
		char item[16];

		if (range->first == range->last)
			snprintf(item, sizeof(item), "%u", range->first);
		else
			snprintf(item, sizeof(item), "%u-%u", range->first, range->last);
		text_append(result.text, sizeof(result.text), ",", item);
	}
	return policy->listen_port_count ? result : (struct policy_text){ "none" };
}

int policy_check_access(const struct policy *policy, const char *domain, uint32_t access,
			struct error *error)
{
	/* The modes give nobody a right. */
	uint32_t refused = access & ACCESS_RIGHTS & ~policy->allow_access;

	if (!refused)
		return 0;
	return error_limit(error, RBK_E_POLICY, "allow-access", access, policy->allow_access,
			   "allow-access for domain %s is %s, and %s was asked for", domain,
			   access_format(policy->allow_access & ACCESS_RIGHTS).text,
			   access_format(refused).text);
}

bool policy_allows_device(const struct policy *policy, const char *device)
{
	for (size_t i = 0; i < policy->device_count; i++)
		if (strcmp(policy->devices[i], device) == 0)
			return true;
	return !policy->device_count;
}

int policy_check_device(const struct policy *policy, const char *domain, const char *device,
			struct error *error)
{
	if (policy_allows_device(policy, device))
		return 0;
	return error_set(error, RBK_E_POLICY, "devices",
			 "devices for domain %s is %s, and %s was asked for", domain,
			 policy_format_devices(policy).text, device);
}

int policy_check_port(const struct policy *policy, const char *domain, uint16_t port,
		      struct error *error)
{
	for (size_t i = 0; i < policy->listen_port_count; i++)
		if (!port ||
		    (port >= policy->listen_ports[i].first && port <= policy->listen_ports[i].last))
			return 0;
	return error_limit(error, RBK_E_POLICY, "listen-ports", port, 0,
			   "listen-ports for domain %s is %s, and port %u was asked for", domain,
			   policy_format_ports(policy).text, port);
}

int policy_check_peer(const struct policy *policy, const char *domain, enum direction direction,
		      struct in6_addr peer, bool by_loopback, struct error *error)
{
	const struct network_list *allowed = &policy->peers[direction];

	if (network_list_admits(allowed, &peer, by_loopback))
		return 0;
	return error_set(error, RBK_E_POLICY, direction_keys[direction],
			 "%s for domain %s is %.256s, and the peer is %.64s",
			 direction_keys[direction], domain, network_list_format(allowed).text,
			 network_format(&(struct network){ peer, 8 * sizeof(peer) }).text);
}
