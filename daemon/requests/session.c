#include "daemon/requests/session.h"

#include <string.h>

#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/datapath.h"
#include "daemon/tenant/save.h"
#include "daemon/tenant/user.h"
#include "proto/text.h"
#include "proto/wire.h"

static int look_up_user(struct call *call)
{
	const char *asked = call->request->hello->domain;

	if (*asked && call->session->admin)
		return user_by_name(call->scratch, asked, &call->error);
	return user_by_uid(call->scratch, call->session->identity.credentials.uid, &call->error);
}

void hello_reply(struct call *call)
{
	Rbk__Welcome welcome = RBK__WELCOME__INIT;

	welcome.version = WIRE_VERSION;
	welcome.session = call->session->id;
	welcome.domain = call->session->domain->name;
	welcome.daemon_version = PACKAGE_VERSION;
	welcome.epoch = record_epoch();
	CALL_REPLY(call, -1, WELCOME, welcome, &welcome);
}

/* Takes over the reference, which is NULL if memory ran out. */
static int join(struct call *call, struct domain *domain)
{
	struct session *session = call->session;

	if (!domain)
		return error_no_memory(&call->error);
	/* An administrator gets in even when the quota is used up. */
	if (!session->admin && session_charge(session, domain, &call->error) < 0) {
		domain_unref(domain);
		return error_result(&call->error);
	}
	session->domain = domain;
	identity_free(&session->identity);
	if (!session->admin)
		audit(session, domain, "session-created", session->id, NULL);
	save_session(session);
	session->is_resumable = call->request->hello->resumable;
	if (session->slot && session->is_resumable)
		session->ops->persist(session);
	hello_reply(call);
	return 0;
}

static int join_as_user(struct call *call, uid_t uid, const char *name)
{
	const char *asked = call->request->hello->domain;
	char number[16];

	snprintf(number, sizeof(number), "%u", uid);
	if (*asked && !call->session->admin && strcmp(asked, name) != 0 &&
	    strcmp(asked, number) != 0)
		return admission_refuse(&call->session->identity, asked, &call->error);
	return join(call, admission_domain(uid, name));
}

static void user_known(struct call *call)
{
	const struct user *user = call->scratch;

	call->session->greeting = false;
	if (!call_failed(call) && session_check_alive(call->session, &call->error) == 0)
		join_as_user(call, user->uid, user->name);
}

int handle_hello(struct call *call)
{
	const Rbk__Hello *hello = call->request->hello;
	struct session *session = call->session;
	const struct config_domain *named;
	struct device *device;

	if (session->domain)
		return error_set(&call->error, RBK_E_BAD_MESSAGE, "hello",
				 "the session has already said hello; say it once");
	if (hello->version != WIRE_VERSION)
		return error_limit(
			&call->error, RBK_E_VERSION, "version", hello->version, WIRE_VERSION,
			"the client speaks protocol version %u, and the daemon version %u",
			hello->version, WIRE_VERSION);
	if (*hello->domain && name_check(hello->domain, "domain", &call->error) < 0)
		return error_result(&call->error);
	if (*hello->pd_name && name_check(hello->pd_name, "pd_name", &call->error) < 0)
		return error_result(&call->error);
	if ((*hello->device && device_find(hello->device, &device, &call->error) < 0) ||
	    admission_choose(session, hello->domain, &named, &call->error) < 0)
		return error_result(&call->error);
	copy_string(session->device, sizeof(session->device), hello->device);
	copy_string(session->pd_name, sizeof(session->pd_name), hello->pd_name);
	session->program = hello->program;
	session->require_direct = hello->require_direct;
	session->drivers = datapath_drivers(hello);
	if (named)
		return join(call, admission_domain(NO_UID, named->name));
	/* One that has lost its section. */
	if (session->admin && domain_find(NO_UID, hello->domain))
		return join(call, admission_domain(NO_UID, hello->domain));

	struct domain *own = *hello->domain && session->admin
				     ? NULL
				     : domain_find(session->identity.credentials.uid, NULL);
	if (own)
		return join_as_user(call, own->uid, own->name);

	call->scratch = calloc(1, sizeof(struct user));
	if (!call->scratch)
		return error_no_memory(&call->error);
	session->greeting = true;
	call_run(call, NULL, look_up_user, user_known);
	return 0;
}
