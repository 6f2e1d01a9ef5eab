#include "daemon/tenant/created-domain.h"

#include <string.h>

#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/named-domains.h"

static struct domain_hooks hooks;
static size_t count;
static size_t pod_count;

static const struct policy *base_policy(const struct created_domain *created)
{
	return created->is_pod ? &admission_config()->pods.policy : &admission_config()->defaults;
}

/* While the file has an error, not even the domain's own keys grant anything. */
static void inherit(struct created_domain *created)
{
	const struct config *config = admission_config();

	created->domain->policy = config->is_deny_all
					  ? config->defaults
					  : section_policy(&created->section, base_policy(created));
}

void created_domains_configure(void)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->created)
			inherit(domain->created);
}

static struct created_domain *attach(struct domain *domain)
{
	domain->created = calloc(1, sizeof(*domain->created));
	if (!domain->created)
		return NULL;
	domain->created->domain = domain_ref(domain);
	count++;
	return domain->created;
}

/* The domain may be freed. */
static void detach(struct created_domain *created)
{
	struct domain *domain = created->domain;

	cgroup_watch_stop(&created->watch);
	loop_retry_cancel(&created->rewatch);
	charge_refund(&created->charge);
	parts_drop(&created->parts);
	for (size_t i = 0; i < created->key_count; i++)
		index_remove(&created->keys[i]);
	free(created->keys);
	pod_count -= domain->section && created->is_pod;
	domain->section = NULL;
	domain->created = NULL;
	free(created);
	if (!--count)
		record_release();
	domain_unref(domain);
}

static void add_key(struct created_domain *created, uint64_t hash)
{
	index_add(&domain_index, &created->keys[created->key_count++], hash, created->domain);
}

static bool add_keys(struct created_domain *created)
{
	const struct config_domain *section = &created->section.settings;
	const struct cgroup *cgroup = &created->watch.cgroup;

	created->keys =
		calloc(2 + section->users.count + section->groups.count, sizeof(*created->keys));
	if (!created->keys)
		return false;
	if (cgroup->id) {
		add_key(created,
			index_hash(DOMAIN_BY_CGROUP_PATH, cgroup->path, strlen(cgroup->path)));
		add_key(created, domain_hash(DOMAIN_BY_CGROUP_ID, cgroup->id));
	}
	for (size_t i = 0; i < section->users.count; i++)
		add_key(created, domain_hash(DOMAIN_BY_MEMBER_UID, section->users.ids[i]));
	for (size_t i = 0; i < section->groups.count; i++)
		add_key(created, domain_hash(DOMAIN_BY_MEMBER_GID, section->groups.ids[i]));
	return true;
}

/* For a client that is older than the domain, the path may have been another cgroup's. */
bool created_domain_contains(const struct domain *domain, const struct session *session)
{
	return domain->created && domain->id < session->id &&
	       cgroup_contains(&domain->created->watch.cgroup, session->identity.cgroup);
}

struct domain *created_domain_of_cgroup(const struct session *session)
{
	const char *path = session->identity.cgroup;

	for (const char *end = path ? strchr(path, '\0') : NULL; end;
	     end = memrchr(path, '/', (size_t)(end - path)))
		index_for_each(struct domain, domain, &domain_index,
			       index_hash(DOMAIN_BY_CGROUP_PATH, path, (size_t)(end - path)))
			if (created_domain_contains(domain, session))
				return domain;
	return NULL;
}

/* The older of `found`, which may be NULL, and the oldest with that key. */
static struct domain *older_listing(struct domain *found, uint64_t hash, const struct identity *who)
{
	index_for_each(struct domain, domain, &domain_index, hash)
		if (domain->created && admission_is_listed(who, domain->section))
			return found && found->id < domain->id ? found : domain;
	return found;
}

struct domain *created_domain_of_member(const struct identity *who)
{
	struct domain *found =
		older_listing(NULL, domain_hash(DOMAIN_BY_MEMBER_UID, who->credentials.uid), who);

	found = older_listing(found, domain_hash(DOMAIN_BY_MEMBER_GID, who->credentials.gid), who);
	for (size_t i = 0; i < who->group_count; i++)
		found = older_listing(found, domain_hash(DOMAIN_BY_MEMBER_GID, who->groups[i]),
				      who);
	return found;
}

size_t created_pod_count(void)
{
	return pod_count;
}

static void put_in_force(struct created_domain *created)
{
	struct config_domain *section = &created->section.settings;

	pod_count += created->is_pod;
	copy_string(section->name, sizeof(section->name), created->domain->name);
	copy_string(section->cgroup, sizeof(section->cgroup), created->watch.cgroup.path);
	section->socket_mode = section_socket_mode(&created->section);
	created->domain->section = section;
	inherit(created);
}

void domain_destroy(struct domain *domain, struct completion_counter *pending)
{
	struct created_domain *created = domain->created;

	domain_ref(domain);
	if (!domain->definition.ending)
		audit(NULL, domain, "domain-ended", domain->id, NULL);
	/* This is recorded first, so that the next daemon finishes what a crash cuts short. */
	domain->definition.ending = domain->definition.retired = true;
	definition_save(&domain->definition);
	if (created) {
		hooks.close_socket(domain->section, created->made_folder);
		detach(created);
	}
	hooks.empty(domain, pending);
	domain_unref(domain);
}

static void on_cgroup_removed(struct cgroup_watch *watch)
{
	struct domain *domain = container_of(watch, struct created_domain, watch)->domain;

	log_info("domain %s ends, as its cgroup has been removed", domain->name);
	domain_destroy(domain, NULL);
}

static int refuse_name(const struct domain *other, struct error *error)
{
	if (other->created)
		return error_set(error, RBK_E_DOMAIN_EXISTS, "name",
				 "domain %s exists already; destroy it, or choose another name",
				 other->name);
	return error_set(error, RBK_E_DOMAIN_EXISTS, "name",
			 "the configuration has a domain %s; choose another name", other->name);
}

static int check_plan(const struct domain_plan *plan, struct error *error)
{
	struct domain *other = domain_find(NO_UID, plan->name);

	if (admission_config()->is_deny_all)
		return error_set(error, RBK_E_BAD_CONFIG, "config",
				 "the daemon grants nothing new while its configuration has a "
				 "mistake; mend it, and reload");
	/* A job can start again before the watch has told of its end. */
	if (other && other->created && other->created->watch.cgroup.id &&
	    cgroup_exists(&other->created->watch.cgroup) == 0)
		on_cgroup_removed(&other->created->watch);
	else if (other && other->section)
		return refuse_name(other, error);
	if (count >= CREATED_DOMAINS_MAX)
		return error_limit(error, RBK_E_QUOTA, "domains", count + 1, CREATED_DOMAINS_MAX,
				   "the daemon already has its limit of %d created domains; "
				   "destroy one",
				   CREATED_DOMAINS_MAX);
	return 0;
}

static int open_socket(struct created_domain *created, struct error *error)
{
	const struct config_domain *section = created->domain->section;

	if (!*section->socket)
		return 0;
	if (charge_take(&created->charge, created->domain, COST([RESOURCE_FDS] = 1), error) < 0)
		return error_result(error);
	return hooks.open_socket(section, &created->made_folder, error);
}

/* The definition goes last. Without it, the next daemon drops the parts. */
static bool save(struct created_domain *created, const struct domain_plan *plan)
{
	struct config_domain *section = &created->section.settings;
	struct definition *definition = &created->domain->definition;
	State__Creation state = STATE__CREATION__INIT;

	state.settings = plan->words;
	state.n_settings = plan->word_count;
	state.users = section->users.ids;
	state.n_users = section->users.count;
	state.groups = section->groups.ids;
	state.n_groups = section->groups.count;
	state.cgroup = created->watch.cgroup.path;
	state.cgroup_id = created->watch.cgroup.id;
	state.is_pod = created->is_pod;
	state.made_folder = created->made_folder;
	state.creator = created->creator;
	state.origin = created->origin;
	copy_string(definition->name, sizeof(definition->name), plan->name);
	definition->created = true;
	definition->number = id_next();
	if (!record_is_kept())
		return true;
	if (record_retain() && parts_save(&created->parts, definition->number, &state.base))
		definition_save(definition);
	return definition->slot;
}

static int set_up(struct created_domain *created, const struct domain_plan *plan,
		  struct error *error)
{
	if (plan->section)
		created->section = *plan->section;
	if (plan->cgroup)
		created->watch.cgroup = *plan->cgroup;
	created->is_pod = plan->is_pod;
	created->creator = plan->call ? plan->call->session->id : 0;
	created->origin = plan->call ? plan->call->id : 0;
	put_in_force(created);
	if (!add_keys(created))
		return error_no_memory(error);
	if ((plan->cgroup && cgroup_watch_start(&created->watch, on_cgroup_removed, error) < 0) ||
	    open_socket(created, error) < 0)
		return error_result(error);
	return save(created, plan) ? 0 : error_system(error, ENOMEM, "record the domain");
}

struct domain *created_domain_new(const struct domain_plan *plan, struct error *error)
{
	if (check_plan(plan, error) < 0)
		return NULL;
	named_domain_make_way(plan->name);
	audit_forget_domain(plan->name);

	struct domain *domain = domain_new(NO_UID, plan->name);
	struct created_domain *created = domain ? attach(domain) : NULL;
	domain_unref(domain);
	if (!created) {
		error_no_memory(error);
		return NULL;
	}
	if (set_up(created, plan, error) < 0) {
		hooks.close_socket(created->domain->section, created->made_folder);
		detach(created);
		return NULL;
	}
	audit(plan->call ? plan->call->session : NULL, created->domain, "domain-created",
	      created->domain->id, plan->cgroup ? plan->cgroup->path : NULL);
	return created->domain;
}

static int check_against(const struct config_domain *created, const struct config *config,
			 struct error *error)
{
	if (*created->socket && strcmp(config->pods.socket, created->socket) == 0)
		return error_set(error, RBK_E_BAD_CONFIG, "config",
				 "[pods] has the socket of the created domain %s; change it, or "
				 "destroy that domain first",
				 created->name);
	for (size_t i = 0; i < config->domain_count; i++) {
		const struct config_domain *section = &config->domains[i];
		bool same_name = strcmp(section->name, created->name) == 0;

		if (same_name ||
		    (*created->socket && strcmp(section->socket, created->socket) == 0))
			return error_set(error, RBK_E_BAD_CONFIG, "config",
					 "[domain %s] has the %s of the created domain %s; change "
					 "it, or destroy that domain first",
					 section->name, same_name ? "name" : "socket",
					 created->name);
	}
	return 0;
}

int created_domains_check(const struct config *config, struct error *error)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->created && check_against(domain->section, config, error) < 0)
			return error_result(error);
	return 0;
}

/* Members are not looked up again: the daemon must not wait, and a name may have changed hands. */
static bool take_state(struct created_domain *created, const State__Creation *state)
{
	struct config_domain *section = &created->section.settings;
	struct cgroup *cgroup = &created->watch.cgroup;
	struct error unused;

	created->section.has_member_ids = true;
	if (settings_read(&created->section, created->domain->name, state->settings,
			  state->n_settings, &unused) < 0)
		return false;
	members_set(&section->users, state->users, state->n_users);
	members_set(&section->groups, state->groups, state->n_groups);
	copy_string(cgroup->path, sizeof(cgroup->path), state->cgroup);
	cgroup->id = state->cgroup_id;
	created->is_pod = state->is_pod;
	created->made_folder = state->made_folder;
	created->creator = state->creator;
	created->origin = state->origin;
	if (!add_keys(created))
		return false;
	put_in_force(created);
	created->domain->definition.retired = false;
	return true;
}

bool created_domain_restore(const struct restoring *restoring)
{
	const State__Part *part = restoring->entry->part;
	struct domain *domain = named_domain_of_number(part->owner);

	if (!domain || !domain->definition.created || domain->definition.ending || domain->section)
		return false;

	struct created_domain *created = domain->created ? domain->created : attach(domain);
	if (!created || !parts_read(&created->parts, part, restoring->slot))
		return false;
	if (!part->is_last)
		return true;

	State__Creation *state =
		state__creation__unpack(NULL, created->parts.length, created->parts.bytes);
	bool taken = state && take_state(created, state);
	state__creation__free_unpacked(state, NULL);
	parts_release(&created->parts);
	record_retain();
	return taken;
}

/* A cgroup that cannot be watched just now may still be there, so its domain stays. */
static void watch_again(struct retry *rewatch)
{
	struct created_domain *created = container_of(rewatch, struct created_domain, rewatch);
	struct error error;
	int result = cgroup_watch_start(&created->watch, on_cgroup_removed, &error);

	if (result < 0 && cgroup_exists(&created->watch.cgroup) == 0)
		on_cgroup_removed(&created->watch);
	else if (result < 0)
		loop_retry(rewatch, watch_again);
}

static void resume(struct created_domain *created)
{
	struct domain *domain = created->domain;
	struct error error;

	if (!domain->section) {
		log_error("the settings of domain %s are lost, so it is retired", domain->name);
		detach(created);
		return;
	}
	if (open_socket(created, &error) < 0)
		log_error("domain %s goes without its socket: %s", domain->name, error.message);
	if (created->watch.cgroup.id)
		watch_again(&created->rewatch);
}

void created_domains_start(const struct domain_hooks *given)
{
	hooks = *given;
	quota_enforce(false);
	registry_for_each(struct domain, domain, &domains) {
		if (domain->created)
			resume(domain->created);
		else if (domain->definition.ending)
			domain_destroy(domain, NULL);
	}
	quota_enforce(true);
}

void created_domains_stop(void)
{
	registry_for_each(struct domain, domain, &domains) {
		if (!domain->created)
			continue;
		domain->definition.slot = 0;
		domain->created->parts.count = 0;
		detach(domain->created);
	}
}
