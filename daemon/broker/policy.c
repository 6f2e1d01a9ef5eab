#include "daemon/broker/policy.h"

#include <sys/resource.h>

/* For the daemon's own use, and so that an administrator can still get in. */
#define RESERVED_FDS 256
#define RESERVED_MAPPINGS 8192
#define USUAL_MAX_MAP_COUNT 65530

const struct resource_kind resource_kinds[RESOURCE_COUNT] = {
	[RESOURCE_PINNED] = { "max-pinned", true },
	[RESOURCE_REGIONS] = { "max-regions", false },
	[RESOURCE_HOLDS] = { "max-holds", false },
	[RESOURCE_WINDOWS] = { "max-windows", false },
	[RESOURCE_CQS] = { "max-cqs", false },
	[RESOURCE_QPS] = { "max-qps", false },
	[RESOURCE_QUEUE_MEMORY] = { "max-queue-memory", true },
	[RESOURCE_LISTENERS] = { "max-listeners", false },
	[RESOURCE_SESSIONS] = { "max-sessions", false },
	[RESOURCE_FDS] = { "max-fds", false },
	[RESOURCE_MAPPINGS] = { "max-mappings", false },
};

struct policy host_policy;
struct policy default_policy;

static uint64_t spare_fds(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur - MIN(RESERVED_FDS, limit.rlim_cur / 2);
}

/* Gives `fallback` unless the file begins with a number. */
static uint64_t read_number(const char *path, uint64_t fallback)
{
	FILE *file = fopen(path, "re");
	char text[32] = "";
	char *end;

	if (!file)
		return fallback;
	bool has_line = fgets(text, sizeof(text), file);
	fclose(file);

	uint64_t number = strtoull(text, &end, 10);
	return has_line && end != text ? number : fallback;
}

static uint64_t spare_mappings(void)
{
	uint64_t limit = read_number("/proc/sys/vm/max_map_count", USUAL_MAX_MAP_COUNT);

	return limit - MIN(RESERVED_MAPPINGS, limit / 2);
}

void policy_set_defaults(enum rbk_datapath datapath)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * base_page_size();

	host_policy =
		(struct policy){ .limit = {
					 [RESOURCE_PINNED] = round_down(memory / 4 * 3, MIB),
					 [RESOURCE_REGIONS] = 1 << 19,
					 [RESOURCE_HOLDS] = 1 << 20,
					 [RESOURCE_WINDOWS] = 1 << 18,
					 [RESOURCE_CQS] = 1 << 17,
					 [RESOURCE_QPS] = 1 << 16,
					 [RESOURCE_QUEUE_MEMORY] = round_down(memory / 8, MIB),
					 [RESOURCE_LISTENERS] = 1 << 12,
					 [RESOURCE_SESSIONS] = 1 << 14,
					 [RESOURCE_FDS] = spare_fds(),
					 [RESOURCE_MAPPINGS] = spare_mappings(),
				 } };
	/* No one domain can take everything. */
	for (int resource = 0; resource < RESOURCE_COUNT; resource++)
		default_policy.limit[resource] = host_policy.limit[resource] / 4;
	default_policy.limit[RESOURCE_PINNED] = round_down(memory / 2, MIB);
	default_policy.limit[RESOURCE_QUEUE_MEMORY] = round_down(memory / 16, MIB);
	default_policy.limit[RESOURCE_FDS] = spare_fds() / 2;
	default_policy.limit[RESOURCE_MAPPINGS] = host_policy.limit[RESOURCE_MAPPINGS] / 2;
	default_policy.datapath = datapath;
}
