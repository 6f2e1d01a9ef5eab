#include "daemon/broker/admission.h"

#include <string.h>

static struct config *current;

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
	for (size_t i = 0; i < current->domain_count; i++)
		if (strcmp(current->domains[i].name, name) == 0)
			return &current->domains[i];
	return NULL;
}

/* NULL unless the file has a section for it. */
static const struct policy *own_policy(const struct domain *domain)
{
	const struct config_domain *named = domain->uid == NO_UID ? find_named(domain->name) : NULL;
	const struct config_user *user = find_user(domain->uid);

	return named ? &named->policy : user ? &user->policy : NULL;
}

static struct domain *apply_policy(struct domain *domain)
{
	if (domain) {
		const struct policy *own = own_policy(domain);

		/* A named domain that has lost its section keeps its last policy while it is in
		 * use. */
		if (own || domain->uid != NO_UID)
			domain->policy = own ? *own : current->defaults;
	}
	return domain;
}

struct domain *admission_domain(uid_t uid, const char *name)
{
	return apply_policy(domain_obtain(uid, name));
}

/* A domain with a section stays in being, so that listings show it while it is idle. */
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

static bool keep_configured(uid_t uid, const char *name)
{
	struct domain *domain = domain_obtain(uid, name);

	set_configured(domain, true);
	domain_unref(domain);
	return domain != NULL;
}

int admission_prepare(const struct config *config, struct error *error)
{
	bool kept = true;

	for (size_t i = 0; i < config->user_count; i++)
		kept &= keep_configured(config->users[i].uid, config->users[i].name);
	for (size_t i = 0; i < config->domain_count; i++)
		kept &= keep_configured(NO_UID, config->domains[i].name);
	return kept ? 0 : error_no_memory(error);
}

void admission_abandon(void)
{
	registry_for_each(struct domain, domain, &domains)
		set_configured(domain, own_policy(domain) != NULL);
}

void admission_configure(struct config *config)
{
	struct error unused;

	config_free(current);
	current = config;
	host_policy = config->host;
	admission_prepare(config, &unused);
	registry_for_each(struct domain, domain, &domains)
		set_configured(apply_policy(domain), own_policy(domain) != NULL);
}

void admission_stop(void)
{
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

static bool is_member(const struct identity *who, const struct config_domain *named)
{
	for (size_t i = 0; i < named->user_count; i++)
		if (named->users[i] == who->credentials.uid)
			return true;
	for (size_t i = 0; i < named->group_count; i++)
		if (is_in_group(who, named->groups[i]))
			return true;
	return false;
}

static const struct config_domain *usual_domain(const struct identity *who)
{
	if (find_user(who->credentials.uid))
		return NULL;
	for (size_t i = 0; i < current->domain_count; i++)
		if (is_member(who, &current->domains[i]))
			return &current->domains[i];
	return NULL;
}

int admission_refuse(const struct identity *who, const char *name, struct error *error)
{
	return error_set(error, RBK_E_PERMISSION, "domain",
			 "uid %u is not a member of domain %s; ask the administrator to add it to "
			 "that domain's users or groups",
			 who->credentials.uid, name);
}

int admission_choose(const struct session *session, const char *asked,
		     const struct config_domain **named, struct error *error)
{
	const struct identity *who = &session->identity;

	if (*who->door) {
		*named = find_named(who->door);
		if (*asked && strcmp(asked, who->door) != 0)
			return error_set(error, RBK_E_PERMISSION, "domain",
					 "this socket serves domain %s only; leave the domain out",
					 who->door);
		/* With no members listed, the socket's own permissions decide. */
		if (!*named ||
		    (((*named)->user_count || (*named)->group_count) && !is_member(who, *named)))
			return admission_refuse(who, who->door, error);
		return 0;
	}
	*named = *asked ? find_named(asked) : usual_domain(who);
	if (session->admin)
		return 0;
	if (*named ? !is_member(who, *named) : usual_domain(who) != NULL)
		return admission_refuse(who, asked, error);
	return 0;
}
