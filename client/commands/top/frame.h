/* A sample as text or JSON. */
#pragma once

#include <json.h>
#include <stdio.h>

#include "client/commands/top/sample.h"

/* The lines of text above the first domain: the host, its devices' traffic, and the headings. */
static inline int frame_head_lines(const struct sample *sample)
{
	return sample->port_count ? 3 : 2;
}

/* Rows are sorted by a figure, the largest first, or by name. */
#define SORT_BY_NAME (-1)

/* Returns 0, or reports and returns EXIT_USAGE. */
int frame_parse_order(const char *heading, int *order);
const char *frame_heading(int order);
void frame_sort(struct sample *sample, int order);

/* A `width` of 0 cuts nothing off. Returns an exit status. */
int frame_print(FILE *stream, const struct sample *sample, size_t width);
/* NULL when out of memory. */
json_object *frame_to_json(const struct sample *sample);
