/* One connection to the daemon, and all that was made through it. */
#pragma once

#include "lib/core/api.h"
#include "lib/core/deadline.h"
#include "lib/core/event.h"
#include "lib/core/object.h"
#include "lib/core/transport.h"

struct rbk_session {
	struct object object;
	/* Guards the session and its objects, but for the data path. Take it before others. */
	pthread_mutex_t lock;
	bool *original; /* true, in a page that fork() wipes */
	pid_t daemon;	/* the first; 0 if it is in another pid namespace */
	bool has_seen_restart;
	enum {
		END_UNKNOWN,
		END_CONFIRMED,
		END_UNCONFIRMED
	} end; /* of its objects, once lost */
	struct transport transport;
	struct events events;
	struct object *objects[OBJECT_KINDS];
	struct device *devices;
	struct device *default_device;	 /* NULL until the daemon has said which it is */
	struct rbk_session *prev, *next; /* in fork.c's list */
};

static inline bool session_is_forked(const struct rbk_session *session)
{
	return !*session->original;
}

int session_forked_error(struct error *error);

/* By when the daemon should have answered a request that is sent now. */
static inline uint64_t session_deadline(const struct rbk_session *session)
{
	return deadline_after(session->transport.timeout_ms);
}

/* Checks a handle of the program's and locks its session. On failure it gives NULL. */
struct rbk_session *session_enter(const void *handle, enum object_kind kind, struct error *error);
void session_leave(struct rbk_session **session);
#define ENTERED CLEANUP(session_leave)
