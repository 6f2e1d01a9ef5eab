#include "client/commands/commands.h"

#include "client/query/listing.h"

#define LISTING_SCOPE "Administrators and monitors see every domain; others see their own.\n"
#define LISTING_OPTIONS                                                                            \
	(OPTION_BIT(OPTION_FILTER) | OPTION_BIT(OPTION_COLUMNS) | OPTION_BIT(OPTION_NO_HEADINGS) | \
	 OPTION_BIT(OPTION_OWN))
#define FILTERS "Repeat --filter to ask for rows that match them all.\n"
#define NAMING                                                                                     \
	"If several domains have a region of that name, give --domain or the id. A number\n"       \
	"is taken as a name only if nothing has it as its id.\n"
#define LONG_INPUT                                                                                 \
	"FILE may be - for standard input. It replaces the file that was stored before;\n"         \
	"other bytes past its end are left alone. A file that is longer than the region\n"         \
	"is refused before anything is written; a pipe, as soon as it proves too long.\n"
#define WHICH_BYTES                                                                                \
	"It gives the file that load or put stored. It gives the whole region if there is\n"       \
	"none, or if something has since been written beyond it. It fails if a load or put\n"      \
	"is unfinished, or begins meanwhile.\n"
#define ADMIN_ONLY "It needs access to the control socket.\n"
#define WHOLE_OUTPUT "A regular file appears, or is replaced, only when it is complete.\n"

const struct command commands[] = {
	{
		.name = "create",
		.operands = { "NAME" },
		.required = OPTION_BIT(OPTION_SIZE),
		.optional = OPTION_BIT(OPTION_ACCESS) | OPTION_BIT(OPTION_PAGE_SIZE) |
			    OPTION_BIT(OPTION_NUMA_NODE) | OPTION_BIT(OPTION_LINGER),
		.several_devices = true,
		.summary = "Make a region that stays until it is deleted",
		.details =
			"The region starts as zeros, and has local-write alone by default.\n"
			"Repeat --device to register it on several devices, with keys for each.\n"
			"With --json, it is printed as the first device has it.\n"
			"It outlasts a restart, a crash and a stop of the daemon, but not\n"
			"a stop of the keeper too, or a reboot.\n",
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
		.name = "share",
		.operands = { "NAME", "DOMAIN" },
		.optional = OPTION_BIT(OPTION_WRITABLE),
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "Let another domain open a region",
		.details = "DOMAIN is a named domain, or a user. It opens the region with --owner, "
			   "and\n"
			   "gets keys of its own. Changing the mode withdraws the share first.\n",
		.run = run_share,
	},
	{
		.name = "unshare",
		.operands = { "NAME", "DOMAIN" },
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "Withdraw a share",
		.details = "When it returns, that domain's keys reach nothing. Its processes keep "
			   "the\n"
			   "mappings and fds that they already have.\n",
		.run = run_unshare,
	},
	{
		.name = "load",
		.operands = { "NAME", "FILE" },
		.optional = OPTION_BIT(OPTION_OWNER),
		.summary = "Copy a file to the start of a region",
		.details = LONG_INPUT,
		.run = run_load,
	},
	{
		.name = "dump",
		.operands = { "NAME", "FILE" },
		.optional_operands = 1,
		.optional = OPTION_BIT(OPTION_OWNER) | OPTION_BIT(OPTION_ALL),
		.summary = "Copy a region's contents to standard output or a file",
		.details = WHICH_BYTES WHOLE_OUTPUT,
		.run = run_dump,
	},
	{
		.name = "serve",
		.operands = { "NAME" },
		.required = OPTION_BIT(OPTION_LISTEN),
		.optional = OPTION_BIT(OPTION_OWNER) | OPTION_BIT(OPTION_ALLOW) |
			    OPTION_BIT(OPTION_MAX_PEERS) | OPTION_BIT(OPTION_PUT_TIMEOUT) |
			    OPTION_BIT(OPTION_QP_ACCESS) | WINDOW_OPTIONS,
		.summary = "Offer a region to peers until stopped",
		.details =
			"Prints the address once it listens. Each peer gets the region's\n"
			"descriptor. SIGINT or SIGTERM ends it.\n"
			"\n"
			"Without --allow, every peer that can reach the address is admitted.\n"
			"CIDR is like " NETWORK_EXAMPLES ".\n"
			"\n"
			"--offset, --length, --access or --ttl serves a window instead: a part\n"
			"of the region with its own rkey. It has remote rights only, by default\n"
			"the region's. When its lifetime is over, serve ends with status 0.\n",
		.run = run_serve,
	},
	{
		.name = "get",
		.operands = { "ADDR:PORT", "FILE" },
		.optional = OPTION_BIT(OPTION_ALL),
		.summary = "Read a served region's contents by RDMA",
		.details = WHICH_BYTES "FILE may be - for standard output.\n" WHOLE_OUTPUT,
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
		.name = "run",
		.optional = OPTION_BIT(OPTION_PRIVATE),
		.refused = OPTION_BIT(OPTION_JSON),
		.runs_program = true,
		.summary = "Run an unmodified verbs program through the daemon",
		.details =
			"The program and its children get the broker in place of libibverbs and\n"
			"librdmacm. With --device they see only that device. --private needs no\n"
			"root, configuration or RDMA device, and leaves nothing behind.\n"
			"Set RDMABROKER_LOG=1 to see why a call fails.\n"
			"\n"
			"The exit status is the program's, or 126 if it cannot be run and 127 if\n"
			"it is not found.\n",
		.run = run_program,
	},
	{
		.name = "devices",
		.optional = LISTING_OPTIONS,
		.listing = &device_listing,
		.summary = "List devices, with their ports, GIDs and limits",
		.details = "At most 16 GIDs of a device are shown.\n" LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "domains",
		.optional = LISTING_OPTIONS,
		.listing = &domain_listing,
		.summary = "List domains, with their use of each quota",
		.details = "Listed are the caller's domain, those that hold something, and those "
			   "that the\n"
			   "policy names.\n"
			   "With --device, only those that have a region or a QP on "
			   "it.\n" LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "clients",
		.optional = LISTING_OPTIONS,
		.listing = &client_listing,
		.summary = "List the sessions of clients",
		.details = "With --device, only those that hold a region or a QP on "
			   "it.\n" LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "regions",
		.optional = LISTING_OPTIONS,
		.listing = &region_listing,
		.summary = "List regions",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "shares",
		.optional = LISTING_OPTIONS,
		.refused = OPTION_BIT(OPTION_DEVICE),
		.listing = &share_listing,
		.summary = "List which regions are shared with which domains",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "srqs",
		.optional = LISTING_OPTIONS,
		.listing = &srq_listing,
		.summary = "List shared receive queues",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "ahs",
		.optional = LISTING_OPTIONS,
		.listing = &ah_listing,
		.summary = "List address handles",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "pds",
		.optional = LISTING_OPTIONS,
		.listing = &pd_listing,
		.summary = "List protection domains, once for each client that uses one",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "listeners",
		.optional = LISTING_OPTIONS,
		.listing = &listener_listing,
		.summary = "List listeners",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "cm-ids",
		.optional = LISTING_OPTIONS,
		.listing = &cm_id_listing,
		.summary = "List rdma_cm ids that are apart from QPs",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "channels",
		.optional = LISTING_OPTIONS,
		.listing = &channel_listing,
		.summary = "List completion channels",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "windows",
		.optional = LISTING_OPTIONS,
		.listing = &window_listing,
		.summary = "List windows",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "memory",
		.optional = LISTING_OPTIONS,
		.listing = &memory_listing,
		.summary = "List the memory of their own that programs have registered",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "qps",
		.optional = LISTING_OPTIONS,
		.listing = &qp_listing,
		.summary = "List queue pairs",
		.details = LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "errors",
		.optional = LISTING_OPTIONS,
		.refused = OPTION_BIT(OPTION_DEVICE),
		.listing = &error_listing,
		.summary = "List recent refusals, with who was refused and why",
		.details = "The oldest comes first. A client that repeats a request raises its "
			   "count.\n" LISTING_SCOPE FILTERS,
		.run = run_listing,
	},
	{
		.name = "show",
		.operands = { "ID|REGION-NAME" },
		.optional = OPTION_BIT(OPTION_OWN),
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "Show one object, and who holds it",
		.details =
			"ID is that of a region, memory, window, QP, PD, client or domain in a "
			"listing.\n"
			"A name that no region has is taken as a domain's.\n" NAMING LISTING_SCOPE,
		.run = run_show,
	},
	{
		.name = "watch",
		.optional = OPTION_BIT(OPTION_FILTER),
		.refused = OPTION_BIT(OPTION_DEVICE),
		.listing = &event_listing,
		.summary = "Print a line for each event, until stopped",
		.details = "With --json, each line is an object. SIGINT or SIGTERM ends it with "
			   "status 0.\n" LISTING_SCOPE FILTERS,
		.run = run_watch,
	},
	{
		.name = "top",
		.optional = OPTION_BIT(OPTION_INTERVAL) | OPTION_BIT(OPTION_SAMPLES) |
			    OPTION_BIT(OPTION_SORT),
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "Show what each domain uses, live",
		.details =
			"On a terminal, < and > choose the column to sort by, and q quits.\n"
			"Elsewhere, or with --count or --json, it prints one sample after "
			"another.\n"
			"\n"
			"FULLEST is the quota that is nearest to its limit. BYTES/S and OPS/S are\n"
			"traffic, which is counted only on the relay. REF/S is refused requests,\n"
			"and ERR/S errors of connections, queues and completions.\n" LISTING_SCOPE,
		.run = run_top,
	},
	{
		.name = "status",
		.optional = OPTION_BIT(OPTION_OWN),
		.summary = "Show the daemon, its devices and what it holds",
		.details = LISTING_SCOPE,
		.run = run_status,
	},
	{
		.name = "metrics",
		.optional = OPTION_BIT(OPTION_LISTEN),
		.refused = OPTION_BIT(OPTION_DEVICE) | OPTION_BIT(OPTION_JSON),
		.summary = "Print metrics for Prometheus, or serve them",
		.details = "With --listen it serves /metrics by HTTP until it is stopped, to "
			   "anyone who can\n"
			   "connect. While the daemon does not answer, rdmabroker_up is "
			   "0.\n" LISTING_SCOPE,
		.run = run_metrics,
	},
	{
		.name = "doctor",
		.summary = "Check the host, and say how to fix what is wrong",
		.details = "Checks the daemon, its sockets, kernel modules, device nodes, ports, "
			   "GIDs, the\n"
			   "memlock limit, huge pages and the keeper, and runs a loopback "
			   "transfer on\n"
			   "each device.\n"
			   "Without a daemon it checks what it can. A failure gives status 1; a "
			   "warning\n"
			   "does not.\n",
		.run = run_doctor,
	},
	{
		.name = "revoke",
		.operands = { "ID|REGION-NAME" },
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "End all access to a region, memory, window or QP at once",
		.details = "When it returns, peers reach nothing through it, and its holders are "
			   "told.\n"
			   "A region is deleted, even a kept one.\n" NAMING ADMIN_ONLY,
		.run = run_revoke,
	},
	{
		.name = "kick",
		.operands = { "ID" },
		.optional_operands = 1,
		.optional = OPTION_BIT(OPTION_PID),
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "End a client's session at once",
		.details = "Give an ID from the listing of clients, or --pid. The session's QPs, "
			   "windows and\n"
			   "holds end; kept regions stay. The process runs on, and may connect "
			   "again.\n" ADMIN_ONLY,
		.run = run_kick,
	},
	{
		.name = "domain",
		.operands = { "create|destroy", "NAME" },
		.takes_settings = true,
		.refused = OPTION_BIT(OPTION_DEVICE),
		.summary = "Create a domain, or destroy one with all that it holds",
		.details =
			"create takes the keys of a [domain] section in rdmabroker.conf(5), such "
			"as\n"
			"users=alice, max-pinned=4G or socket=PATH. The rest comes from "
			"[default].\n"
			"With cgroup=PATH, that cgroup's processes are members, and the domain\n"
			"ends when the cgroup is removed. A domain outlasts a reload, a restart\n"
			"and a stop of the daemon, but not a stop of the keeper too, or a reboot.\n"
			"\n"
			"destroy ends the sessions, shares and regions of a created or retired\n"
			"domain. When it returns, peers reach nothing there.\n" ADMIN_ONLY,
		.run = run_domain,
	},
	{
		.name = "reload",
		.summary = "Make the daemon read its configuration again",
		.details =
			"Ends once the new policy is in force. If the file has an error, the old\n"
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
