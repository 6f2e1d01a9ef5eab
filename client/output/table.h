/* Rows, printed in batches: a short listing appears whole or not at all, and a long one streams. */
#pragma once

#include <stdio.h>

#include "client/output/column.h"

struct table {
	const struct column *columns;
	bool no_headings;
	size_t rows;
	size_t printed;
	struct libscols_table *text;
	/* JSON rows are kept as text, which is far smaller than a tree of them. */
	const char *json_key;
	FILE *json;
	char *json_rows;
	size_t json_size;
};

/* With a `json_key` it prints {"KEY": [ROW, ...]}. Close it whatever the result. */
int table_open(struct table *table, const struct column *columns, const char *json_key);
int table_add(struct table *table, const ProtobufCMessage *row);
/* Prints what is left. */
int table_print(struct table *table);
void table_close(struct table *table);

/* One row as text, with a line for each column that is not empty. */
void record_print(const struct column *columns, const ProtobufCMessage *row);
