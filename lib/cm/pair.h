/* Connecting two QPs of one session to each other. */
#pragma once

#include "lib/queue/queues.h"

/* Needs the session's lock. Where it takes a connection manager, the first QP connects. */
int pair_join(struct rbk_session *session, struct qp *pair[2], struct error *error);
