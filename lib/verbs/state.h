/* The sessions that this library has opened, and their contexts. One lock guards them all. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "lib/verbs/report.h"
#include "rdmabroker.h"

/* A session, and the thread that takes its events. */
struct pump {
	struct rbk_session *session;
	void (*on_event)(const struct rbk_event *event); /* only that of rdma_cm has one */
	pid_t pid;					 /* of the process that opened it */
	pthread_t thread;
	int event_fd;
	int stop_fd;
	unsigned int pauses; /* while there are any, no event is taken */
	bool is_busy;	     /* it has taken an event, and not yet queued it */
	bool is_lost;
	struct pump *earlier; /* that of rdma_cm before this one */
};

struct context {
	struct ibv_context *verbs;
	struct pump *pump;
	const char *device;
	int signal_fd;		    /* the other end of `verbs->async_fd` */
	struct async_event *queued; /* for ibv_get_async_event() */
	struct async_event *unacked;
	struct ibv_context *twin; /* stands in for it in a child of fork() */
	/* librdmabroker's own, of the operations that context.c has replaced. */
	struct verbs_context inner;
	struct context *prev, *next;
};

extern struct context *contexts;

/* No thread can be cancelled while it has the lock. */
void state_lock(void);
void state_unlock(void);
/* These three need the lock. */
void state_wait(void);
void state_changed(void);
/* NULL for a context of the program's own session. */
struct context *context_find(const struct ibv_context *verbs);

static inline bool pump_is_inherited(const struct pump *pump)
{
	return pump->pid != getpid();
}
