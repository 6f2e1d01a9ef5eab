/* metrics: the daemon's counts, in the text format of Prometheus. */
#include <inttypes.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/query/lookup.h"
#include "proto/text.h"

#define PREFIX "rdmabroker_"
#define KEY_PREFIX "max-"

/* A metric's samples must stand together, so all the domains are read first. */
struct domains {
	ProtobufCMessage **rows;
	size_t count;
};

struct metric_name {
	char text[128];
};

static void domains_free(struct domains *domains)
{
	for (size_t i = 0; i < domains->count; i++)
		protobuf_c_message_free_unpacked(domains->rows[i], NULL);
	free(domains->rows);
}

static int keep_domain(const ProtobufCMessage *row, void *argument)
{
	struct domains *domains = argument;
	ProtobufCMessage **rows = reallocarray(domains->rows, domains->count + 1, sizeof(void *));

	if (!rows)
		return fail_no_memory();
	domains->rows = rows;
	rows[domains->count] = row_copy(row);
	if (!rows[domains->count])
		return fail_no_memory();
	domains->count++;
	return 0;
}

static void declare(const char *name, const char *type, const char *help)
{
	printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* `label` may be NULL. */
static void sample(const char *name, const char *label, const char *value, uint64_t number)
{
	printf(PREFIX "%s", name);
	if (label) {
		char printable[4 * RBK_NAME_MAX + 1];

		printf("{%s=\"", label);
		for (value = text_escape(printable, sizeof(printable), value); *value; value++)
			printf("%s%c", strchr("\\\"", *value) ? "\\" : "", *value);
		fputs("\"}", stdout);
	}
	if (number == UINT64_MAX)
		puts(" +Inf");
	else
		printf(" %" PRIu64 "\n", number);
}

/* For the host, max-pinned gives host_pinned_bytes and host_pinned_limit_bytes. */
static struct metric_name declare_usage(const char *scope, const Rbk__Usage *usage, bool limit)
{
	size_t skip = strncmp(usage->key, KEY_PREFIX, strlen(KEY_PREFIX)) ? 0 : strlen(KEY_PREFIX);
	struct metric_name name;
	char help[160];

	snprintf(name.text, sizeof(name.text), "%s_%s%s%s", scope, usage->key + skip,
		 limit ? "_limit" : "", usage->in_bytes ? "_bytes" : "");
	for (char *dash; (dash = strchr(name.text, '-'));)
		*dash = '_';
	snprintf(help, sizeof(help), "The %s's %s %s.", scope, limit ? "setting of" : "use of",
		 usage->key);
	declare(name.text, "gauge", help);
	return name;
}

static void print_usage(const Rbk__Status *daemon, const struct domains *domains, size_t index,
			bool limit)
{
	const Rbk__Usage *usage = daemon->usage[index];
	struct metric_name name;

	if (!*daemon->domain) {
		name = declare_usage("host", usage, limit);
		sample(name.text, NULL, NULL, limit ? usage->limit : usage->used);
	}
	name = declare_usage("domain", usage, limit);
	for (size_t i = 0; i < domains->count; i++) {
		const Rbk__DomainInfo *domain = (const Rbk__DomainInfo *)domains->rows[i];

		if (index < domain->n_usage)
			sample(name.text, "domain", domain->name,
			       limit ? domain->usage[index]->limit : domain->usage[index]->used);
	}
}

static void print_daemon(const Rbk__Status *daemon)
{
	declare("build_info", "gauge", "Always 1, with the daemon's version.");
	sample("build_info", "version", daemon->version, 1);
	declare("uptime_seconds", "gauge", "Time since the daemon started.");
	sample("uptime_seconds", NULL, NULL, daemon->uptime_seconds);
	declare("restarts_total", "counter", "Times that a daemon has taken over from another.");
	sample("restarts_total", NULL, NULL, daemon->restarts);
	declare("keeper_up", "gauge", "1 if a keeper runs and has been given everything.");
	sample("keeper_up", NULL, NULL, daemon->keeper_pid != 0);
	declare("fd_store_used", "gauge", "Fds that the keeper holds for the next daemon.");
	sample("fd_store_used", NULL, NULL, daemon->fd_store_used);
	declare("fd_store_capacity", "gauge", "Fds that the keeper can hold.");
	sample("fd_store_capacity", NULL, NULL, daemon->fd_store_capacity);
	declare("device_up", "gauge", "Whether the device's port is active.");
	for (size_t i = 0; i < daemon->n_devices; i++)
		sample("device_up", "device", daemon->devices[i]->name,
		       strcasecmp(daemon->devices[i]->state, "active") == 0);
}

static void print_for_administrator(const Rbk__Status *daemon)
{
	declare("memlock_limit_bytes", "gauge", "How much memory the kernel lets the daemon pin.");
	sample("memlock_limit_bytes", NULL, NULL, daemon->memlock_limit);
	declare("requests_total", "counter", "Requests from clients.");
	sample("requests_total", NULL, NULL, daemon->requests);
	declare("refusals_total", "counter", "Refused requests, by error code.");
	for (size_t i = 0; i < daemon->n_refusals; i++)
		sample("refusals_total", "code", daemon->refusals[i]->name,
		       daemon->refusals[i]->count);
}

int run_metrics(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	CLEANUP(domains_free) struct domains domains = { 0 };

	if (session_open_control(call, &control) < 0)
		return fail_library();
	if (listing_each(&control, (struct query){ .listing = &domain_listing }, keep_domain,
			 &domains))
		return EXIT_FAILURE;
	if (session_get_status(&control) < 0)
		return fail_library();

	const Rbk__Status *daemon = control.reply->status;
	print_daemon(daemon);
	if (!*daemon->domain)
		print_for_administrator(daemon);
	for (size_t i = 0; i < daemon->n_usage; i++) {
		print_usage(daemon, &domains, i, false);
		print_usage(daemon, &domains, i, true);
	}
	return 0;
}
