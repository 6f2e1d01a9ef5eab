/* watch: a line for each thing that happens. */
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/output/view.h"
#include "client/query/listing.h"

#define RESTART_TIMEOUT_MS 30000
#define RETRY_PAUSE_MS 100

/* Each line leaves in one write, so there is nothing to finish, even behind a stalled reader. */
static void end_now(int number)
{
	(void)number;
	_exit(0);
}

/* "TIME KIND name=value ...: DETAIL" */
static void print_line(const ProtobufCMessage *event)
{
	const char *separator = "";

	for (const struct column *column = event_listing.columns; column->name; column++) {
		struct cell cell = column_text(column, event);

		if (column->detail || !*cell.text)
			continue;
		if (column->type == COLUMN_TIME || strcmp(column->name, "kind") == 0)
			printf("%s%s", separator, cell.text);
		else if (strcmp(column->name, "detail") == 0)
			printf(": %s", cell.text);
		else
			printf(" %s=%s", column->name, cell.text);
		separator = " ";
	}
	putchar('\n');
}

static int print_event(const struct invocation *call, const struct control *control,
		       const struct view *view)
{
	const Rbk__Activity *event = control->activity;
	int status = 0;

	/* On stderr, so that no filter hides it. */
	if (event->missed)
		report("warning: %ju events were missed, because the output was read too slowly",
		       (uintmax_t)event->missed);
	if ((*control->domain && strcmp(event->domain, control->domain) != 0) ||
	    !view_shows(view, &event->base))
		return 0;
	if (call->option[OPTION_JSON])
		status = json_write(stdout, columns_to_json(event_listing.columns, &event->base),
				    "\n");
	else
		print_line(&event->base);
	return status ? status : flush_stdout();
}

static int subscribe(struct control *control, const struct invocation *call)
{
	control_close(control);
	if (session_open_control(call, control) < 0)
		return -1;
	return control_call(control, REQUEST(WATCH, watch, EMPTY), RBK__REPLY__BODY_DONE);
}

static int subscribe_again(struct control *control, const struct invocation *call)
{
	uint64_t deadline_ms = monotonic_ms() + RESTART_TIMEOUT_MS;

	while (subscribe(control, call) < 0) {
		if (monotonic_ms() >= deadline_ms ||
		    (rbk_last_error()->code != RBK_E_NO_DAEMON && !control->was_cut))
			return fail_library();
		poll(NULL, 0, RETRY_PAUSE_MS);
	}
	report("warning: the daemon restarted, and events may have been missed");
	return 0;
}

int run_watch(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	struct view view;
	int status = view_parse(&view, call, event_listing.columns);

	signal(SIGINT, end_now);
	signal(SIGTERM, end_now);
	if (!status && subscribe(&control, call) < 0)
		return fail_library();
	while (!status) {
		if (control_next_activity(&control) == 0)
			status = print_event(call, &control, &view);
		else if (control.was_cut)
			status = subscribe_again(&control, call);
		else
			status = fail_library();
	}
	return status;
}
