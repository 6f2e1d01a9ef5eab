#include "client/query/session.h"

#include "client/cli/report.h"
#include "client/query/control.h"

int session_open(const struct invocation *call, struct rbk_session **session)
{
	struct rbk_open_opts opts = RBK_INIT(rbk_open_opts, .dir = call->option[OPTION_RUNTIME_DIR],
					     .device = call->option[OPTION_DEVICE],
					     .domain = call->option[OPTION_DOMAIN], .pd_name = "");

	if (opts.domain) {
		opts.flags = RBK_OPEN_ADMIN;

		int result = rbk_open(&opts, session);
		if (result == 0 ||
		    !control_is_out_of_reach(rbk_last_error()->code, rbk_last_error()->field))
			return result;
		opts.flags = 0;
	}
	return rbk_open(&opts, session);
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
