#include "tests/support/settings.h"

#include <sched.h>
#include <string.h>

#include "tests/runner/test.h"
#include "tests/support/defer.h"
#include "tests/support/device.h"

static const char *variable(const char *name, const char *fallback)
{
	const char *value = getenv(name);

	return value && *value ? value : fallback;
}

const char *test_device(void)
{
	return variable("RBK_TEST_DEVICE", "rxe0");
}

const char *test_datapath_option(void)
{
	return variable("RBK_TEST_DATAPATH", "auto");
}

static bool is_direct_by_default(void)
{
#ifdef __x86_64__
	if (driver_is("mlx5"))
		return true;
#endif
	return driver_is("rxe");
}

enum rbk_datapath test_datapath(void)
{
	const char *option = test_datapath_option();

	if (!strcmp(option, "direct") || (!strcmp(option, "auto") && is_direct_by_default()))
		return RBK_DATAPATH_DIRECT;
	return RBK_DATAPATH_RELAY;
}

const char *source_path(const char *name)
{
	return format("%s/%s", variable("RBK_TEST_SRCDIR", "."), name);
}

unsigned test_offers(void)
{
	unsigned offers = strcmp(test_device(), "local") ? NEEDS_VERBS : NEEDS_LOCAL;
	cpu_set_t processors;

	offers |= test_datapath() == RBK_DATAPATH_DIRECT ? NEEDS_DIRECT : NEEDS_RELAY;
	if (sched_getaffinity(0, sizeof(processors), &processors) == 0 &&
	    CPU_COUNT(&processors) > 1)
		offers |= NEEDS_PARALLEL;
	if (geteuid() == 0)
		offers |= NEEDS_ROOT;
	if (!strcmp(variable("RBK_TEST_GUEST", ""), "1")) {
		offers |= NEEDS_GUEST;
		if (access("/run/systemd/system", F_OK) == 0)
			offers |= NEEDS_SYSTEMD;
	}
	return offers;
}
