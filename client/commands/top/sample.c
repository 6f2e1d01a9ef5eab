#include "client/commands/top/sample.h"

#include <math.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/metrics/device-counters.h"
#include "client/query/listing.h"

#define TIMEOUT_MS 5000

static const char *const quota_keys[FIGURE_FULLEST] = {
	[FIGURE_SESSIONS] = "max-sessions",
	[FIGURE_REGIONS] = "max-regions",
	[FIGURE_PINNED] = "max-pinned",
	[FIGURE_QPS] = "max-qps",
};

static void read_usage(struct use *use, Rbk__Usage *const *usage, size_t count)
{
	memset(use->figures, 0, sizeof(use->figures));
	*use->fullest = '\0';
	for (size_t i = 0; i < count; i++) {
		/* A limit may have been lowered to 0. */
		double percent = 100 * (double)usage[i]->used / (double)MAX(usage[i]->limit, 1);

		for (enum figure figure = 0; figure < FIGURE_FULLEST; figure++)
			if (strcmp(usage[i]->key, quota_keys[figure]) == 0)
				use->figures[figure] = (double)usage[i]->used;
		if (usage[i]->limit != UINT64_MAX && percent > use->figures[FIGURE_FULLEST]) {
			use->figures[FIGURE_FULLEST] = percent;
			copy_string(use->fullest, sizeof(use->fullest), usage[i]->key);
		}
	}
}

static uint64_t sum(Rbk__Count *const *counts, size_t length)
{
	uint64_t total = 0;

	for (size_t i = 0; i < length; i++)
		total += counts[i]->count;
	return total;
}

#define SUM(counters, field) ((counters) ? sum((counters)->field, (counters)->n_##field) : 0)

static void read_counters(struct use *use, const Rbk__Counters *counters)
{
	use->totals[FIGURE_BYTES] = SUM(counters, relay_bytes);
	use->totals[FIGURE_REQUESTS] = SUM(counters, relay_requests);
	use->totals[FIGURE_REFUSALS] = SUM(counters, refusals);
	use->totals[FIGURE_ERRORS] = SUM(counters, connection_errors) +
				     SUM(counters, queue_errors) + SUM(counters, completion_errors);
}

static struct use *find(const struct sample *sample, const char *name)
{
	struct use *use;

	HASH_FIND_STR(sample->domains, name, use);
	return use;
}

static int add_domain(const ProtobufCMessage *row, void *argument)
{
	const Rbk__DomainInfo *domain = (const Rbk__DomainInfo *)row;
	struct sample *sample = argument;
	struct use *use = find(sample, domain->name);

	if (!use) {
		if (!(use = calloc(1, sizeof(*use))))
			exit(fail_no_memory());
		copy_string(use->name, sizeof(use->name), domain->name);
		HASH_ADD_STR(sample->domains, name, use);
	}
	use->is_gone = !domain->n_usage;
	read_usage(use, domain->usage, domain->n_usage);
	read_counters(use, domain->counters);
	return 0;
}

void sample_free(struct sample *sample)
{
	struct use *use = sample->domains;

	HASH_CLEAR(hh, sample->domains);
	for (struct use *next; use; use = next) {
		next = use->hh.next;
		free(use);
	}
	*sample = (struct sample){ 0 };
}

/* `before` is NULL for a new domain, and `elapsed_ms` 0 for the first sample. */
static void compute_rates(struct use *use, const struct use *before, uint64_t elapsed_ms)
{
	for (enum figure rate = FIRST_RATE; rate < FIGURE_COUNT; rate++) {
		uint64_t growth = use->totals[rate];

		/* Otherwise it is another domain of the same name. */
		if (before && before->totals[rate] <= growth)
			growth -= before->totals[rate];
		use->figures[rate] = elapsed_ms ? 1000 * (double)growth / (double)elapsed_ms : NAN;
	}
	/* On the direct path the daemon sees no traffic, which is not to say that there is none. */
	if (!use->totals[FIGURE_REQUESTS])
		use->figures[FIGURE_BYTES] = use->figures[FIGURE_REQUESTS] = NAN;
}

static void compute_port_rates(struct port *port, const struct sample *before, uint64_t elapsed_ms)
{
	port->rates[0] = port->rates[1] = NAN;
	for (const struct port *old = before->ports; old < before->ports + before->port_count;
	     old++)
		for (int way = 0; way < 2 && strcmp(old->name, port->name) == 0; way++)
			if (elapsed_ms && old->totals[way] <= port->totals[way])
				port->rates[way] = 1000 *
						   (double)(port->totals[way] - old->totals[way]) /
						   (double)elapsed_ms;
}

static void read_status(struct sample *sample, const Rbk__Status *daemon)
{
	sample->taken_ms = monotonic_ms();
	sample->has_host = !*daemon->domain;
	read_usage(&sample->host, daemon->usage, daemon->n_usage);
	read_counters(&sample->host, daemon->counters);
	for (size_t i = 0; i < daemon->n_usage; i++)
		if (strcmp(daemon->usage[i]->key, quota_keys[FIGURE_PINNED]) == 0)
			sample->pinned_limit = daemon->usage[i]->limit;
	for (size_t i = 0; i < MIN(daemon->n_devices, PORTS_MAX); i++) {
		struct port *port = &sample->ports[sample->port_count];

		copy_string(port->name, sizeof(port->name), daemon->devices[i]->name);
		sample->port_count +=
			device_counters_bytes(daemon->devices[i], false, &port->totals[0]) &&
			device_counters_bytes(daemon->devices[i], true, &port->totals[1]);
	}
}

static bool read_domains(struct sample *sample, struct control *control)
{
	/* A user's domain moves between the two lists. If one sample missed it, the next would take
	 * all that it has ever counted for new. */
	static const struct listing *const listings[] = { &former_user_listing, &domain_listing,
							  &former_user_listing };

	for (size_t i = 0; i < ARRAY_SIZE(listings); i++)
		if (listing_each(control, (struct query){ .listing = listings[i] }, add_domain,
				 sample))
			return false;
	return true;
}

bool sample_take(struct sample *sample, struct control *control, const struct invocation *call)
{
	CLEANUP(sample_free) struct sample before = *sample;

	*sample = (struct sample){ 0 };
	if (!before.taken_ms || session_get_status(control) < 0) {
		/* A new daemon counts from 0. */
		sample_free(&before);
		control_close(control);
		if (session_open_monitor(call, control, TIMEOUT_MS) < 0 ||
		    session_get_status(control) < 0)
			return false;
	}
	read_status(sample, control->reply->status);
	if (!read_domains(sample, control)) {
		sample_free(sample);
		return false;
	}

	uint64_t elapsed_ms = before.taken_ms ? sample->taken_ms - before.taken_ms : 0;
	compute_rates(&sample->host, &before.host, elapsed_ms);
	for (size_t i = 0; i < sample->port_count; i++)
		compute_port_rates(&sample->ports[i], &before, elapsed_ms);
	for (struct use *use = sample->domains; use; use = use->hh.next)
		compute_rates(use, find(&before, use->name), elapsed_ms);
	return true;
}
