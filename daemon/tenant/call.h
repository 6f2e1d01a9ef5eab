/*
 * One request, from its arrival to its reply. A call lasts until all who entered its pending have
 * left. If by then nobody has replied, the client is sent the call's error, or else `done`.
 */
#pragma once

#include <inttypes.h>

#include "daemon/base/counter.h"
#include "daemon/base/progress.h"
#include "daemon/base/worker.h"
#include "proto/error.h"
#include "proto/wire.h"

struct call;
struct passed_fd;
struct session;

/* Returns 0, or a negative errno with `call->error` filled. */
typedef int call_handler(struct call *call);

/* Ten years: the longest lifetime or linger time. */
#define DURATION_MAX_MS (10ULL * 365 * 24 * 60 * 60 * 1000)

/* What a helper returns after it has made the call wait: return it from the handler. */
#define CALL_WAITING 1

struct call {
	struct completion_counter pending;
	struct session *session;
	uint64_t id;
	const char *operation;
	call_handler *handler;
	Rbk__Request *request;
	struct passed_fd *passed; /* or NULL */
	unsigned int weight;	  /* its part of the session's load */
	bool is_replay;
	bool replied;
	bool has_asked_devices; /* so that a handler that runs again does not ask again */
	struct error error;
	struct list session_link; /* among its calls */
	struct progress progress;
	struct event *progress_timer;
	uint64_t progress_total;

	/* For call_run() and call_wait(). */
	struct job job;
	call_handler *run;
	void (*done)(struct call *call);
	void *object;
	void *scratch; /* freed with the call */
	struct list link;
	bool awaits_session;
	int session_failure; /* of destroying what the awaited session had */
	struct completion_counter step;
};

/*
 * Takes over `request` and `passed`, and runs the handler, unless it gives -ENOMEM. `weight` is
 * about the memory that it holds.
 */
int call_start(struct session *session, Rbk__Request *request, struct passed_fd *passed,
	       unsigned int weight, const char *operation, call_handler *handler);

#define REPLY(BODY, field, message)                                                                \
	((Rbk__Reply){ PROTOBUF_C_MESSAGE_INIT(&rbk__reply__descriptor),                           \
		       .body_case = RBK__REPLY__BODY_##BODY, .field = (message) })

/* The fds stay the caller's. If the client has too many unread, this fails the call instead. */
int call_reply_with_fds(struct call *call, Rbk__Reply *reply, const struct wire_fds *fds);
/* `sent` is one fd, or -1. */
#define CALL_REPLY(call, sent, BODY, field, message)                                               \
	call_reply_with_fds(call, &REPLY(BODY, field, message),                                    \
			    &(struct wire_fds){ (sent) >= 0, { sent } })

/* For a refusal that carries more than the call's error: `wire` is that error, added to. */
int call_refuse(struct call *call, Rbk__Error *wire);

static inline bool call_failed(const struct call *call)
{
	return call->error.code != RBK_OK;
}

/* Runs `run` on a worker and then `done`, which may be NULL, on the loop. So may `serial_queue`. */
void call_run(struct call *call, struct serial_queue *serial_queue, call_handler *run,
	      void (*done)(struct call *call));

/* Runs `done` once the jobs that are in the serial queue now have ended. It waits for no creation.
 */
void call_await_serial_queue(struct call *call, struct serial_queue *serial_queue,
			     void (*done)(struct call *call));

/* Parks the call on a list, and returns CALL_WAITING. */
static inline int call_wait(struct call *call, struct list *waiters)
{
	counter_add(&call->pending);
	list_append(waiters, &call->link);
	return CALL_WAITING;
}

/* Parks it until the other session is gone, or its own ends: two may wait for each other. */
void call_wait_for_session(struct call *call, struct session *other);
/* Has all of its calls end as soon as they can. */
void calls_cancel(struct session *session);
/* Fails a call that has been cancelled. */
int call_check_wanted(struct call *call);
/* Tells the client now and then how far the progress has got. */
void call_report_progress(struct call *call, uint64_t total);
/* Runs each parked call's handler again from its start; or, given an error, fails the calls. */
void calls_resume(struct list *waiters, const struct error *error);

/*
 * For work that must end before the handler can go on: begin, start the work with the pending that
 * this gives, and if there was any, wait. The handler then runs again.
 */
struct completion_counter *call_step_begin(struct call *call);
int call_step_wait(struct call *call);

/* For a call that waits on a peer: frees its request and stops counting it as load. */
void call_detach(struct call *call);

/* For the negative errno with which a device kept an object. */
int error_not_destroyed(struct error *error, int result);

/* The usual refusal of an id. Another domain's object is not told from a missing one. */
void call_explain_bad_handle(struct call *call, const char *kind, uint64_t id);

static inline int call_bad_handle(struct call *call, const char *kind, uint64_t id)
{
	call_explain_bad_handle(call, kind, id);
	return error_result(&call->error);
}

call_handler handle_cancel;
