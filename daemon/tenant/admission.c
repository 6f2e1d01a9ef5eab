#include "daemon/tenant/admission.h"

#include <string.h>

#include "daemon/tenant/created-domain.h"
#include "daemon/tenant/named-domains.h"
#include "proto/text.h"

static struct config *current;
static bool prepared;

const struct config *admission_config(void)
{
	return current;
}

static const struct config_user *find_user(uid_t uid)
{
	for (size_t i = 0; i < current->user_count; i++)
		if (current->users[i].uid == uid)
			return &current->users[i];
	return NULL;
}

static const struct config_domain *find_named(const char *name)
{
	const struct domain *domain = domain_find(NO_UID, name);

	return domain ? domain->section : NULL;
}

static void apply_policy(struct domain *domain)
{
	const struct config_user *user = find_user(domain->uid);

	domain->policy = user ? user->policy : current->defaults;
}

static struct domain *obtain_users(uid_t uid, const char *name)
{
	struct domain *domain = domain_find(uid, NULL);
	char number[16];

	if (domain)
		return domain_ref(domain);
	snprintf(number, sizeof(number), "%u", uid);
	return domain_new(uid, named_domain_make_way(name) ? name : number);
}

struct domain *admission_domain(uid_t uid, const char *name)
{
	struct domain *domain = uid == NO_UID ? domain_find(uid, name) : obtain_users(uid, name);

	if (domain && uid == NO_UID)
		return domain_ref(domain);
	if (domain)
		apply_policy(domain);
	return domain;
}

/* A user's domain with a section stays in being, so that listings show it while it is idle. */
static void set_configured(struct domain *domain, bool configured)
{
	if (!domain || domain->configured == configured)
		return;
	domain->configured = configured;
	if (configured)
		domain_ref(domain);
	else
		domain_unref(domain);
}

static bool keep_configured(const struct config_user *user)
{
	struct domain *domain = obtain_users(user->uid, user->name);

	set_configured(domain, true);
	domain_unref(domain);
	return domain != NULL;
}

int admission_prepare(const struct config *config, struct error *error)
{
	bool kept = true;

	prepared = true;
	for (size_t i = 0; i < config->user_count; i++)
		kept &= keep_configured(&config->users[i]);
	for (size_t i = 0; i < config->domain_count; i++)
		kept &= named_domain_prepare(&config->domains[i]) == 0;
	return kept ? 0 : error_no_memory(error);
}

void admission_abandon(void)
{
	prepared = false;
	named_domains_abandon();
	registry_for_each(struct domain, domain, &domains)
		set_configured(domain, find_user(domain->uid) != NULL);
}

void admission_configure(struct config *config)
{
	struct error unused;

	if (!prepared)
		admission_prepare(config, &unused);
	prepared = false;
	named_domains_commit();
	config_free(current);
	current = config;
	host_policy = config->host;
	created_domains_configure();
	registry_for_each(struct domain, domain, &domains) {
		if (domain->uid == NO_UID)
			continue;
		apply_policy(domain);
		set_configured(domain, find_user(domain->uid) != NULL);
	}
}

void admission_stop(void)
{
	created_domains_stop();
	named_domains_stop();
	registry_for_each(struct domain, domain, &domains)
		set_configured(domain, false);
	config_free(current);
	current = NULL;
}

static bool is_in_group(const struct identity *who, gid_t group)
{
	for (size_t i = 0; i < who->group_count; i++)
		if (who->groups[i] == group)
			return true;
	return who->credentials.gid == group;
}

bool admission_is_listed(const struct identity *who, const struct config_domain *named)
{
	for (size_t i = 0; i < named->users.count; i++)
		if (named->users.ids[i] == who->credentials.uid)
			return true;
	for (size_t i = 0; i < named->groups.count; i++)
		if (is_in_group(who, named->groups.ids[i]))
			return true;
	return false;
}

static bool is_member(const struct session *session, const struct config_domain *named)
{
	return admission_is_listed(&session->identity, named) ||
	       (*named->cgroup &&
		created_domain_contains(domain_find(NO_UID, named->name), session));
}

/* An administrator enters a created domain only by name, since its sessions end with it. */
static const struct config_domain *usual_domain(const struct session *session)
{
	const struct domain *created = session->admin ? NULL : created_domain_of_cgroup(session);
	const struct identity *who = &session->identity;

	if (created || find_user(who->credentials.uid))
		return created ? created->section : NULL;
	for (size_t i = 0; i < current->domain_count; i++)
		if (admission_is_listed(who, &current->domains[i]))
			return &current->domains[i];
	created = session->admin ? NULL : created_domain_of_member(who);
	return created ? created->section : NULL;
}

int admission_refuse(const struct identity *who, const char *name, struct error *error)
{
	const struct config_domain *named = find_named(name);

	if (named && *named->cgroup)
		return error_set(error, RBK_E_PERMISSION, "domain",
				 "process %d is not a member of domain %s; run it in that domain's "
				 "cgroup",
				 who->credentials.pid, name);
	return error_set(error, RBK_E_PERMISSION, "domain",
			 "uid %u is not a member of domain %s; ask the administrator to add it to "
			 "that domain's users or groups",
			 who->credentials.uid, name);
}

/* Else a client could connect to a socket, and say hello once the name is another tenant's. */
static int check_predates(const struct session *session, const char *name, struct error *error)
{
	const struct domain *domain = domain_find(NO_UID, name);

	if (!domain || domain->id < session->id)
		return 0;
	return error_set(error, RBK_E_PERMISSION, "domain",
			 "domain %s has been redefined since the client connected; connect again",
			 name);
}

int admission_choose(const struct session *session, const char *asked,
		     const struct config_domain **named, struct error *error)
{
	const struct identity *who = &session->identity;

	if (*who->socket_domain) {
		*named = find_named(who->socket_domain);
		if (*asked && strcmp(asked, who->socket_domain) != 0)
			return error_set(error, RBK_E_PERMISSION, "domain",
					 "this socket serves domain %s only; leave the domain out",
					 who->socket_domain);
		/* With no members listed, the socket's own permissions decide. */
		if (!*named || (config_domain_has_members(*named) && !is_member(session, *named)))
			return admission_refuse(who, who->socket_domain, error);
		return check_predates(session, who->socket_domain, error);
	}
	*named = *asked ? find_named(asked) : usual_domain(session);
	if (session->admin)
		return 0;
	if (*named ? !is_member(session, *named) : usual_domain(session) != NULL)
		return admission_refuse(who, asked, error);
	return 0;
}

struct domain *domain_restore(const State__Domain *state)
{
	struct error unused;

	if (!state || name_check(state->name, "domain", &unused) < 0)
		return NULL;
	if (state->uid != NO_UID)
		return admission_domain(state->uid, state->name);

	struct domain *named = named_domain_of_entry(state->name, state->definition);
	return named ? domain_ref(named) : NULL;
}
