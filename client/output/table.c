#include "client/output/table.h"

#include <ctype.h>
#include <libsmartcols.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/output/json-output.h"

#define BATCH_ROWS 1024

static bool add_heading(struct libscols_table *text, const struct column *column)
{
	char heading[64];

	copy_string(heading, sizeof(heading), column->name);
	for (char *letter = heading; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	return scols_table_new_column(text, heading, (double)strlen(heading),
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

/* A column keeps its width from one batch to the next, unless it has to grow. */
static void keep_width(struct libscols_column *column, const char *text)
{
	size_t width = MIN(mbstowcs(NULL, text, 0), strlen(text));

	if ((double)width > scols_column_get_whint(column))
		scols_column_set_whint(column, (double)width);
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
		keep_width(scols_table_get_column(table->text, index), cell.text);
		if (scols_line_set_data(line, index++, *cell.text ? cell.text : "-") < 0)
			return fail_no_memory();
	}
	return 0;
}

static int add_json_row(struct table *table, const ProtobufCMessage *row)
{
	fputs(table->rows ? ",\n  " : "\n  ", table->json);
	return json_write(table->json, columns_to_json(table->columns, row), "");
}

static int print_batch(struct table *table)
{
	if (table->json) {
		if (fflush(table->json) != 0 || ferror(table->json))
			return fail_no_memory();
		if (!table->printed)
			printf("{\"%s\": [", table->json_key);
		fwrite(table->json_rows, 1, table->json_size, stdout);
		rewind(table->json);
	} else {
		scols_table_enable_noheadings(table->text, table->no_headings || table->printed);
		if (scols_print_table(table->text) < 0)
			return fail_no_memory();
		scols_table_remove_lines(table->text);
	}
	table->printed = table->rows;
	return flush_stdout();
}

int table_add(struct table *table, const ProtobufCMessage *row)
{
	int status = table->rows - table->printed == BATCH_ROWS ? print_batch(table) : 0;

	if (!status)
		status = table->json ? add_json_row(table, row) : add_text_row(table, row);
	table->rows++;
	return status;
}

int table_print(struct table *table)
{
	int status = table->rows || table->json ? print_batch(table) : 0;

	if (!status && table->json)
		puts(table->rows ? "\n]}" : "]}");
	return status;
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
