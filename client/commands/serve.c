/* serve: accepts peers and hands each a descriptor. The device does the rest. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/query/session.h"
#include "client/transfer/file-message.h"
#include "client/transfer/peers.h"
#include "proto/access.h"
#include "proto/text.h"

#define PUT_TIMEOUT_MS 30000

struct server {
	struct rbk_session *session;
	struct rbk_listener *listener;
	struct export export;
	struct peers peers;
	uint64_t put_timeout_ms;
	int signals;
	bool window_ended;
};

static void server_close(struct server *server)
{
	file_peers_stop(&server->peers.file_peers);
	session_close(&server->session);
	close_fd(&server->signals);
}

static int server_open(struct server *server, const struct invocation *call)
{
	struct rbk_listen_opts opts =
		RBK_INIT(rbk_listen_opts,
			 .flags = call->option[OPTION_MAX_PEERS] ? 0 : RBK_LISTEN_LEAVE_ROOM);
	struct export *export = &server->export;
	struct rbk_descriptor served;

	/* Listening comes first, so that the address decides the device for the region. */
	if (session_open(call, &server->session) < 0 ||
	    rbk_listen(server->session, call->option[OPTION_LISTEN], &opts, &server->listener) <
		    0 ||
	    export_open(export, call, server->session) < 0 ||
	    export_describe(&export->devices[0], &served) < 0)
		return fail_library();
	server->peers.export = export;
	server->peers.qp_access =
		(uint32_t)option_or(call, OPTION_QP_ACCESS, served.access & ACCESS_REMOTE);
	if (!(served.access & ACCESS_REMOTE))
		report("warning: %s\"%s\" has no remote rights, so peers can neither read nor "
		       "write it",
		       export->is_window ? "the window of " : "", export->region.name);
	return 0;
}

static int catch_signals(struct server *server)
{
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	server->signals = signalfd(-1, &endings, SFD_CLOEXEC);
	return server->signals < 0 ? fail("cannot catch signals: %s", strerror(errno)) : 0;
}

static int announce(const struct server *server, bool json)
{
	const char *address = rbk_listener_address(server->listener);
	char name[4 * sizeof(server->export.region.name)];
	int status = 0;

	text_escape(name, sizeof(name), server->export.region.name);
	if (json) {
		json_object *object = json_object_new_object();

		object = json_with(object, "name", json_object_new_string(name));
		object = json_with(object, "address", json_object_new_string(address));
		status = json_write(stdout, object, "\n");
	} else {
		printf("serving %s on %s\n", name, address);
	}
	return status ? status : flush_stdout();
}

static int end_with_window(struct server *server, bool revoked)
{
	if (revoked)
		return fail_code(
			RBK_E_REVOKED,
			"\"%s\" is no longer served: an administrator revoked the window or "
			"its region",
			server->export.region.name);
	if (!export_has_expired(&server->export))
		return fail_code(
			RBK_E_RESTARTED,
			"\"%s\" is no longer served: the window did not survive the daemon's "
			"restart",
			server->export.region.name);
	report("the window's lifetime is over");
	server->window_ended = true;
	return 0;
}

static int handle_event(struct server *server, const struct rbk_event *event)
{
	switch (event->type) {
	case RBK_EVENT_CONNECT_REQUEST:
		peers_answer(&server->peers, event->request);
		return 0;
	case RBK_EVENT_CONNECT_FAILED:
	case RBK_EVENT_QP_ERROR:
	case RBK_EVENT_DISCONNECTED:
		if (event->error)
			report("dropped a peer: " ERROR_FORMAT, ERROR_WORDS(event->error));
		peers_drop(&server->peers, event->qp);
		return 0;
	case RBK_EVENT_WINDOW_ENDED:
		if (event->error && event->error->code == RBK_E_DEVICE_FAILURE)
			return fail_error(event->error);
		return end_with_window(server, event->error != NULL);
	case RBK_EVENT_REGION_REVOKED:
		return fail("\"%s\" is no longer served: " ERROR_FORMAT, server->export.region.name,
			    ERROR_WORDS(event->error));
	case RBK_EVENT_CQ_ERROR:
		if (event->error->code != RBK_E_RESTARTED)
			return fail_error(event->error);
		export_drop_cq(&server->export, event->cq);
		return 0;
	case RBK_EVENT_LISTENER_ERROR:
	case RBK_EVENT_SESSION_LOST:
		return fail_error(event->error);
	default:
		return 0;
	}
}

/* One event for each poll, so that a flood of peers cannot put off a signal. */
static int serve_until_ended(struct server *server)
{
	struct pollfd fds[] = { { .fd = server->signals, .events = POLLIN }, { .events = POLLIN } };
	int status = 0;

	if (rbk_event_fd(server->session, &fds[1].fd) < 0)
		return fail_library();
	while (!status && !server->window_ended) {
		struct rbk_event *event;

		peers_drop_silent(&server->peers, server->put_timeout_ms);

		int timeout_ms = server->peers.file_peers ? FILE_ALIVE_MS : -1;
		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), timeout_ms)) < 0)
			return fail("cannot wait for peers: %s", strerror(errno));
		if (fds[0].revents)
			break;

		int result = rbk_event_next(server->session, 0, &event);
		if (result == -EAGAIN)
			continue;
		if (result < 0)
			return fail_library();
		status = handle_event(server, event);
		rbk_event_free(event);
	}
	return status;
}

int run_serve(const struct invocation *call)
{
	CLEANUP(server_close) struct server server = { .signals = -1 };
	struct error error;

	if (access_check_qp((uint32_t)call->number[OPTION_QP_ACCESS], &error) < 0)
		return fail_usage("--qp-access: " ERROR_FORMAT, ERROR_WORDS(&error));
	server.put_timeout_ms = option_or(call, OPTION_PUT_TIMEOUT, PUT_TIMEOUT_MS);
	if (server.put_timeout_ms < FILE_SILENCE_MIN_MS)
		return fail_usage("--put-timeout is too short; give %d seconds or more",
				  FILE_SILENCE_MIN_MS / 1000);

	int status = server_open(&server, call);
	if (!status)
		status = catch_signals(&server);
	if (!status)
		status = announce(&server, call->option[OPTION_JSON]);
	return status ? status : serve_until_ended(&server);
}
