#include "daemon/device/memlock.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#include "proto/text.h"

static uint64_t read_status(const char *key, int base)
{
	FILE *file = fopen("/proc/self/status", "re");
	uint64_t value = 0;
	char line[256];

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, key, strlen(key)) == 0)
			value = strtoull(line + strlen(key), NULL, base);
	fclose(file);
	return value;
}

uint64_t memlock_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
	    read_status("CapEff:", 16) & (1U << CAP_IPC_LOCK))
		return UINT64_MAX;
	return limit.rlim_cur;
}

int memlock_explain(int result, uint64_t bytes, struct error *error)
{
	if (result != -ENOMEM && result != -EPERM)
		return 0;

	uint64_t limit = memlock_limit();
	uint64_t pinned = read_status("VmPin:", 10) * KIB;
	if (pinned + bytes <= limit)
		return 0;
	error_limit(error, RBK_E_MEMLOCK, "LimitMEMLOCK", bytes, limit,
		    "%s were asked for, with %s already pinned and a memlock limit of %s",
		    size_format(bytes).text, size_format(pinned).text, size_format(limit).text);
	error->retry = bytes <= limit;
	return error_result(error);
}
