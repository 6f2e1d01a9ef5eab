/* From a failed completion to its likely cause. */
#pragma once

#include "lib/queue/queues.h"

struct status {
	const char *symbol; /* "IBV_WC_RETRY_EXC_ERR" */
	const char *name;   /* "transport retry counter exceeded" */
	enum rbk_code code;
	const char *cause; /* without a "; ", the code's remedy follows it */
};

const struct status *status_of(enum ibv_wc_status status);

/*
 * Puts the code, the cause and what to check in `cause`. It needs the session's lock, and a fresh
 * qp_query().
 */
void diagnose(struct qp *qp, const struct failure *failure, const struct rbk_descriptor *remote,
	      struct error *cause);
