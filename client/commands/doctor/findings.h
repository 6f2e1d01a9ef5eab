/* What doctor finds. As text each is printed at once, since a later check may take a while. */
#pragma once

#include <json.h>
#include <stdbool.h>

#include "proto/error.h"

enum verdict {
	VERDICT_OK,
	VERDICT_SKIPPED,
	VERDICT_WARNING,
	VERDICT_FAILED
};

struct findings {
	bool as_json;
	json_object *list;
	unsigned int failures;
};

/* As in an error's message, the fix follows the first "; ". */
void finding(struct findings *findings, const char *check, enum verdict verdict, const char *format,
	     ...) PRINTF_LIKE(4, 5);
/* Returns the exit status. */
int findings_finish(struct findings *findings);
