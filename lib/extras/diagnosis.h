/* From a failed completion to its likely cause. */
#pragma once

#include "lib/queue/queues.h"

/* "IBV_WC_RETRY_EXC_ERR" */
const char *status_symbol(enum ibv_wc_status status);
/* "transport retry counter exceeded" */
const char *status_name(enum ibv_wc_status status);

/*
 * Puts the code, the cause and what to check in `cause`. It needs the session's lock, and a fresh
 * qp_query().
 */
void diagnose(struct qp *qp, const struct failure *failure, const struct rbk_descriptor *remote,
	      struct error *cause);
