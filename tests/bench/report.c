#include "tests/bench/report.h"

#include <json.h>

static const char *const direction_names[] = {
	[AT_MOST] = "at most",
	[AT_LEAST] = "at least",
	[UNDER] = "under",
	[NO_TARGET] = "none",
};

static const char *path;
static json_object *document;
static json_object *results;

static bool is_met(const struct row *row, const struct result *result)
{
	if (!result)
		return false;
	if (row->direction == AT_LEAST)
		return result->ratio >= row->target;
	return row->direction == UNDER ? result->ratio < row->target : result->ratio <= row->target;
}

static void save(void)
{
	int flags =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;

	if (path && json_object_to_file_ext(path, document, flags) < 0)
		fail("cannot write %s: %m", path);
}

void report_start(const char *json_path, bool append)
{
	path = json_path;
	if (path && append && access(path, F_OK) == 0) {
		document = json_object_from_file(path);
		results = json_object_object_get(document, "results");
		if (!json_object_is_type(results, json_type_array))
			fail("%s holds no results to add to", path);
	} else {
		document = json_object_new_object();
		results = json_object_new_array();
		json_object_object_add(document, "results", results);
	}
	json_c_set_serialization_double_format("%.6g", JSON_C_OPTION_GLOBAL);
	save();
	printf("%-28s %9s %9s %-6s %8s  %-18s %-14s %s\n", "ROW", "OURS", "BASELINE", "UNIT",
	       "RATIO", "SPREAD", "TARGET", "VERDICT");
}

static void print_row(const struct row *row, const struct result *result)
{
	const char *verdict = is_met(row, result) ? "met" : "MISSED";
	char spread[64], target[64] = "none";

	if (!result) {
		printf("%-28s FAILED: it could not be measured\n", row->name);
		return;
	}
	snprintf(spread, sizeof(spread), "%.3g-%.3g", result->lowest, result->highest);
	if (row->direction == NO_TARGET)
		verdict = "-";
	else
		snprintf(target, sizeof(target), "%s %g", direction_names[row->direction],
			 row->target);
	printf("%-28s %9.3f %9.3f %-6s %8.4f  %-18s %-14s %s\n", row->name, result->ours,
	       result->baseline, row->unit, result->ratio, spread, target, verdict);
}

static void add_text(json_object *entry, const char *key, const char *text)
{
	json_object_object_add(entry, key, json_object_new_string(text));
}

static void add_number(json_object *entry, const char *key, double number)
{
	json_object_object_add(entry, key, json_object_new_double(number));
}

static void add_figures(json_object *entry, const struct result *result)
{
	json_object *spread = json_object_new_array();

	json_object_array_add(spread, json_object_new_double(result->lowest));
	json_object_array_add(spread, json_object_new_double(result->highest));
	add_number(entry, "ratio", result->ratio);
	json_object_object_add(entry, "spread", spread);
	add_number(entry, "ours", result->ours);
	add_number(entry, "baseline", result->baseline);
	json_object_object_add(entry, "samples", json_object_new_uint64(result->samples));
}

void report_row(const struct row *row, bool quick, const struct result *result)
{
	json_object *entry = json_object_new_object();

	print_row(row, result);
	add_text(entry, "name", row->name);
	if (result)
		add_figures(entry, result);
	else
		json_object_object_add(entry, "ratio", NULL);
	add_text(entry, "unit", row->unit);
	add_text(entry, "against", row->baseline->name);
	add_text(entry, "direction", direction_names[row->direction]);
	if (row->direction == NO_TARGET) {
		json_object_object_add(entry, "target", NULL);
		json_object_object_add(entry, "met", NULL);
	} else {
		add_number(entry, "target", row->target);
		json_object_object_add(entry, "met", json_object_new_boolean(is_met(row, result)));
	}
	add_text(entry, "device", row->device);
	json_object_object_add(entry, "quick", json_object_new_boolean(quick));
	json_object_array_add(results, entry);
	save();
}
