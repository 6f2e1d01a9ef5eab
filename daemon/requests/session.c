/* The requests that begin, keep up and end a session. */
#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/pod.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/datapath.h"
#include "daemon/tenant/session-end.h"
#include "proto/text.h"
#include "proto/wire.h"

static bool welcome(struct call *call)
{
	Rbk__Welcome reply = RBK__WELCOME__INIT;

	reply.version = WIRE_VERSION;
	reply.session = call->session->id;
	/* A monitor is in none, and the one that it names only narrows its listings. */
	reply.domain = call->session->role == ROLE_MONITOR ? call->request->hello->domain
							   : call->session->domain->name;
	reply.daemon_version = PACKAGE_VERSION;
	reply.epoch = record_epoch();
	CALL_REPLY(call, -1, WELCOME, welcome, &reply);
	return true;
}

/* Takes over the reference, which is NULL if memory ran out. */
static int join(struct call *call, struct domain *domain)
{
	struct session *session = call->session;

	if (!domain)
		return error_no_memory(&call->error);
	if (domain->definition.ending) {
		error_set(&call->error, RBK_E_NO_SUCH_DOMAIN, "domain",
			  "domain %s has been destroyed", domain->name);
		domain_unref(domain);
		return error_result(&call->error);
	}
	/* An administrator gets in even when the quota is used up. */
	if (!session->admin && ((domain->section && *domain->section->cgroup &&
				 session->ops->confirm_pid(session, &call->error) < 0) ||
				session_charge(session, domain, &call->error) < 0)) {
		domain_unref(domain);
		return error_result(&call->error);
	}
	session->domain = domain;
	domain->session_count++;
	identity_free(&session->identity);
	if (!session->admin)
		audit(session, domain, "session-created", session->id, NULL);
	session_save(session);
	session->is_resumable = call->request->hello->resumable;
	if (session->slot && session->is_resumable)
		session->ops->persist(session);
	welcome(call);
	return STEP_LAST;
}

/*
 * Monitors share a domain that has no name, no quota and no place in the listings. So looking
 * neither makes a domain nor keeps one in being.
 */
static int join_as_monitor(struct call *call)
{
	static struct domain monitors = { .references = 1,
					  .uid = NO_UID,
					  .contexts = LIST_INIT_STATIC(monitors.contexts) };

	monitors.policy.datapath = admission_config()->defaults.datapath;
	call->session->domain = domain_ref(&monitors);
	monitors.session_count++;
	identity_free(&call->session->identity);
	welcome(call);
	return STEP_LAST;
}

static int join_as_pod(struct call *call)
{
	struct domain *domain =
		pod_domain(call->session, call->request->hello->domain, &call->error);

	return domain ? join(call, domain) : error_result(&call->error);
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

static int check_hello(struct call *call)
{
	const Rbk__Hello *hello = call->request->hello;
	struct session *session = call->session;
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
	if (*hello->device && device_find(hello->device, &device, &call->error) < 0)
		return error_result(&call->error);
	copy_string(session->device, sizeof(session->device), hello->device);
	copy_string(session->pd_name, sizeof(session->pd_name), hello->pd_name);
	session->program = hello->program;
	session->require_direct = hello->require_direct;
	session->drivers = datapath_drivers(hello);
	return STEP_NEXT;
}

static int join_known_domain(struct call *call)
{
	const Rbk__Hello *hello = call->request->hello;
	struct session *session = call->session;
	const struct config_domain *named;

	if (session->role == ROLE_MONITOR)
		return join_as_monitor(call);
	if (pod_socket_was_used(session))
		return join_as_pod(call);
	if (admission_choose(session, hello->domain, &named, &call->error) < 0)
		return error_result(&call->error);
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
	session->greeting = true;
	return STEP_NEXT;
}

static int look_up_user(struct call *call)
{
	const char *asked = call->request->hello->domain;

	if (*asked && call->session->admin)
		return user_by_name(call->state, asked, &call->error);
	return user_by_uid(call->state, call->session->identity.credentials.uid, &call->error);
}

static int join_new_domain(struct call *call)
{
	const struct user *user = call->state;

	call->session->greeting = false;
	if (call_failed(call) || session_check_alive(call->session, &call->error) < 0)
		return error_result(&call->error);
	return join_as_user(call, user->uid, user->name);
}

const struct handler hello_handler = {
	.steps = { STEP(check_hello), STEP(join_known_domain),
		   WORKER_STEP(look_up_user, join_new_domain) },
	.state_size = sizeof(struct user),
	.answer_replay = welcome,
};

/* The session's end replies. */
static int goodbye(struct call *call)
{
	call->session->goodbye_id = call->id;
	call->replied = true;
	session_end(call->session, NULL);
	return STEP_LAST;
}

const struct handler goodbye_handler = { .steps = { STEP(goodbye) } };

const struct handler ping_handler = { 0 };

static int cancel(struct call *call)
{
	list_for_each(struct call, other, &call->session->calls, session_link)
		if (other != call && other->id == call->request->cancel->id)
			call_cancel(other);
	return STEP_LAST;
}

const struct handler cancel_handler = { .steps = { STEP(cancel) } };

static int watch(struct call *call)
{
	audit_add_watcher(call->session);
	return STEP_LAST;
}

const struct handler watch_handler = { .steps = { STEP(watch) } };
