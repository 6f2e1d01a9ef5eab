/* Waiting until a domain that is being destroyed has no sessions and no regions. */
#pragma once

#include "daemon/tenant/call.h"
#include "daemon/tenant/domain.h"

/* Holds the call until then. It fails the call as soon as a device refuses to end some access. */
void domain_await_empty(struct call *call, struct domain *domain);
/* One of its sessions or regions has gone. `failure` is 0, or the device's negative errno. */
void domain_note_end(struct domain *domain, int failure);
