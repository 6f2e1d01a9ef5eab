/* Results as a table on standard output, and as JSON. */
#pragma once

#include "tests/bench/bench.h"

/* `json_path` may be NULL. With `append`, results follow those that the file has already. */
void report_start(const char *json_path, bool append);
/* `result` is NULL for a row that could not be measured. */
void report_row(const struct row *row, bool quick, const struct result *result);
