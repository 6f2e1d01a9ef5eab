/* Which rows and columns the user asked for, with --filter and --columns. */
#pragma once

#include "client/cli/command.h"
#include "client/output/column.h"

#define COLUMNS_MAX 64

struct filter {
	const struct column *column;
	const char *pattern;
};

struct view {
	struct column columns[COLUMNS_MAX + 1];
	struct filter filters[FILTERS_MAX];
	unsigned int filter_count;
};

/* Returns 0, or reports and returns EXIT_USAGE. */
int view_parse(struct view *view, const struct invocation *call, const struct column *available);
bool view_shows(const struct view *view, const ProtobufCMessage *row);
