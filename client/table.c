#include "client/table.h"

#include <ctype.h>
#include <libsmartcols.h>
#include <string.h>

#include "client/json-output.h"
#include "client/report.h"

static bool add_heading(struct libscols_table *text, const struct column *column)
{
	char heading[64];

	copy_string(heading, sizeof(heading), column->name);
	for (char *letter = heading; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	return scols_table_new_column(text, heading, 0,
				      column_is_numeric(column) ? SCOLS_FL_RIGHT : 0);
}

int table_open(struct table *table, const struct column *columns, const char *json_key)
{
	*table = (struct table){ .columns = columns, .json_key = json_key };
	if (json_key) {
		table->json = open_memstream(&table->json_rows, &table->json_size);
		return table->json ? 0 : fail_no_memory();
	}
	table->text = scols_new_table();
	if (!table->text)
		return fail_no_memory();
	/* Fitting rows to a narrow terminal would break them up. */
	scols_table_set_termforce(table->text, SCOLS_TERMFORCE_NEVER);
	for (const struct column *column = columns; column->name; column++)
		if (!column->detail && !add_heading(table->text, column))
			return fail_no_memory();
	return 0;
}

static int add_text_row(struct table *table, const ProtobufCMessage *row)
{
	struct libscols_line *line = scols_table_new_line(table->text, NULL);
	size_t index = 0;

	if (!line)
		return fail_no_memory();
	for (const struct column *column = table->columns; column->name; column++) {
		if (column->detail)
			continue;

		struct cell cell = column_text(column, row);
		if (scols_line_set_data(line, index++, *cell.text ? cell.text : "-") < 0)
			return fail_no_memory();
	}
	return 0;
}

int table_add(struct table *table, const ProtobufCMessage *row)
{
	table->rows++;
	if (!table->json)
		return add_text_row(table, row);
	fputs(table->rows > 1 ? ",\n  " : "\n  ", table->json);
	return json_write(table->json, columns_to_json(table->columns, row), "");
}

int table_print(struct table *table)
{
	if (!table->json)
		return table->rows && scols_print_table(table->text) < 0 ? fail_no_memory() : 0;
	if (fflush(table->json) != 0 || ferror(table->json))
		return fail_no_memory();
	printf("{\"%s\": [%s%s]}\n", table->json_key, table->json_rows, table->rows ? "\n" : "");
	return 0;
}

void table_close(struct table *table)
{
	scols_unref_table(table->text);
	if (table->json)
		fclose(table->json);
	free(table->json_rows);
}

void record_print(const struct column *columns, const ProtobufCMessage *row)
{
	size_t width = 0;

	for (const struct column *column = columns; column->name; column++)
		width = MAX(width, strlen(column->name));
	for (const struct column *column = columns; column->name; column++) {
		struct cell cell = column_text(column, row);

		if (*cell.text)
			printf("%-*s  %s\n", (int)width, column->name, cell.text);
	}
}
