#include "client/commands/doctor/findings.h"

#include <stdarg.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/output/json-output.h"
#include "proto/text.h"

#define VERDICT_WIDTH 8
#define CHECK_WIDTH 13

static const char *const verdict_names[] = { "ok", "skipped", "warning", "failed" };

static json_object *to_json(const char *check, enum verdict verdict, const char *detail,
			    const char *fix)
{
	json_object *object = json_object_new_object();

	object = json_with(object, "check", json_object_new_string(check));
	object = json_with(object, "result", json_object_new_string(verdict_names[verdict]));
	object = json_with(object, "detail", json_object_new_string(detail));
	return json_with(object, "fix", json_object_new_string(fix));
}

void finding(struct findings *findings, const char *check, enum verdict verdict, const char *format,
	     ...)
{
	char text[2048];
	char detail[2 * sizeof(text)];
	const char *fix = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_escape(detail, sizeof(detail), text);

	char *end = strstr(detail, "; ");
	if (end) {
		*end = '\0';
		fix = end + strlen("; ");
	}
	findings->failures += verdict == VERDICT_FAILED;
	if (findings->as_json) {
		findings->list = json_append(findings->list, to_json(check, verdict, detail, fix));
		return;
	}
	printf("%-*s%-*s%s\n", VERDICT_WIDTH, verdict_names[verdict], CHECK_WIDTH, check, detail);
	if (*fix)
		printf("%*sfix: %s\n", VERDICT_WIDTH + CHECK_WIDTH, "", fix);
	fflush(stdout);
}

int findings_finish(struct findings *findings)
{
	unsigned int failures = findings->failures;
	int status = 0;

	if (findings->as_json) {
		json_object *all = json_with(json_object_new_object(), "ok",
					     json_object_new_boolean(!failures));

		status = json_write(stdout, json_with(all, "checks", findings->list), "\n");
	} else if (failures) {
		printf("\n%u %s failed.\n", failures, failures == 1 ? "check" : "checks");
	} else {
		puts("\nNo check failed.");
	}
	return status || failures ? EXIT_FAILURE : 0;
}
