#include "client/command.h"

#include "proto/wire.h"

const struct option_spec option_specs[OPTION_COUNT] = {
	[OPTION_SIZE] = { "size", "SIZE", "bytes, or a size such as 64K or 1.5GiB", false },
	[OPTION_LISTEN] = { "listen", "ADDR:PORT",
			    "no ADDR means every address, and port 0 a free port", false },
	[OPTION_QP_ACCESS] = { "qp-access", "FLAGS",
			       "what peers may do (default: the remote rights served)", false },
	[OPTION_OFFSET] = { "offset", "SIZE", "where the window starts (default: 0)", false },
	[OPTION_LENGTH] = { "length", "SIZE", "the window's length (default: to the end)", false },
	[OPTION_ACCESS] = { "access", "FLAGS", "the rights to grant", false },
	[OPTION_TTL] = { "ttl", "SECONDS", "the window's lifetime (default: until stopped)",
			 false },
	[OPTION_PAGE_SIZE] = { "page-size", "2M|1G", "use huge pages of this size", false },
	[OPTION_NUMA_NODE] = { "numa-node", "N", "take the memory from this NUMA node", false },
	[OPTION_RUNTIME_DIR] = { "runtime-dir", "DIR",
				 "default: $" WIRE_DIR_VARIABLE ", else " WIRE_DEFAULT_DIR, true },
	[OPTION_DOMAIN] = { "domain", "NAME", "act in this domain, or list only this one", true },
	[OPTION_DEVICE] = { "device", "NAME", "use this device, or list only this one", true },
	[OPTION_JSON] = { "json", NULL, "print results as JSON", true },
	[OPTION_HELP] = { "help", NULL, "describe the tool, or a command", true },
	[OPTION_VERSION] = { "version", NULL, "print the version", true },
};

#define LISTING_SCOPE                                                                              \
	"A user with access to the control socket sees every domain; others see their own.\n"
#define LONG_INPUT                                                                                 \
	"FILE may be - for standard input. Bytes past its end are left alone. A file that\n"       \
	"is longer than the region is refused before anything is written; a pipe, as soon\n"       \
	"as it proves too long.\n"
#define ADMIN_ONLY "It needs access to the control socket.\n"
#define WHOLE_OUTPUT "A regular file appears, or is replaced, only when it is complete.\n"

const struct command commands[] = {
	{
		.name = "create",
		.operands = { "NAME" },
		.required = OPTION_BIT(OPTION_SIZE),
		.optional = OPTION_BIT(OPTION_ACCESS) | OPTION_BIT(OPTION_PAGE_SIZE) |
			    OPTION_BIT(OPTION_NUMA_NODE),
		.several_devices = true,
		.summary = "Make a region that stays until it is deleted",
		.details =
			"The region starts as zeros, and has local-write alone by default.\n"
			"Repeat --device to register it on several devices, with keys for each.\n"
			"With --json, it is printed as the first device has it.\n",
		.run = run_create,
	},
	{
		.name = "delete",
		.operands = { "NAME" },
		.summary = "Delete a region",
		.details = "A region that a client holds is refused.\n",
		.run = run_delete,
	},
	{
		.name = "load",
		.operands = { "NAME", "FILE" },
		.summary = "Copy a file to the start of a region",
		.details = LONG_INPUT,
		.run = run_load,
	},
	{
		.name = "dump",
		.operands = { "NAME", "FILE" },
		.optional_operands = 1,
		.summary = "Copy all of a region to standard output or a file",
		.details = WHOLE_OUTPUT,
		.run = run_dump,
	},
	{
		.name = "serve",
		.operands = { "NAME" },
		.required = OPTION_BIT(OPTION_LISTEN),
		.optional = OPTION_BIT(OPTION_QP_ACCESS) | WINDOW_OPTIONS,
		.summary = "Offer a region to peers until stopped",
		.details =
			"Prints the address once it listens. Any number of peers may connect,\n"
			"and each gets the region's descriptor. SIGINT or SIGTERM ends it.\n"
			"\n"
			"--offset, --length, --access or --ttl serves a window instead: a part\n"
			"of the region with its own rkey. It has remote rights only, by default\n"
			"the region's. When its lifetime is over, serve ends with status 0.\n",
		.run = run_serve,
	},
	{
		.name = "get",
		.operands = { "ADDR:PORT", "FILE" },
		.summary = "Read all of a served region by RDMA",
		.details = "FILE may be - for standard output.\n" WHOLE_OUTPUT,
		.run = run_get,
	},
	{
		.name = "put",
		.operands = { "ADDR:PORT", "FILE" },
		.summary = "Write a file to the start of a served region by RDMA",
		.details = LONG_INPUT,
		.run = run_put,
	},
	{
		.name = "regions",
		.summary = "List regions",
		.details = LISTING_SCOPE,
		.run = run_regions,
	},
	{
		.name = "qps",
		.summary = "List queue pairs",
		.details = LISTING_SCOPE,
		.run = run_qps,
	},
	{
		.name = "status",
		.summary = "Show the daemon, its devices and what it holds",
		.details = LISTING_SCOPE,
		.run = run_status,
	},
	{
		.name = "reload",
		.summary = "Make the daemon read its configuration again",
		.details =
			"Ends once the new policy is in force. If the file has a mistake, the old\n"
			"policy stays and the status is 1. A lowered quota evicts "
			"nothing.\n" ADMIN_ONLY,
		.run = run_reload,
	},
	{
		.name = "explain",
		.operands = { "CODE" },
		.optional_operands = 1,
		.summary = "Describe an error code, or list them all",
		.details =
			"CODE is the name in brackets at the end of an error message, its\n"
			"constant in rdmabroker.h or its number. An errno name, such as EINVAL,\n"
			"lists the codes that use it. No daemon is needed.\n",
		.run = run_explain,
	},
	{ 0 },
};

unsigned int command_operand_count(const struct command *command)
{
	unsigned int count = 0;

	while (count < OPERANDS_MAX && command->operands[count])
		count++;
	return count;
}
