/* Which peers serve admits. */
#pragma once

#include "client/cli/command.h"
#include "rdmabroker.h"

struct gate {
	const struct network_list *allowed; /* NULL for all */
	int max_peers;			    /* 0 leaves the bound to the daemon */
	int peers;			    /* that have a QP now */
	uint64_t next_report_ms;
};

/* Returns an exit status. */
int gate_parse(struct gate *gate, const struct invocation *call);
uint32_t gate_listen_flags(const struct gate *gate);
/* Rejects the request, and says why, unless this returns true. */
bool gate_admits(struct gate *gate, struct rbk_request *request);
