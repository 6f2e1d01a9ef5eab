/*
 * Requests and replies on a session's socket.
 *
 * There is no thread to read the socket. A waiting thread takes the reader's role if it is free,
 * and handles every packet, whoever it is for. So callbacks run in the order of the stream, and an
 * object exists before the first event about it is read.
 *
 * All of this needs the session's lock, which only the calls that wait let go of for a time.
 * Callbacks hold it too: they may submit, and never wait.
 */
#pragma once

#include "proto/containers.h"
#include "proto/error.h"
#include "proto/patience.h"
#include "proto/wire.h"

#define REQUEST(NAME, member, pointer)                                                             \
	(&(Rbk__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&rbk__request__descriptor),              \
			  .body_case = RBK__REQUEST__BODY_##NAME,                                  \
			  .member = (pointer) })

struct call {
	struct rbk_session *session;
	Rbk__Reply__BodyCase expect;
	unsigned int expect_fds;
	/*
	 * Optional: takes in a reply of the expected shape, and may submit the call again. If it
	 * fails, the object that the reply announces is destroyed. Fds that it leaves are closed.
	 */
	int (*on_reply)(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds);
	/* Optional: runs once, however a submitted call ends. It may free one that none awaits. */
	void (*on_done)(struct call *call);
	/* Optional: sees a refusal as the daemon sent it. */
	void (*on_error)(struct call *call, const Rbk__Error *wire);
	void *data;
	struct wire_fds fds; /* to send; closed when the request is answered or given up */
	struct rbk_private_data *rejection; /* optional: gets the private data of an error */
	int64_t extra_ms; /* that the work may take, beyond the session's timeout */
	bool open_ended;  /* the work's size is unknown: wait while the daemon answers pings */

	bool done;
	int result;
	struct error error;

	uint64_t id; /* 0 unless it is pending */
	uint8_t *packed;
	size_t packed_length; /* without the stamp, which is added for each sending */
	bool was_sent;
	struct call *prev, *next; /* among the unsent */
	UT_hash_handle hh;
};

struct transport {
	int socket;
	int timeout_ms;
	uint8_t *buffer; /* the reader's */
	uint64_t last_id;
	uint64_t epoch;
	struct call *pending;
	struct call *unsent;
	unsigned int waiters;
	unsigned int chores; /* pending calls of transport_chore() */
	bool reading;
	bool lost;
	bool dismissed;	    /* the daemon ended the session on purpose, and its objects with it */
	struct error cause; /* of the loss */
	pthread_cond_t progress;
};

int transport_open(struct transport *transport, const char *dir, const char *name, int timeout_ms,
		   struct error *error);
void transport_close(struct rbk_session *session);
/* For the reader, which then sends every pending call again, to the daemon of that epoch. */
void transport_resume(struct rbk_session *session, uint64_t epoch);
/* Ends the session and its pending calls. */
void transport_fail(struct rbk_session *session, const struct error *cause);
int transport_lost_error(const struct transport *transport, struct error *error);

/* Never waits. If it fails, it fills the call's error and runs no callback. */
int transport_submit(struct call *call, Rbk__Request *request);
/* Waits for the socket to take what was submitted. */
void transport_drain(struct rbk_session *session);
/* Submits, and waits for the end of the call. */
int transport_call(struct call *call, Rbk__Request *request, struct error *error);
/* The same in two steps, to have many under way. The time counts from `start`, in nanoseconds. */
void transport_begin(struct call *call, Rbk__Request *request);
int transport_await(struct call *call, uint64_t start);
/* The second half of transport_call(), for a call that has just begun. */
int transport_end(struct call *call, struct error *error);
/* Reads packets until `ready`. Else it gives -ETIMEDOUT, or -ECONNRESET for a lost session. */
int transport_wait(struct rbk_session *session, bool (*ready)(const void *), const void *argument,
		   uint64_t deadline);
/* A `ready` for one call. */
bool call_is_done(const void *call);

/* Submits a copy of `call` to clean up after a failure. Nobody learns its result. */
void transport_chore(const struct call *call, Rbk__Request *request);
/* Waits for the chores, so that a failed call has left nothing behind when it returns. */
void transport_settle(struct rbk_session *session);
