/* domain create and domain destroy. The daemon reads the settings, as it does its configuration. */
#include <string.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/query/lookup.h"
#include "proto/text.h"

static int check_usage(const struct invocation *call, bool creates)
{
	if (!creates && strcmp(call->operand[0], "destroy") != 0)
		return fail_usage("\"%s\" is neither create nor destroy; see \"" PROGRAM
				  " domain --help\"",
				  call->operand[0]);
	if (!creates && call->setting_count)
		return fail_usage("\"%s\" is one argument too many; usage: " PROGRAM
				  " domain destroy NAME",
				  call->setting[0]);
	for (unsigned int i = 0; i < call->setting_count; i++)
		if (!strchr(call->setting[i], '='))
			return fail_usage("\"%s\" is not a setting; write KEY=VALUE, such as "
					  "max-pinned=4G",
					  call->setting[i]);
	return 0;
}

static int send_request(const struct invocation *call, struct control *control, bool creates)
{
	Rbk__CreateDomain create = RBK__CREATE_DOMAIN__INIT;
	Rbk__DestroyDomain destroy = RBK__DESTROY_DOMAIN__INIT;

	create.name = destroy.name = (char *)call->operand[1];
	create.settings = (char **)call->setting;
	create.n_settings = call->setting_count;
	return control_call(control,
			    creates ? REQUEST(CREATE_DOMAIN, create_domain, &create)
				    : REQUEST(DESTROY_DOMAIN, destroy_domain, &destroy),
			    RBK__REPLY__BODY_DONE);
}

int run_domain(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	bool creates = strcmp(call->operand[0], "create") == 0;
	struct invocation outside = *call;
	struct error error;
	int status = check_usage(call, creates);

	if (status)
		return status;
	if (name_check(call->operand[1], "name", &error) < 0)
		return fail_error(&error);
	/* A job's environment may name the very domain, which is yet to be or is about to end. */
	outside.option[OPTION_DOMAIN] = "";
	status = session_open_admin(&outside, &control);
	if (status)
		return status;
	if (send_request(call, &control, creates) < 0)
		return fail_library();
	if (!call->option[OPTION_JSON])
		return 0;
	return json_write(stdout,
			  json_with(json_object_new_object(), creates ? "created" : "destroyed",
				    json_object_new_string(call->operand[1])),
			  "\n");
}
