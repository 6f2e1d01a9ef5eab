/* Creating and destroying domains. */
#include <string.h>

#include "daemon/requests/handlers.h"
#include "daemon/tenant/created-domain.h"
#include "daemon/tenant/domain-wait.h"
#include "daemon/tenant/named-domains.h"
#include "proto/text.h"

static int read_settings(struct call *call)
{
	const Rbk__CreateDomain *request = call->request->create_domain;

	if (settings_check_name(request->name, &call->error) < 0)
		return error_result(&call->error);
	return settings_read(call->state, request->name, request->settings, request->n_settings,
			     &call->error);
}

/* If the caller is hidden, so is a job, which would get its user's domain with no word of it. */
static int check_caller_is_visible(struct call *call)
{
	pid_t pid = call->session->identity.credentials.pid;
	CLEANUP(free_pointer) char *path = NULL;

	if (cgroup_of_process(pid, &path, &call->error) < 0)
		return error_result(&call->error);
	if (path)
		return 0;
	return error_set(
		&call->error, RBK_E_UNSUPPORTED, "cgroup",
		"the daemon cannot see which cgroup a client is in; give it the host's pid "
		"namespace, and if /proc has hidepid, the group of that mount's gid=");
}

/* A process could not tell which of two domains it would get. A namesake is refused later. */
static int find_cgroup(struct call *call, struct cgroup *cgroup, const char *path)
{
	if (cgroup_find(cgroup, path, &call->error) < 0 || check_caller_is_visible(call) < 0)
		return error_result(&call->error);
	index_for_each(struct domain, other, &domain_index,
		       domain_hash(DOMAIN_BY_CGROUP_ID, cgroup->id))
		if (other->created && other->created->watch.cgroup.id == cgroup->id &&
		    strcmp(other->name, call->request->create_domain->name) != 0)
			return error_set(&call->error, RBK_E_IN_USE, "cgroup",
					 "domain %s is already tied to the cgroup %s; destroy it, "
					 "or give a cgroup below that one",
					 other->name, cgroup->path);
	return 0;
}

static int create(struct call *call)
{
	const Rbk__CreateDomain *request = call->request->create_domain;
	const struct section *section = call->state;
	const char *path = section->settings.cgroup;
	struct cgroup cgroup;
	struct domain_plan plan = { .name = request->name,
				    .words = request->settings,
				    .word_count = request->n_settings,
				    .section = section,
				    .cgroup = *path ? &cgroup : NULL,
				    .call = call };

	if ((*path && find_cgroup(call, &cgroup, path) < 0) ||
	    !created_domain_new(&plan, &call->error))
		return error_result(&call->error);
	log_info("uid %u created domain %s", call->session->identity.credentials.uid, plan.name);
	return STEP_LAST;
}

static bool was_created(struct call *call)
{
	const struct domain *domain = domain_find(NO_UID, call->request->create_domain->name);

	return domain && domain->created && domain->created->creator == call->session->id &&
	       domain->created->origin == call->id;
}

const struct handler create_domain_handler = {
	.steps = { WORKER_STEP(read_settings, NULL), STEP(create) },
	.state_size = sizeof(struct section),
	.admin_only = true,
	.answer_replay = was_created,
};

static int check_destroy(struct call *call, const struct domain *domain, const char *name)
{
	if (!domain)
		return error_set(&call->error, RBK_E_NO_SUCH_DOMAIN, "name",
				 "there is no domain %s", name);
	if (domain->uid != NO_UID)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "name",
				 "%s is a user's own domain, which cannot be destroyed; kick its "
				 "clients, and revoke its regions",
				 name);
	if (!domain->created && !domain->definition.retired)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "name",
				 "domain %s is in the configuration; remove its section and "
				 "reload, and then destroy it",
				 name);
	if (domain == call->session->domain)
		return error_set(&call->error, RBK_E_IN_USE, "name",
				 "this session is in domain %s, and would end with it; ask from "
				 "another domain",
				 name);
	return 0;
}

/*
 * A replay must not destroy another domain that has taken the name since. The domain's number is
 * unlike any region's id, so it goes where the session notes its latest delete.
 */
static struct domain *find_target(struct call *call, const char *name)
{
	const struct session *session = call->session;

	if (call->is_replay && call->id == session->delete_request)
		return named_domain_of_number(session->deleted_region);
	return domain_find_by_name(name);
}

static int destroy(struct call *call)
{
	const char *name = call->request->destroy_domain->name;
	struct session *session = call->session;
	struct domain *domain = find_target(call, name);

	if (call->is_replay && call->id < session->delete_request)
		return error_set(&call->error, RBK_E_RESTARTED, NULL,
				 "the daemon restarted, and the domain may or may not be "
				 "destroyed; look, and ask again");
	if (call->is_replay && call->id == session->delete_request && !domain)
		return STEP_LAST;
	if (name_check(name, "name", &call->error) < 0 || check_destroy(call, domain, name) < 0)
		return error_result(&call->error);
	session->delete_request = call->id;
	session->deleted_region = definition_number(&domain->definition);
	session_save(session);
	log_info("uid %u destroyed domain %s", session->identity.credentials.uid, name);
	domain_await_empty(call, domain);
	domain_destroy(domain, &call->pending);
	return STEP_LAST;
}

const struct handler destroy_domain_handler = {
	.steps = { STEP(destroy) },
	.admin_only = true,
};
