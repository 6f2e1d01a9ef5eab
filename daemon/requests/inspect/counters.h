/* What the daemon has counted, as messages. */
#pragma once

#include "daemon/requests/inspect/page.h"
#include "daemon/tenant/domain.h"

Rbk__Counters *counters_of_domain(struct page *page, const struct domain *domain);
Rbk__Counters *counters_of_host(struct page *page);
/* One page of List.FORMER_USERS. Returns the listing's `next`. */
uint64_t counters_of_former_users(struct page *page, Rbk__Listing *listing, uint64_t after);
