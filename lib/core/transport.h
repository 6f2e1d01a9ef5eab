/*
 * A session's socket.
 *
 * There is no thread to read it. A waiting thread takes the reader's role if that is free, and
 * handles every packet, whoever it is for. So callbacks run in the order of the stream, and an
 * object exists before the first event about it is read.
 *
 * All of this needs the session's lock, which only the functions of wait.h let go of for a time.
 * Callbacks hold it too: they may submit, and never wait.
 */
#pragma once

#include "lib/core/call.h"
#include "lib/core/deadline.h"

enum transport_state {
	TRANSPORT_OPEN,
	TRANSPORT_BROKEN,	    /* the objects may live on */
	TRANSPORT_CLOSED_BY_DAEMON, /* on purpose, and it is destroying the objects */
};

struct transport {
	enum transport_state state;
	struct error cause; /* why it is not open */
	int socket;
	int timeout_ms;
	uint64_t epoch; /* of the daemon */

	uint64_t last_id;
	struct call *pending;
	struct call *unsent;
	unsigned int background; /* pending calls of call_post() */
	struct call ping;	 /* see call_ping() */

	uint8_t *buffer; /* the reader's */
	bool reading;
	unsigned int waiters;
	pthread_cond_t progress;
	uint64_t last_packet_ns;
};

/* The socket's own receive timeout. It bounds a blocking recvmsg(). */
static inline int transport_receive_timeout_ms(const struct transport *transport)
{
	return transport->timeout_ms / 2 + 1;
}

/* Whether the daemon hung up without a reason, as one does that is being replaced. */
static inline bool transport_was_cut(const struct transport *transport)
{
	return transport->state == TRANSPORT_BROKEN && transport->cause.code == RBK_E_SESSION_LOST;
}

int transport_open(struct transport *transport, const char *dir, const char *name, int timeout_ms,
		   struct error *error);
/* Ends the session and its pending calls, and tells the program. */
void transport_fail(struct rbk_session *session, enum transport_state state,
		    const struct error *cause);
void transport_close(struct rbk_session *session);
