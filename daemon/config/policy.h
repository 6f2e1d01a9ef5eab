/* What each domain, and the host as a whole, may use. */
#pragma once

#include <stdbool.h>

#include "proto/error.h"
#include "proto/network.h"

enum resource {
	RESOURCE_PINNED,
	RESOURCE_REGIONS,
	RESOURCE_HOLDS,
	RESOURCE_WINDOWS,
	RESOURCE_CQS,
	RESOURCE_QPS,
	RESOURCE_QUEUE_MEMORY,
	RESOURCE_LISTENERS,
	RESOURCE_SESSIONS,
	RESOURCE_FDS,
	RESOURCE_MAPPINGS,
	RESOURCE_PDS,
	RESOURCE_CM_IDS,
	RESOURCE_DMABUF,
	RESOURCE_CHANNELS,
	RESOURCE_SRQS,
	RESOURCE_AHS,
	RESOURCE_MEMBERSHIPS,
	RESOURCE_COUNT,
};

struct resource_kind {
	const char *key;
	bool in_bytes;
};

extern const struct resource_kind resource_kinds[RESOURCE_COUNT];

#define POLICY_DEVICES_MAX 16
#define POLICY_PORT_RANGES_MAX 16
#define FIRST_UNPRIVILEGED_PORT 1024

struct port_range {
	uint16_t first;
	uint16_t last;
};

enum direction {
	DIRECTION_ACCEPT,
	DIRECTION_CONNECT,
	DIRECTION_COUNT,
};

extern const char *const direction_keys[DIRECTION_COUNT];

struct policy {
	uint64_t limit[RESOURCE_COUNT];
	uint64_t reserve; /* the host's only */
	enum rbk_datapath datapath;
	uint32_t allow_access;
	size_t device_count; /* 0 for all */
	char devices[POLICY_DEVICES_MAX][RBK_DEVICE_NAME_SIZE];
	size_t listen_port_count; /* 0 for none */
	struct port_range listen_ports[POLICY_PORT_RANGES_MAX];
	struct network_list peers[DIRECTION_COUNT];
};

extern struct policy host_policy;

/* What holds where the configuration is silent. It fails if memory or fds are too short to read the
 * machine's limits, and then has guessed them. */
int policy_built_in(struct policy *host, struct policy *domain);

/* `domain` is the name that a refusal gives. */
int policy_check_access(const struct policy *policy, const char *domain, uint32_t access,
			struct error *error);
int policy_check_device(const struct policy *policy, const char *domain, const char *device,
			struct error *error);
bool policy_allows_device(const struct policy *policy, const char *device);
/* Port 0 stands for any, and passes if some port is allowed. */
int policy_check_port(const struct policy *policy, const char *domain, uint16_t port,
		      struct error *error);
/* `peer` and `by_loopback` are as for network_list_admits(). */
int policy_check_peer(const struct policy *policy, const char *domain, enum direction direction,
		      struct in6_addr peer, bool by_loopback, struct error *error);

struct policy_text {
	char text[256];
};

struct policy_text policy_format_devices(const struct policy *policy);
struct policy_text policy_format_ports(const struct policy *policy);
