/* A context's queue of async events. Its `async_fd` is readable while the queue is not empty. */
#pragma once

#include "lib/verbs/state.h"

/* Gives 0, or -1 with errno. */
int async_open(struct context *context);
void async_close(struct context *context);

/* It needs the lock. An event that is queued already moves to the end. */
void async_push(struct context *context, const struct ibv_async_event *verbs);
/* The QP, CQ or SRQ that the event is about and its context, or NULL if it is about the device. */
void *async_object(const struct ibv_async_event *event);
struct ibv_context *async_context(const struct ibv_async_event *event);

/*
 * Call these before and after destroying an object. The first waits until the program has
 * acknowledged its events, and holds back others. The second drops those if the object is gone.
 */
struct retirement {
	struct context *context;
	struct async_event *held;
};

struct retirement async_retire(const void *object);
void async_retired(struct retirement *retirement, bool is_gone);
