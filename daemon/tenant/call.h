/*
 * A call is one request, from its arrival to its reply. Its handler is a list of steps, which run
 * in order on the loop. A step that starts work, or must wait, counts that in `call->pending`, and
 * the call goes on when the counter is done. If no step has replied by the end, the client is sent
 * the call's error, or else `done`.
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

/* Ten years: the longest lifetime or linger time. */
#define DURATION_MAX_MS (10ULL * 365 * 24 * 60 * 60 * 1000)
#define STEPS_MAX 6

/* What a step returns, unless it fails with a negative errno and `call->error`. */
enum {
	STEP_NEXT,   /* go on to the next step */
	STEP_REPEAT, /* what it needs is not ready: run this step again after the wait */
	STEP_SKIP,   /* skip the next step */
	STEP_LAST,   /* skip the other steps */
};

struct step {
	int (*on_worker)(struct call *call); /* or NULL */
	int (*run)(struct call *call);
};

/* It is skipped if the call has failed or been cancelled, or its session is ending. */
#define STEP(function) { .run = (function) }
/* `then`, unless NULL, runs on the loop after `work` whatever has happened, so it can clean up. */
#define WORKER_STEP(work, then) { .on_worker = (work), .run = (then) }

struct handler {
	struct step steps[STEPS_MAX + 1];
	size_t state_size; /* of `call->state` */
	bool admin_only;
	/*
	 * For a request that the client sends again after a restart. If the old daemon had carried
	 * it out, this answers it and returns true. Else any object that the request had made is
	 * destroyed, and the steps run.
	 */
	bool (*answer_replay)(struct call *call);
};

struct call {
	struct session *session;
	uint64_t id;
	const char *operation;
	Rbk__Request *request;
	struct passed_fd *passed; /* or NULL */
	unsigned int weight;	  /* its part of the session's load */
	bool is_replay;
	bool replied;
	struct error error;
	struct list session_link;

	const struct step *step; /* the next to run; NULL to skip the rest */
	bool repeats;
	/* Its failure is the call's, unless the step is repeated. */
	struct completion_counter pending;
	struct list link; /* among those that wait for the same thing */
	bool awaits_session;
	struct job job;
	struct serial_queue *serial_queue; /* for its worker steps, or NULL */

	struct progress progress;
	struct event *progress_timer;
	uint64_t progress_total;

	/* What one step leaves for the next. The state starts as zeros. */
	void *object;
	void *state;
};

/* It takes over `request` and `passed`, unless it gives NULL. `weight` is about their size. */
struct call *call_new(struct session *session, const struct handler *handler, const char *operation,
		      Rbk__Request *request, struct passed_fd *passed, unsigned int weight);
/* Runs its steps, and frees it after the last, perhaps at once. */
void call_start(struct call *call);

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
/* Refuses a request that has no call. */
void session_refuse(struct session *session, uint64_t id, const char *operation,
		    const struct error *error);

static inline bool call_failed(const struct call *call)
{
	return call->error.code != RBK_OK;
}

/* Holds the call until calls_resume(). It returns STEP_REPEAT, for a step that must look again. */
static inline int call_wait(struct call *call, struct list *waiters)
{
	counter_add(&call->pending);
	list_append(waiters, &call->link);
	return STEP_REPEAT;
}

/* Lets them go on; or, given an error, fails them. */
void calls_resume(struct list *waiters, const struct error *error);
/* Has it end as soon as it can. */
void call_cancel(struct call *call);
/* Fails a call that has been cancelled, or whose session is ending. */
int call_check_wanted(struct call *call);
/* Tells the client now and then how far the next worker step has got. */
void call_report_progress(struct call *call, uint64_t total);
/* For a call that waits on a peer: frees its request and stops counting it as load. */
void call_detach(struct call *call);

/* For the negative errno with which a device kept an object. */
int error_not_destroyed(struct error *error, int result);

/* The usual refusal of an id. Another domain's object is not told from a missing one. */
int call_bad_handle(struct call *call, const char *kind, uint64_t id);
