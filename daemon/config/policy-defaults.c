/* The built-in limits, which follow from the machine so that no client can exhaust it. */
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/base/shortage.h"
#include "daemon/config/policy.h"
#include "proto/access.h"

/* For the daemon's own use, and so that an administrator can still get in. */
#define RESERVED_FDS 256
#define RESERVED_MAPPINGS 8192
#define USUAL_MAX_MAP_COUNT 65530
#define USUAL_RESERVE (32 * MIB)
/* The daemon cannot know how much memory the GPUs have. */
#define USUAL_DMABUF (16384 * GIB)
#define CGROUP_ROOT "/sys/fs/cgroup"

/*
 * Gives the rest of the first line that begins with `prefix`. It is empty if there is no such file,
 * which sets no limit. A file that cannot be opened just now sets `*failure`.
 */
static char *read_line(const char *path, const char *prefix, char line[PATH_MAX], int *failure)
{
	FILE *file = fopen(path, "re");
	bool found = false;

	if (!file && is_shortage(errno))
		*failure = -errno;
	while (file && !found && fgets(line, PATH_MAX, file))
		found = strncmp(line, prefix, strlen(prefix)) == 0;
	if (file)
		fclose(file);
	line[found ? strcspn(line, "\n") : 0] = '\0';
	return found ? line + strlen(prefix) : line;
}

/* Gives `fallback` unless the file begins with a number. */
static uint64_t read_number(const char *path, uint64_t fallback, int *failure)
{
	char line[PATH_MAX];
	char *end;
	uint64_t number = strtoull(read_line(path, "", line, failure), &end, 10);

	return end != line ? number : fallback;
}

/* The daemon's control group pays for the pages, and the kernel would kill it for going over. */
static uint64_t usable_memory(int *failure)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * base_page_size();
	char line[PATH_MAX];
	char *group = read_line("/proc/self/cgroup", "0::", line, failure);
	char path[PATH_MAX + 32];

	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		*end = '\0';
		snprintf(path, sizeof(path), CGROUP_ROOT "%s/memory.max", group);

		uint64_t limit = read_number(path, UINT64_MAX, failure);
		memory = MIN(memory, limit);
	}
	return memory;
}

static uint64_t less_reserve(uint64_t limit, uint64_t reserve)
{
	return limit - MIN(reserve, limit / 2);
}

int policy_built_in(struct policy *host, struct policy *domain)
{
	int failure = 0;
	uint64_t memory = usable_memory(&failure);
	uint64_t mappings =
		read_number("/proc/sys/vm/max_map_count", USUAL_MAX_MAP_COUNT, &failure);
	struct rlimit fds = { 0 };

	getrlimit(RLIMIT_NOFILE, &fds);
	*host = (struct policy){ .limit = {
					 [RESOURCE_PINNED] = round_down(memory / 4 * 3, MIB),
					 [RESOURCE_DMABUF] = USUAL_DMABUF,
					 [RESOURCE_REGIONS] = 1 << 19,
					 [RESOURCE_HOLDS] = 1 << 20,
					 [RESOURCE_WINDOWS] = 1 << 18,
					 [RESOURCE_PDS] = 1 << 17,
					 [RESOURCE_CQS] = 1 << 17,
					 [RESOURCE_CHANNELS] = 1 << 17,
					 [RESOURCE_QPS] = 1 << 16,
					 [RESOURCE_SRQS] = 1 << 14,
					 [RESOURCE_AHS] = 1 << 20,
					 [RESOURCE_MEMBERSHIPS] = 1 << 14,
					 [RESOURCE_QUEUE_MEMORY] = round_down(memory / 8, MIB),
					 [RESOURCE_LISTENERS] = 1 << 12,
					 [RESOURCE_CM_IDS] = 1 << 16,
					 [RESOURCE_SESSIONS] = 1 << 14,
					 [RESOURCE_FDS] = less_reserve(fds.rlim_cur, RESERVED_FDS),
					 [RESOURCE_MAPPINGS] =
						 less_reserve(mappings, RESERVED_MAPPINGS),
				 } };

	host->reserve = MIN(USUAL_RESERVE, round_down(memory / 32, MIB));

	/* No one domain can take everything. */
	*domain = (struct policy){
		.allow_access = ACCESS_RIGHTS | ACCESS_MODES,
		.listen_ports = { { FIRST_UNPRIVILEGED_PORT, UINT16_MAX } },
		.listen_port_count = 1,
	};
	for (int direction = 0; direction < DIRECTION_COUNT; direction++)
		network_list_set_any(&domain->peers[direction]);
	for (int resource = 0; resource < RESOURCE_COUNT; resource++)
		domain->limit[resource] = host->limit[resource] / 4;
	domain->limit[RESOURCE_PINNED] = round_down(memory / 2, MIB);
	domain->limit[RESOURCE_QUEUE_MEMORY] = round_down(memory / 16, MIB);
	domain->limit[RESOURCE_FDS] = host->limit[RESOURCE_FDS] / 2;
	domain->limit[RESOURCE_MAPPINGS] = host->limit[RESOURCE_MAPPINGS] / 2;
	return failure;
}
