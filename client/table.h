/* Rows, gathered and then printed whole, so that a failure leaves no half of a listing. */
#pragma once

#include <stdio.h>

#include "client/column.h"

struct table {
	const struct column *columns;
	size_t rows;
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
int table_print(struct table *table);
void table_close(struct table *table);

/* One row as text, with a line for each column that is not empty. */
void record_print(const struct column *columns, const ProtobufCMessage *row);
