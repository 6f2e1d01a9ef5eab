#include "client/query/session.h"

#include <limits.h>

#include "client/cli/report.h"
#include "proto/wire.h"

static struct rbk_open_opts open_options(const struct invocation *call, uint32_t flags)
{
	return RBK_INIT(rbk_open_opts, .flags = flags, .dir = call->option[OPTION_RUNTIME_DIR],
			.device = call->option[OPTION_DEVICE],
			.domain = call->option[OPTION_DOMAIN], .pd_name = "");
}

/* After a failure on control.sock: whether to try the next socket. */
static bool is_out_of_reach(const struct rbk_error *error)
{
	/* A container may have the broker's socket alone, whose path is also the shorter. */
	return error->code == RBK_E_PERMISSION || error->code == RBK_E_NO_DAEMON ||
	       (error->code == RBK_E_INVALID_ARGUMENT && strcmp(error->field, "dir") == 0);
}

int session_open(const struct invocation *call, struct rbk_session **session)
{
	struct rbk_open_opts opts =
		open_options(call, call->option[OPTION_DOMAIN] ? RBK_OPEN_ADMIN : 0);
	int result = rbk_open(&opts, session);

	if (result == 0 || !opts.flags || !is_out_of_reach(rbk_last_error()))
		return result;
	opts.flags = 0;
	return rbk_open(&opts, session);
}

/* A monitor goes no further than that socket: with no daemon, broker.sock's refusal would mislead.
 */
static bool is_monitor(const struct invocation *call)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" WIRE_MONITOR_SOCKET,
		 wire_runtime_dir(call->option[OPTION_RUNTIME_DIR]));
	return access(path, W_OK) == 0;
}

static int open_admin_or(int (*other)(struct control *, const struct rbk_open_opts *),
			 struct control *control, struct rbk_open_opts opts)
{
	opts.flags = RBK_OPEN_ADMIN;

	int result = control_open(control, &opts);
	opts.flags = 0;
	return result < 0 && is_out_of_reach(rbk_last_error()) ? other(control, &opts) : result;
}

int session_open_with_keys(const struct invocation *call, struct control *control)
{
	return open_admin_or(control_open, control, open_options(call, 0));
}

int session_open_control(const struct invocation *call, struct control *control)
{
	struct rbk_open_opts opts = open_options(call, 0);

	if (call->option[OPTION_OWN])
		return control_open(control, &opts);
	return open_admin_or(is_monitor(call) ? control_open_monitor : control_open, control, opts);
}

int session_open_monitor(const struct invocation *call, struct control *control, int timeout_ms)
{
	struct rbk_open_opts opts = open_options(call, 0);

	opts.timeout_ms = timeout_ms;
	return is_monitor(call) ? control_open_monitor(control, &opts)
				: open_admin_or(control_open, control, opts);
}

int session_get_status(struct control *control)
{
	return control_call(control, REQUEST(GET_STATUS, get_status, EMPTY),
			    RBK__REPLY__BODY_STATUS);
}

int session_open_admin(const struct invocation *call, struct control *control)
{
	struct rbk_open_opts opts = open_options(call, RBK_OPEN_ADMIN);

	if (control_open(control, &opts) == 0)
		return 0;
	if (rbk_last_error()->code == RBK_E_PERMISSION &&
	    strcmp(rbk_last_error()->field, "dir") == 0)
		return fail_code(RBK_E_PERMISSION,
				 "%s needs access to %s/" WIRE_CONTROL_SOCKET
				 "; run it as root or as the daemon's user",
				 call->command->name, wire_runtime_dir(opts.dir));
	return fail_library();
}

int session_open_region(const struct invocation *call, uint32_t flags, struct rbk_session **session,
			struct ibv_mr **mr)
{
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts, .flags = flags | RBK_REGION_NO_KEYS,
					       .owner = call->option[OPTION_OWNER]);

	if (session_open(call, session) < 0 ||
	    rbk_region_open(*session, call->operand[0], &opts, mr) < 0)
		return fail_library();
	return 0;
}

int session_check_events(const struct invocation *call, struct rbk_session *session)
{
	struct rbk_event *event;
	int status = 0;

	while (!status && rbk_event_next(session, 0, &event) == 0) {
		if (event->type == RBK_EVENT_REGION_REVOKED)
			status = fail("\"%s\" was taken away during the copy: " ERROR_FORMAT,
				      call->operand[0], ERROR_WORDS(event->error));
		else if (event->type == RBK_EVENT_SESSION_LOST)
			status = fail("the session was lost during the copy: " ERROR_FORMAT,
				      ERROR_WORDS(event->error));
		rbk_event_free(event);
	}
	return status;
}

int session_check_region(const struct invocation *call, struct rbk_session *session)
{
	/* The answer follows the events of all that has happened so far. */
	return rbk_ping(session) < 0 ? fail_library() : session_check_events(call, session);
}

void session_close(struct rbk_session **session)
{
	rbk_close(*session);
	*session = NULL;
}
