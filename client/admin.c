/* The commands that only an administrator may give. */
#include "client/control.h"
#include "proto/util.h"

int run_reload(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = CONTROL_INIT;
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Empty empty = RBK__EMPTY__INIT;
	int status = control_open_admin(&control, call);

	request.body_case = RBK__REQUEST__BODY_RELOAD;
	request.reload = &empty;
	return status ? status : control_call(&control, &request, RBK__REPLY__BODY_DONE);
}
