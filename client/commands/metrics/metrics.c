/* metrics: the daemon's counts for Prometheus, printed once or served by HTTP. */
#include <event2/buffer.h>
#include <signal.h>
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/commands/metrics/collect.h"
#include "client/commands/metrics/http.h"

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
/* Well within the 10 s that Prometheus waits by default. */
#define DAEMON_TIMEOUT_MS 4000
/* However many ask, the daemon is asked this seldom, and one that hangs delays each only once. */
#define FRESH_MS 1000

struct exporter {
	const struct invocation *call;
	struct evbuffer *page; /* replies refer to its bytes, so a slow reader costs no copy */
	uint64_t fresh_until_ms;
	enum rbk_code complaint; /* why the daemon was last out of reach */
};

/* Each scrape has a session of its own, so there is nothing to mend after a restart. */
static void collect_or_say_down(struct exporter *exporter, FILE *out)
{
	CLEANUP(control_close) struct control control = { 0 };
	enum rbk_code complaint = RBK_OK;

	if (session_open_monitor(exporter->call, &control, DAEMON_TIMEOUT_MS) < 0)
		complaint = rbk_last_error()->code;
	if (complaint && complaint != exporter->complaint)
		report("warning: " ERROR_FORMAT, ERROR_WORDS(rbk_last_error()));
	exporter->complaint = complaint;
	if (complaint || metrics_collect(out, &control))
		metrics_write_down(out);
}

static bool refresh(struct exporter *exporter)
{
	CLEANUP(free_pointer) char *text = NULL;
	size_t length;

	if (monotonic_ms() < exporter->fresh_until_ms)
		return true;

	FILE *out = open_memstream(&text, &length);
	if (!out)
		return false;
	collect_or_say_down(exporter, out);

	bool failed = ferror(out);
	if (fclose(out) || failed)
		return false;
	if (exporter->page)
		evbuffer_free(exporter->page);
	exporter->page = evbuffer_new();
	if (!exporter->page || evbuffer_add(exporter->page, text, length) < 0)
		return false;
	exporter->fresh_until_ms = monotonic_ms() + FRESH_MS;
	return true;
}

static void answer(struct evhttp_request *request, void *argument)
{
	struct exporter *exporter = argument;
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

	if (!path || strcmp(path, "/metrics") != 0) {
		evbuffer_add_printf(body, "The metrics of rdmabroker are at /metrics.\n");
		http_reply(request, path && strcmp(path, "/") == 0 ? HTTP_OK : HTTP_NOTFOUND,
			   "text/plain");
	} else if (refresh(exporter) && evbuffer_add_buffer_reference(body, exporter->page) == 0) {
		http_reply(request, HTTP_OK, CONTENT_TYPE);
	} else {
		http_reply(request, HTTP_SERVUNAVAIL, "text/plain");
	}
}

/* There is nothing to finish, and it may be waiting for the daemon. */
static void end_now(int number)
{
	(void)number;
	_exit(0);
}

int run_metrics(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };

	if (call->option[OPTION_LISTEN]) {
		signal(SIGINT, end_now);
		signal(SIGTERM, end_now);
		return http_serve(call->option[OPTION_LISTEN], answer,
				  &(struct exporter){ .call = call });
	}
	if (session_open_control(call, &control) < 0)
		return fail_library();
	return metrics_collect(stdout, &control);
}
