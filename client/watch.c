/* watch: a line for each thing that happens. */
#include <signal.h>
#include <string.h>

#include "client/json-output.h"
#include "client/listing.h"
#include "client/report.h"
#include "client/view.h"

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

	for (const struct column *column = event_columns; column->name; column++) {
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
	const Rbk__Activity *event = control->reply->event->activity;
	int status = 0;

	if (!event)
		return 0;
	/* On stderr, so that no filter hides it. */
	if (event->missed)
		report("warning: %ju events were missed, because the output was read too slowly",
		       (uintmax_t)event->missed);
	if ((*control->domain && strcmp(event->domain, control->domain) != 0) ||
	    !view_shows(view, &event->base))
		return 0;
	if (call->option[OPTION_JSON])
		status = json_write(stdout, columns_to_json(event_columns, &event->base), "\n");
	else
		print_line(&event->base);
	return status ? status : flush_stdout();
}

int run_watch(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = CONTROL_INIT;
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Empty empty = RBK__EMPTY__INIT;
	struct view view;
	int status = view_parse(&view, call, event_columns);

	signal(SIGINT, end_now);
	signal(SIGTERM, end_now);
	request.body_case = RBK__REQUEST__BODY_WATCH;
	request.watch = &empty;
	if (!status)
		status = control_open(&control, call);
	if (!status)
		status = control_call(&control, &request, RBK__REPLY__BODY_DONE);
	while (!status) {
		status = control_await_event(&control);
		if (!status)
			status = print_event(call, &control, &view);
	}
	return status;
}
