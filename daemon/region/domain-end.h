/* Emptying a domain that is being destroyed. */
#pragma once

#include "daemon/base/counter.h"
#include "daemon/tenant/domain.h"

/*
 * Ends its sessions and the shares that let it in. Each of its regions ends with its last holder.
 * `pending` waits for those that have none.
 */
void domain_empty(struct domain *domain, struct completion_counter *pending);
