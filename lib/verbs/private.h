/* What the replacement libibverbs exports for the replacement librdmacm alone. */
#pragma once

#include "lib/verbs/report.h"
#include "rdmabroker.h"

/*
 * Gives the process's session for rdma_cm, which is opened on first use, and anew after fork() or
 * its loss. A thread calls `on_event` for each of its events, with no lock held, and then frees the
 * event. On failure this and the next give NULL and set errno.
 */
EXPORT struct rbk_session *rbkv_session(void (*on_event)(const struct rbk_event *event));
/* Gives a context of the session that rbkv_session() last gave. It is never closed. */
EXPORT struct ibv_context *rbkv_context(const char *device);
