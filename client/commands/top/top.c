/* top: what each domain uses, again and again. */
#include <signal.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/commands/top/frame.h"
#include "client/commands/top/screen.h"
#include "client/output/json-output.h"
#include "proto/text.h"

#define DEFAULT_INTERVAL_MS 2000

struct top {
	const struct invocation *call;
	uint64_t interval_ms;
	int order;
	struct control control;
	struct sample sample;
};

/* At once, even while the daemon does not answer. The handler of curses does the same. */
static void end_now(int number)
{
	(void)number;
	screen_close();
	_exit(0);
}

static int show_on_screen(struct top *top)
{
	struct screen screen = { .order = top->order };

	while (screen_show_until(&screen, &top->sample, monotonic_ms() + top->interval_ms))
		if (!sample_take(&top->sample, &top->control, top->call))
			text_escape(screen.problem, sizeof(screen.problem),
				    rbk_last_error()->message);
	screen_close();
	return 0;
}

static int print_sample(struct top *top)
{
	int status;

	frame_sort(&top->sample, top->order);
	if (top->call->option[OPTION_JSON]) {
		status = json_write(stdout, frame_to_json(&top->sample), "\n");
	} else {
		status = frame_print(stdout, &top->sample, 0);
		putchar('\n');
	}
	return status ? status : flush_stdout();
}

/* A sample that fails counts too, so that --count always ends. */
static int print_each(struct top *top)
{
	const struct timespec pause = { (time_t)(top->interval_ms / 1000),
					(long)(top->interval_ms % 1000) * 1000000 };
	uint64_t left = option_or(top->call, OPTION_SAMPLES, UINT64_MAX);
	int status = print_sample(top);

	while (!status && --left) {
		bool had_one = top->sample.taken_ms;

		nanosleep(&pause, NULL);
		if (sample_take(&top->sample, &top->control, top->call))
			status = print_sample(top);
		else if (left == 1)
			status = fail_library();
		else if (had_one)
			report("warning: waiting for the daemon: " ERROR_FORMAT,
			       ERROR_WORDS(rbk_last_error()));
	}
	return status;
}

static void top_close(struct top *top)
{
	sample_free(&top->sample);
	control_close(&top->control);
}

int run_top(const struct invocation *call)
{
	CLEANUP(top_close)
	struct top top = {
		.call = call,
		.interval_ms = option_or(call, OPTION_INTERVAL, DEFAULT_INTERVAL_MS),
		.order = FIGURE_PINNED,
	};
	static const int endings[] = { SIGINT, SIGTERM, SIGQUIT, SIGHUP };
	const struct sigaction end = { .sa_handler = end_now };
	struct sigaction old;

	if (call->option[OPTION_SORT] && frame_parse_order(call->option[OPTION_SORT], &top.order))
		return EXIT_USAGE;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		/* nohup's wish is kept. */
		if (sigaction(endings[i], NULL, &old) == 0 &&
		    (endings[i] != SIGHUP || old.sa_handler != SIG_IGN))
			sigaction(endings[i], &end, NULL);
	if (!sample_take(&top.sample, &top.control, call))
		return fail_library();
	if (!call->option[OPTION_JSON] && !call->option[OPTION_SAMPLES] && screen_open())
		return show_on_screen(&top);
	return print_each(&top);
}
