/* A call is one request to the daemon, and its reply. Nothing here waits; see wait.h for that. */
#pragma once

#include "lib/core/api.h"
#include "proto/containers.h"
#include "proto/message.h"

struct call {
	struct rbk_session *session;
	Rbk__Reply__BodyCase expect;
	unsigned int expect_fds;
	/*
	 * Optional: takes in a reply of the expected shape, and may submit the call again. If it
	 * fails, the object that the reply announces is destroyed. Fds that it leaves are closed.
	 */
	int (*on_reply)(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds);
	/* Optional: runs once, however a submitted call ends. `reply` is NULL if none came. */
	void (*on_done)(struct call *call, const Rbk__Reply *reply);
	void *data;
	Rbk__Reply **reply;  /* optional: gets the reply of a success, for reply_free() */
	struct wire_fds fds; /* to send; closed when the request is answered or given up */
	int64_t extra_ms;    /* that the request itself allows, beyond the session's timeout */
	/* It may pin or unpin much memory, so it times out only if the daemon stops responding. */
	bool slow;

	bool done;
	int result;
	struct error error;
	struct event *event; /* in which it ends, if call_start() made it */

	uint64_t id; /* 0 unless it is pending */
	uint64_t start_ns;
	uint8_t *packed;
	size_t packed_length; /* without `epoch` and `replay`, which are added for each sending */
	bool was_sent;
	struct call *prev, *next; /* among the unsent */
	UT_hash_handle hh;
};

/* CALL(session, DONE), or CALL(session, GID, .reply = &reply). It lasts for the block. */
#define CALL(owner, REPLY, ...)                                                                    \
	(&(struct call){ .session = (owner), .expect = RBK__REPLY__BODY_##REPLY, __VA_ARGS__ })

/* If it fails, the call is done at once, with its error filled, and no callback runs. */
int call_submit(struct call *call, Rbk__Request *request);
/* Submits a copy of `call` in the background. Nobody learns its result. */
void call_post(const struct call *call, Rbk__Request *request);
/* Asks the daemon for a sign of life, unless `transport.ping` is pending already. */
void call_ping(struct rbk_session *session);
/*
 * For a call that ends in an event. It submits a copy of the `size` bytes that begin with `call`,
 * whose `on_done` must end with call_report().
 */
int call_start(const struct call *call, size_t size, Rbk__Request *request,
	       const struct rbk_event *success, struct error *error);
/* Queues the call's event, as of the type `failure` if it failed, and frees the call. */
void call_report(struct call *call, struct event **subject, enum rbk_event_type failure,
		 const char *operation);

/* For the transport's other files. */
void call_withdraw(struct call *call);
void call_finish(struct call *call, int result, const Rbk__Reply *reply);
void calls_send_queued(struct rbk_session *session);
/* Has the reader send every pending call again, to the new daemon of that epoch. */
void calls_replay(struct rbk_session *session, uint64_t epoch);
