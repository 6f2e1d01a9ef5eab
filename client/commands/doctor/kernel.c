#include "client/commands/doctor/kernel.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/text.h"

#define DEVICES "/sys/class/infiniband"
#define VERBS "/sys/class/infiniband_verbs"
#define RDMA_CM "/sys/class/misc/rdma_cm"
#define NODES "/dev/infiniband"
#define HUGE_PAGES "/sys/kernel/mm/hugepages"
#define ZERO_HALF "0000:0000:0000:0000"

struct line {
	char text[128];
};

/* Empty if it cannot be read. */
static struct line read_line(const char *dir, const char *name)
{
	struct line line = { "" };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", dir, name);

	FILE *file = fopen(path, "re");
	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		*line.text = '\0';
	line.text[strcspn(line.text, "\n")] = '\0';
	fclose(file);
	return line;
}

static glob_t find_paths(const char *dir, const char *pattern)
{
	glob_t found = { 0 };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, pattern);
	if (glob(path, 0, NULL, &found) != 0)
		found.gl_pathc = 0;
	return found;
}

void check_modules(struct findings *findings, bool served)
{
	/* By what each provides, which also finds one that is built in. */
	static const struct {
		const char *name;
		const char *sign;
	} modules[] = { { "ib_core", DEVICES }, { "ib_uverbs", VERBS }, { "rdma_ucm", RDMA_CM } };
	char missing[64] = "";

	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		if (access(modules[i].sign, F_OK) < 0)
			text_append(missing, sizeof(missing), " ", modules[i].name);
	if (served && access(DEVICES, F_OK) < 0)
		finding(findings, "modules", VERDICT_SKIPPED, "this container hides them");
	else if (*missing)
		finding(findings, "modules", served ? VERDICT_WARNING : VERDICT_FAILED,
			"not loaded: %s; run `modprobe -a %s`", missing, missing);
	else
		finding(findings, "modules", VERDICT_OK,
			"ib_core, ib_uverbs and rdma_ucm are loaded");
}

static void check_node(struct findings *findings, const char *name)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), NODES "/%s", name);
	if (stat(path, &status) < 0 || !S_ISCHR(status.st_mode))
		finding(findings, "device-nodes", VERDICT_FAILED,
			"%s is missing here, and the daemon needs it; run `udevadm trigger`, or "
			"pass " NODES " into the daemon's container",
			path);
	else if (access(path, R_OK | W_OK) < 0)
		finding(findings, "device-nodes", VERDICT_FAILED,
			"uid %u cannot open %s; install the udev rules of rdma-core, or run "
			"`chmod 666 %s`",
			getuid(), path, path);
	else
		finding(findings, "device-nodes", VERDICT_OK, "%s, mode %04o", path,
			status.st_mode & ALLPERMS);
}

void check_device_nodes(struct findings *findings, const char *device)
{
	CLEANUP(globfree) glob_t nodes = find_paths(VERBS, "uverbs*");

	if (!nodes.gl_pathc)
		finding(findings, "device-nodes", VERDICT_SKIPPED, "the kernel offers none");
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		if (!device || strcmp(read_line(nodes.gl_pathv[i], "/ibdev").text, device) == 0)
			check_node(findings, basename(nodes.gl_pathv[i]));
	if (access(RDMA_CM, F_OK) == 0)
		check_node(findings, "rdma_cm");
}

void judge_port(struct findings *findings, const char *device, const char *state, bool spare)
{
	if (strcasecmp(state, "active") == 0)
		finding(findings, "port", VERDICT_OK, "%s is active", device);
	else if (spare)
		finding(findings, "port", VERDICT_SKIPPED,
			"%s is %s, and clients use another port by default", device, state);
	else if (strcasecmp(state, "init") == 0 || strcasecmp(state, "armed") == 0)
		finding(findings, "port", VERDICT_FAILED,
			"%s is in the state %s; start a subnet manager, such as opensm", device,
			state);
	else
		finding(findings, "port", VERDICT_FAILED,
			"%s is %s; check the cable, and run `ip link set INTERFACE up` for the "
			"interface that `rdma link` shows",
			device, state);
}

void judge_gids(struct findings *findings, const char *device, size_t count)
{
	if (count)
		finding(findings, "gids", VERDICT_OK, "%s has %zu", device, count);
	else
		finding(findings, "gids", VERDICT_FAILED,
			"%s has no GID; give its interface an address with `ip address add`",
			device);
}

static size_t count_gids(const char *port, bool is_iwarp)
{
	CLEANUP(globfree) glob_t gids = find_paths(port, "gids/*");
	size_t count = 0;

	for (size_t i = 0; i < gids.gl_pathc; i++) {
		struct line gid = read_line(gids.gl_pathv[i], "");

		/*
		 * An unused entry has zeros, after the subnet's prefix on InfiniBand. The one entry
		 * of iWARP ends in zeros too.
		 */
		count += strlen(gid.text) > strlen(ZERO_HALF) &&
			 (is_iwarp || strcmp(gid.text + strlen(ZERO_HALF) + 1, ZERO_HALF) != 0);
	}
	return count;
}

/* One active port is enough. */
static void check_ports(struct findings *findings, const char *device, bool another_is_active)
{
	CLEANUP(globfree) glob_t ports = find_paths(device, "ports/*");
	const char *port = NULL;
	bool is_iwarp = strstr(read_line(device, "/node_type").text, "RNIC");
	char state[32] = "unknown";

	for (size_t i = 0; i < ports.gl_pathc && strcmp(state, "ACTIVE") != 0; i++) {
		port = ports.gl_pathv[i];
		/* Such as "4: ACTIVE". */
		if (sscanf(read_line(port, "/state").text, "%*s %31s", state) != 1)
			copy_string(state, sizeof(state), "unknown");
	}
	judge_port(findings, basename(device), state, another_is_active);
	if (!another_is_active || strcmp(state, "ACTIVE") == 0)
		judge_gids(findings, basename(device), port ? count_gids(port, is_iwarp) : 0);
}

static bool has_active_port(void)
{
	CLEANUP(globfree) glob_t ports = find_paths(DEVICES, "*/ports/*");

	for (size_t i = 0; i < ports.gl_pathc; i++)
		if (strstr(read_line(ports.gl_pathv[i], "/state").text, ": ACTIVE"))
			return true;
	return false;
}

void check_kernel_devices(struct findings *findings, const char *device)
{
	CLEANUP(globfree) glob_t devices = find_paths(DEVICES, "*");
	size_t count = 0;

	for (size_t i = 0; i < devices.gl_pathc; i++) {
		if (device && strcmp(basename(devices.gl_pathv[i]), device) != 0)
			continue;
		check_ports(findings, devices.gl_pathv[i], !device && has_active_port());
		count++;
	}
	if (!count)
		finding(findings, "devices", VERDICT_FAILED,
			"the kernel has no RDMA device%s%s; load the adapter's driver, add "
			"Soft-RoCE "
			"with `rdma link add rxe0 type rxe netdev INTERFACE`, or do without RDMA: "
			"`rdmabrokerd --device local`",
			device ? " " : "", device ? device : "");
}

void check_huge_pages(struct findings *findings)
{
	CLEANUP(globfree) glob_t pools = find_paths(HUGE_PAGES, "hugepages-*kB");
	bool any = false;

	for (size_t i = 0; i < pools.gl_pathc; i++) {
		const char *pool = pools.gl_pathv[i];
		struct size_text size =
			size_format(strtoull(strrchr(pool, '-') + 1, NULL, 10) * KIB);
		long total = strtol(read_line(pool, "/nr_hugepages").text, NULL, 10);
		long spare = strtol(read_line(pool, "/free_hugepages").text, NULL, 10) -
			     strtol(read_line(pool, "/resv_hugepages").text, NULL, 10);

		any |= total > 0;
		if (spare > 0)
			finding(findings, "huge-pages", VERDICT_OK,
				"%ld of %ld pages of %s are free", spare, total, size.text);
		else if (total > 0)
			finding(findings, "huge-pages", VERDICT_WARNING,
				"all %ld pages of %s are in use; write a larger number to "
				"%s/nr_hugepages",
				total, size.text, pool);
	}
	if (!any)
		finding(findings, "huge-pages", VERDICT_OK,
			"none are reserved (only --page-size needs them: see vm.nr_hugepages)");
}
