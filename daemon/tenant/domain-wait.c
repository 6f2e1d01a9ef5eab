#include "daemon/tenant/domain-wait.h"

#include "daemon/tenant/session.h"

static bool is_empty(const struct domain *domain)
{
	return !domain->usage[RESOURCE_REGIONS] && !domain->session_count;
}

void domain_await_empty(struct call *call, struct domain *domain)
{
	if (!is_empty(domain))
		call_wait(call, &domain->waiters);
}

void domain_note_end(struct domain *domain, int failure)
{
	struct error error;

	if (!domain->definition.ending || list_empty(&domain->waiters))
		return;
	if (failure)
		error_not_destroyed(&error, failure);
	if (failure || is_empty(domain))
		calls_resume(&domain->waiters, failure ? &error : NULL);
}
