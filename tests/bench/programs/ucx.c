/*
 * bench-ucx DEVICE SIZE: for each count on standard input, maps and unmaps one buffer that many
 * times, and answers with the microseconds that each took. The numbers are native doubles.
 */

/* The linters read this file on machines without UCX too. */
#if __has_include(<ucp/api/ucp.h>)

#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <ucp/api/ucp.h>

#include "tests/bench/bench.h"

static void check(ucs_status_t status, const char *call)
{
	if (status != UCS_OK)
		errx(EXIT_FAILURE, "%s: %s", call, ucs_status_string(status));
}

/* One device and one transport, and no locks, so that UCX does no more than it must. */
static ucp_context_h open_context(const char *device)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_RMA };
	ucp_context_h context;
	ucp_config_t *config;
	char port[128];

	snprintf(port, sizeof(port), "%s%s", device, strchr(device, ':') ? "" : ":1");
	check(ucp_config_read(NULL, NULL, &config), "ucp_config_read");
	check(ucp_config_modify(config, "NET_DEVICES", port), "ucp_config_modify");
	check(ucp_config_modify(config, "TLS", "rc"), "ucp_config_modify");
	check(ucp_init(&params, config, &context), "ucp_init");
	ucp_config_release(config);
	return context;
}

static double time_cycles(ucp_context_h context, void *buffer, size_t size, unsigned count)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = buffer,
		.length = size,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	uint64_t start = monotonic_ns();
	ucp_mem_h handle;

	for (unsigned i = 0; i < count; i++) {
		check(ucp_mem_map(context, &params, &handle), "ucp_mem_map");
		check(ucp_mem_unmap(context, handle), "ucp_mem_unmap");
	}
	return microseconds_since(start) / count;
}

static size_t pinned_bytes(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];
	size_t kib = 0;

	if (!file)
		err(EXIT_FAILURE, "/proc/self/status");
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0)
			kib = strtoul(line + strlen("VmPin:"), NULL, 10);
	fclose(file);
	return kib * KIB;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: bench-ucx DEVICE SIZE");

	/* UCX logs to standard output. */
	int answers = dup(STDOUT_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);

	ucp_context_h context = open_context(argv[1]);
	size_t size = strtoul(argv[2], NULL, 10), before = pinned_bytes();
	void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (buffer == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");

	double count, each = time_cycles(context, buffer, size, 1);
	if (pinned_bytes() < before + size)
		errx(EXIT_FAILURE, "UCX did not keep the buffer registered, so its cache is off");
	while (write(answers, &each, sizeof(each)) == sizeof(each) &&
	       read(STDIN_FILENO, &count, sizeof(count)) == sizeof(count))
		each = time_cycles(context, buffer, size, (unsigned)count);
	return EXIT_SUCCESS;
}

#endif
