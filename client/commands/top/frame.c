#include "client/commands/top/frame.h"

#include <libsmartcols.h>
#include <math.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/output/json-output.h"
#include "proto/text.h"

#define KEY_PREFIX "max-"
/* Longer names are cut on a narrow terminal. A Slurm job's is not. */
#define NAME_WIDTH 12

static const struct {
	const char *heading;
	const char *json_key;
	int width; /* for the usual values, so that the columns stay where they are */
	bool in_bytes;
} columns[FIGURE_COUNT] = {
	[FIGURE_SESSIONS] = { "SESS", "sessions", 4, false },
	[FIGURE_REGIONS] = { "REGIONS", "regions", 7, false },
	[FIGURE_PINNED] = { "PINNED", "pinned", 8, true },
	[FIGURE_QPS] = { "QPS", "qps", 3, false },
	[FIGURE_FULLEST] = { "FULLEST", "fullest_percent", 11, false },
	[FIGURE_BYTES] = { "BYTES/S", "bytes_per_second", 9, true },
	[FIGURE_REQUESTS] = { "OPS/S", "ops_per_second", 6, false },
	[FIGURE_REFUSALS] = { "REF/S", "refusals_per_second", 5, false },
	[FIGURE_ERRORS] = { "ERR/S", "errors_per_second", 5, false },
};

const char *frame_heading(int order)
{
	return order == SORT_BY_NAME ? "DOMAIN" : columns[order].heading;
}

int frame_parse_order(const char *heading, int *order)
{
	char known[128] = "";

	for (*order = SORT_BY_NAME; *order < FIGURE_COUNT; ++*order) {
		if (strcasecmp(heading, frame_heading(*order)) == 0)
			return 0;
		text_append(known, sizeof(known), ", ", frame_heading(*order));
	}
	return fail_usage("--sort: \"%s\" is not a column; the columns are %s", heading, known);
}

static int compare(const struct use *a, const struct use *b, int order)
{
	if (order != SORT_BY_NAME) {
		double first = isnan(a->figures[order]) ? -1 : a->figures[order];
		double second = isnan(b->figures[order]) ? -1 : b->figures[order];

		if (first != second)
			return first > second ? -1 : 1;
	}
	return strverscmp(a->name, b->name);
}

void frame_sort(struct sample *sample, int order)
{
#define IN_ORDER(a, b) compare(a, b, order)
	HASH_SORT(sample->domains, IN_ORDER);
}

/* A user whose programs come and go between two samples shows by what they did. */
static bool is_shown(const struct use *use)
{
	for (enum figure rate = FIRST_RATE; rate < FIGURE_COUNT; rate++)
		if (use->figures[rate] > 0)
			return true;
	return !use->is_gone;
}

struct figure_text {
	char text[64];
};

static struct figure_text figure_text(const struct use *use, enum figure figure)
{
	double value = use->figures[figure];
	struct figure_text cell = { "-" };

	if (isnan(value) || (figure == FIGURE_FULLEST && !*use->fullest))
		return cell;
	if (columns[figure].in_bytes)
		copy_string(cell.text, sizeof(cell.text), size_format((uint64_t)value).text);
	else if (figure == FIGURE_FULLEST)
		/* Rounded down, so that 100% is full. */
		snprintf(cell.text, sizeof(cell.text), "%s %3ju%%",
			 use->fullest + strlen(KEY_PREFIX), (uintmax_t)value);
	else
		snprintf(cell.text, sizeof(cell.text), "%.*f",
			 figure >= FIRST_RATE && value > 0 && value < 10, value);
	return cell;
}

static struct size_text rate_text(double bytes)
{
	return isnan(bytes) ? (struct size_text){ "-" } : size_format((uint64_t)bytes);
}

static void print_ports(FILE *stream, const struct sample *sample)
{
	char name[4 * RBK_DEVICE_NAME_SIZE];

	for (size_t i = 0; i < sample->port_count; i++) {
		const struct port *port = &sample->ports[i];

		fprintf(stream, "%s%s sends %s, receives %s",
			i ? "; " : "\neach second: ", text_escape(name, sizeof(name), port->name),
			rate_text(port->rates[0]).text, rate_text(port->rates[1]).text);
	}
}

static void print_summary(FILE *stream, const struct sample *sample)
{
	const struct use *host = &sample->host;
	time_t now = time(NULL);
	char clock[16] = "";
	struct tm local;

	if (localtime_r(&now, &local))
		strftime(clock, sizeof(clock), "%T", &local);
	fputs(clock, stream);
	if (sample->has_host)
		fprintf(stream, "  host: %s of %s pinned, sessions %s, regions %s, QPs %s",
			figure_text(host, FIGURE_PINNED).text,
			sample->pinned_limit == UINT64_MAX ? "unlimited"
							   : size_format(sample->pinned_limit).text,
			figure_text(host, FIGURE_SESSIONS).text,
			figure_text(host, FIGURE_REGIONS).text, figure_text(host, FIGURE_QPS).text);
	print_ports(stream, sample);
	fputc('\n', stream);
}

/* A column is never narrower than its heading. A negative `width` pads that on the right. */
static bool add_column(struct libscols_table *table, const char *heading, int width, int flags)
{
	char padded[32];

	snprintf(padded, sizeof(padded), "%*s", width, heading);
	return scols_table_new_column(table, padded, 1, flags);
}

static bool add_row(struct libscols_table *table, const struct use *use)
{
	struct libscols_line *line = scols_table_new_line(table, NULL);
	char name[4 * sizeof(use->name)];
	bool has_room = line && scols_line_set_data(
					line, 0, text_escape(name, sizeof(name), use->name)) == 0;

	for (enum figure figure = 0; has_room && figure < FIGURE_COUNT; figure++)
		has_room =
			scols_line_set_data(line, 1 + figure, figure_text(use, figure).text) == 0;
	return has_room;
}

int frame_print(FILE *stream, const struct sample *sample, size_t width)
{
	struct libscols_table *table = scols_new_table();
	bool has_room = table &&
			add_column(table, frame_heading(SORT_BY_NAME), -NAME_WIDTH, SCOLS_FL_TRUNC);

	for (enum figure figure = 0; has_room && figure < FIGURE_COUNT; figure++)
		has_room = add_column(table, columns[figure].heading, columns[figure].width,
				      SCOLS_FL_RIGHT);
	for (const struct use *use = sample->domains; has_room && use; use = use->hh.next)
		has_room = !is_shown(use) || add_row(table, use);
	if (has_room) {
		scols_table_set_stream(table, stream);
		scols_table_set_termforce(table,
					  width ? SCOLS_TERMFORCE_ALWAYS : SCOLS_TERMFORCE_NEVER);
		scols_table_set_termwidth(table, width);
		scols_table_enable_nowrap(table, width != 0);
		print_summary(stream, sample);
		if (scols_table_is_empty(table))
			fputs("no domain is in use\n", stream);
		else
			has_room = scols_print_table(table) == 0;
	}
	scols_unref_table(table);
	return has_room ? 0 : fail_no_memory();
}

static json_object *with_rate(json_object *object, const char *key, double value)
{
	return isnan(value) ? json_with_null(object, key)
			    : json_with(object, key, json_object_new_double(value));
}

static json_object *named(const char *name)
{
	return json_with(json_object_new_object(), "name", json_object_new_string(name));
}

static json_object *use_to_json(json_object *object, const struct use *use)
{
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		const char *key = columns[figure].json_key;
		double value = use->figures[figure];

		if (figure < FIGURE_FULLEST)
			object = json_with(object, key, json_object_new_uint64((uint64_t)value));
		else
			object = with_rate(object, key, value);
	}
	return *use->fullest ? json_with(object, "fullest", json_object_new_string(use->fullest))
			     : json_with_null(object, "fullest");
}

static json_object *ports_to_json(const struct sample *sample)
{
	json_object *ports = json_object_new_array();

	for (size_t i = 0; i < sample->port_count; i++) {
		const struct port *port = &sample->ports[i];
		json_object *object =
			with_rate(named(port->name), "sent_bytes_per_second", port->rates[0]);

		ports = json_append(ports,
				    with_rate(object, "received_bytes_per_second", port->rates[1]));
	}
	return ports;
}

json_object *frame_to_json(const struct sample *sample)
{
	json_object *frame =
		json_with(json_object_new_object(), "time", json_object_new_int64(time(NULL)));
	json_object *domains = json_object_new_array();

	for (const struct use *use = sample->domains; use; use = use->hh.next)
		if (is_shown(use))
			domains = json_append(domains, use_to_json(named(use->name), use));
	frame = sample->has_host ? json_with(frame, "host",
					     use_to_json(json_object_new_object(), &sample->host))
				 : json_with_null(frame, "host");
	frame = json_with(frame, "devices", ports_to_json(sample));
	return json_with(frame, "domains", domains);
}
