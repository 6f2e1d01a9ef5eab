#include "daemon/region/domain-end.h"

#include "daemon/region/region-end.h"
#include "daemon/region/share.h"
#include "daemon/tenant/session-end.h"

void domain_empty(struct domain *domain, struct completion_counter *pending)
{
	struct error reason;

	error_set(&reason, RBK_E_REVOKED, NULL,
		  "domain %s has been destroyed, or has ended with its cgroup", domain->name);
	registry_for_each(struct session, session, &sessions)
		if (session->domain == domain)
			session_end(session, &reason);
	registry_for_each(struct region, region, &regions) {
		/* The holds that such a share gave are ending with their sessions. */
		for (struct share *share; (share = share_for(region, domain));)
			share_free(share);
		if (region->domain != domain || !region->kept)
			continue;
		region->kept = false;
		region_collect(region, pending);
	}
}
