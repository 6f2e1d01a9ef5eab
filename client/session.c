#include "client/session.h"

#include "client/control.h"
#include "client/report.h"

int session_connect(const struct invocation *call, struct rbk_session **session)
{
	struct rbk_open_opts opts = RBK_INIT(rbk_open_opts, .dir = call->option[OPTION_RUNTIME_DIR],
					     .device = call->option[OPTION_DEVICE],
					     .domain = call->option[OPTION_DOMAIN]);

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

int session_open(const struct invocation *call, struct rbk_session **session)
{
	return session_connect(call, session) < 0 ? fail_library() : 0;
}

int session_open_region(const struct invocation *call, struct rbk_session **session,
			struct ibv_mr **mr)
{
	struct rbk_region_opts opts =
		RBK_INIT(rbk_region_opts, .owner = call->option[OPTION_OWNER]);
	int status = session_open(call, session);

	if (status)
		return status;
	return rbk_region_open(*session, call->operand[0], &opts, mr) < 0 ? fail_library() : 0;
}

void session_close(struct rbk_session **session)
{
	rbk_close(*session);
	*session = NULL;
}
