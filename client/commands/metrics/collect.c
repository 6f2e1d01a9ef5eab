#include "client/commands/metrics/collect.h"

#include <string.h>

#include "client/cli/report.h"
#include "client/commands/metrics/device-counters.h"
#include "client/commands/metrics/exposition.h"
#include "client/query/lookup.h"

#define KEY_PREFIX "max-"
#define UP_HELP "1 if the daemon answered."

/* A metric's samples must stand together, so all the domains are read first. */
struct domains {
	Rbk__DomainInfo **rows;
	size_t count;
};

struct metric_name {
	char text[128];
};

#define FIELD(name) offsetof(Rbk__Counters, name), offsetof(Rbk__Counters, n_##name)

/* Each gives a metric for the host, and one with "domain_" in front. */
static const struct counter {
	const char *name;
	const char *label;
	size_t rows_offset;
	size_t count_offset;
	const char *help;
} counters[] = {
	{ "refusals_total", "code", FIELD(refusals), "Refused requests, by error code." },
	{ "connection_errors_total", "code", FIELD(connection_errors),
	  "Connections that could not be made, and peers that were turned away." },
	{ "queue_errors_total", "event", FIELD(queue_errors),
	  "Errors of QPs, CQs and SRQs that a device reported by an event." },
	{ "completion_errors_total", "status", FIELD(completion_errors),
	  "Work requests that failed on the relay, but for flushed ones." },
	{ "relay_requests_total", "operation", FIELD(relay_requests),
	  "Work requests that the relay has carried." },
	{ "relay_bytes_total", "operation", FIELD(relay_bytes),
	  "Bytes of the work requests that the relay has carried." },
};

static void domains_free(struct domains *domains)
{
	for (size_t i = 0; i < domains->count; i++)
		rbk__domain_info__free_unpacked(domains->rows[i], NULL);
	free(domains->rows);
}

static int keep_domain(const ProtobufCMessage *row, void *argument)
{
	struct domains *domains = argument;
	Rbk__DomainInfo **rows = reallocarray(domains->rows, domains->count + 1, sizeof(void *));

	if (!rows)
		return fail_no_memory();
	domains->rows = rows;
	rows[domains->count] = (Rbk__DomainInfo *)row_copy(row);
	if (!rows[domains->count])
		return fail_no_memory();
	domains->count++;
	return 0;
}

static int by_name_then_newest(const void *first, const void *second)
{
	const Rbk__DomainInfo *one = *(Rbk__DomainInfo *const *)first;
	const Rbk__DomainInfo *other = *(Rbk__DomainInfo *const *)second;
	int order = strcmp(one->name, other->name);

	return order ? order : (one->id < other->id) - (one->id > other->id);
}

/* A name can pass to another domain between two pages, and a series must not appear twice. */
static void drop_namesakes(struct domains *domains)
{
	size_t kept = 0;

	if (domains->count)
		qsort(domains->rows, domains->count, sizeof(void *), by_name_then_newest);
	for (size_t i = 0; i < domains->count; i++)
		if (kept && strcmp(domains->rows[kept - 1]->name, domains->rows[i]->name) == 0)
			rbk__domain_info__free_unpacked(domains->rows[i], NULL);
		else
			domains->rows[kept++] = domains->rows[i];
	domains->count = kept;
}

/* For the host, max-pinned gives host_pinned_bytes and host_pinned_limit_bytes. */
static struct metric_name declare_usage(FILE *out, const char *scope, const Rbk__Usage *usage,
					bool limit)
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
	metric_declare(out, name.text, "gauge", help);
	return name;
}

static void write_usage(FILE *out, const Rbk__Status *daemon, const struct domains *domains,
			size_t index, bool limit)
{
	const Rbk__Usage *usage = daemon->usage[index];
	struct metric_name name;

	if (!*daemon->domain) {
		name = declare_usage(out, "host", usage, limit);
		metric_sample(out, name.text, NULL, limit ? usage->limit : usage->used);
	}
	name = declare_usage(out, "domain", usage, limit);
	for (size_t i = 0; i < domains->count; i++) {
		const Rbk__DomainInfo *domain = domains->rows[i];

		if (index < domain->n_usage)
			metric_sample(out, name.text, LABELS("domain", domain->name),
				      limit ? domain->usage[index]->limit
					    : domain->usage[index]->used);
	}
}

/* `domain` is NULL for the host. */
static void write_counts(FILE *out, const char *name, const char *domain,
			 const struct counter *counter, const Rbk__Counters *all)
{
	if (!all)
		return;

	Rbk__Count *const *rows =
		*(Rbk__Count * *const *)((const char *)all + counter->rows_offset);
	size_t count = *(const size_t *)((const char *)all + counter->count_offset);
	for (size_t i = 0; i < count; i++)
		metric_sample(out, name, LABELS("domain", domain, counter->label, rows[i]->name),
			      rows[i]->count);
}

static void write_counter(FILE *out, const Rbk__Status *daemon, const struct domains *domains,
			  const struct counter *counter)
{
	struct metric_name name;

	if (!*daemon->domain) {
		metric_declare(out, counter->name, "counter", counter->help);
		write_counts(out, counter->name, NULL, counter, daemon->counters);
	}
	snprintf(name.text, sizeof(name.text), "domain_%s", counter->name);
	metric_declare(out, name.text, "counter", counter->help);
	for (size_t i = 0; i < domains->count; i++)
		write_counts(out, name.text, domains->rows[i]->name, counter,
			     domains->rows[i]->counters);
}

static void write_daemon(FILE *out, const Rbk__Status *daemon)
{
	metric_single(out, "up", "gauge", UP_HELP, 1);
	metric_declare(out, "build_info", "gauge", "Always 1, with the daemon's version.");
	metric_sample(out, "build_info", LABELS("version", daemon->version), 1);
	metric_single(out, "uptime_seconds", "gauge", "Time since the daemon started.",
		      daemon->uptime_seconds);
	metric_single(out, "restarts_total", "counter",
		      "Times that a daemon has taken over from another.", daemon->restarts);
	metric_single(out, "keeper_up", "gauge",
		      "1 if a keeper runs and has been given everything.", daemon->keeper_pid != 0);
	metric_single(out, "fd_store_used", "gauge",
		      "Fds that the keeper holds for the next daemon.", daemon->fd_store_used);
	metric_single(out, "fd_store_capacity", "gauge", "Fds that the keeper can hold.",
		      daemon->fd_store_capacity);
	metric_declare(out, "device_up", "gauge", "Whether the device's port is active.");
	for (size_t i = 0; i < daemon->n_devices; i++)
		metric_sample(out, "device_up", LABELS("device", daemon->devices[i]->name),
			      strcasecmp(daemon->devices[i]->state, "active") == 0);
	if (*daemon->domain)
		return;
	metric_single(out, "memlock_limit_bytes", "gauge",
		      "How much memory the kernel lets the daemon pin.", daemon->memlock_limit);
	metric_single(out, "requests_total", "counter", "Requests from clients.", daemon->requests);
	device_counters_write(out, daemon);
}

int metrics_collect(FILE *out, struct control *control)
{
	CLEANUP(domains_free) struct domains domains = { 0 };

	/* In this order, a user who leaves meanwhile is in both and not in neither. */
	if (listing_each(control, (struct query){ .listing = &domain_listing }, keep_domain,
			 &domains) ||
	    listing_each(control, (struct query){ .listing = &former_user_listing }, keep_domain,
			 &domains))
		return EXIT_FAILURE;
	if (session_get_status(control) < 0)
		return fail_library();
	drop_namesakes(&domains);

	const Rbk__Status *daemon = control->reply->status;
	write_daemon(out, daemon);
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		write_counter(out, daemon, &domains, &counters[i]);
	for (size_t i = 0; i < daemon->n_usage; i++) {
		write_usage(out, daemon, &domains, i, false);
		write_usage(out, daemon, &domains, i, true);
	}
	return 0;
}

void metrics_write_down(FILE *out)
{
	metric_single(out, "up", "gauge", UP_HELP, 0);
}
