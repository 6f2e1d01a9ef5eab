#include "daemon/requests/pod.h"

#include <string.h>

#include "daemon/tenant/admission.h"
#include "daemon/tenant/created-domain.h"

bool pod_socket_was_used(const struct session *session)
{
	return strcmp(session->identity.socket_domain, PODS_SECTION) == 0;
}

static int identify(const struct identity *who, struct pod *pod, struct error *error)
{
	const struct config_domain *pods = &admission_config()->pods;

	if (!*pods->socket)
		return error_set(error, RBK_E_PERMISSION, "domain",
				 "the daemon no longer serves pods; ask the administrator");
	if (!who->cgroup)
		return error_set(
			error, RBK_E_PERMISSION, "domain",
			"this socket serves pods, and the daemon cannot see the client's "
			"cgroup; give the daemon the host's pid namespace and a mount of the "
			"host's cgroup v2 hierarchy");
	if (!cgroup_pod(who->cgroup, pods->cgroup, pod))
		return error_set(
			error, RBK_E_PERMISSION, "domain",
			"this socket serves pods, and the client's cgroup %.300s is in no pod "
			"under %.100s; use the daemon's own broker.sock, or set cgroup in [pods]",
			who->cgroup, *pods->cgroup ? pods->cgroup : "/kubepods.slice or /kubepods");
	if ((pods->users.count || pods->groups.count) && !admission_is_listed(who, pods))
		return error_set(
			error, RBK_E_PERMISSION, "domain",
			"uid %u is not among the users and groups of [pods]; run the pod as "
			"one of those",
			who->credentials.uid);
	return 0;
}

/* A former pod's domain that still has the name is about to end. */
static int check_room(const struct domain *namesake, struct error *error)
{
	uint64_t limit = admission_config()->pods.max_pods;
	uint64_t count =
		created_pod_count() - (namesake && namesake->created && namesake->created->is_pod);

	if (count < limit)
		return 0;
	return error_limit(error, RBK_E_QUOTA, "max-pods", count + 1, limit,
			   "%" PRIu64 " pods have a domain, and max-pods is %" PRIu64
			   "; delete a pod, or raise it in [pods]",
			   count, limit);
}

struct domain *pod_domain(const struct session *session, const char *asked, struct error *error)
{
	char name[RBK_NAME_MAX + 1];
	struct cgroup cgroup;
	struct pod pod;

	if (identify(&session->identity, &pod, error) < 0 ||
	    cgroup_find(&cgroup, pod.cgroup, error) < 0)
		return NULL;
	snprintf(name, sizeof(name), "pod-%s", pod.uid);
	if (*asked && strcmp(asked, name) != 0) {
		error_set(error, RBK_E_PERMISSION, "domain",
			  "this socket leads the pod to domain %s only; leave the domain out",
			  name);
		return NULL;
	}

	struct domain *domain = domain_find(NO_UID, name);
	if (domain && domain->created && domain->created->watch.cgroup.id == cgroup.id)
		return domain_ref(domain);
	if (check_room(domain, error) < 0)
		return NULL;
	domain = created_domain_new(
		&(struct domain_plan){ .name = name, .cgroup = &cgroup, .is_pod = true }, error);
	return domain ? domain_ref(domain) : NULL;
}
