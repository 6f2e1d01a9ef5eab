/* One connection to the daemon, and all that was made through it. */
#pragma once

#include "lib/core/event.h"
#include "lib/core/transport.h"

struct control;
struct device;

/* Whether peers have lost their access to the objects of a session that is lost. */
enum session_end {
	END_UNKNOWN,
	END_CONFIRMED,
	END_UNCONFIRMED,
};

struct rbk_session {
	struct object object;
	/* Guards the session and its objects, but for the data path. Take it before others. */
	pthread_mutex_t lock;
	bool *unforked; /* true, in a page that fork() wipes */
	pid_t daemon;	/* the first; 0 if it is in another pid namespace */
	bool has_seen_restart;
	bool has_direct_device;
	enum session_end end;
	struct transport transport;
	struct events events;
	struct device *devices;
	struct device *default_device;	 /* NULL until the daemon has said which it is */
	struct control *control;	 /* NULL, but for rdmabrokerctl */
	struct rbk_session *prev, *next; /* in fork.c's list */

	/* rbk_open() sets the rest, by which the lower folders reach the upper ones. */
	void (*on_event)(struct rbk_session *session, const Rbk__Event *wire);
	const struct ibv_context_ops *verbs_ops; /* of a device, until it has its data path */
	const struct verbs_context *extended_slots;
	int (*open_datapath)(struct device *device, const Rbk__Device *wire, int *fd,
			     struct error *error);
	/* One for each type. The last has no type, and holds the session and its contexts. */
	struct object_table tables[];
};

extern const struct object_type session_type;

static inline bool session_is_lost(const struct rbk_session *session)
{
	return session->transport.state != TRANSPORT_OPEN;
}

/* By when the daemon should have answered a request that is sent now. */
static inline uint64_t session_deadline(const struct rbk_session *session)
{
	return deadline_after(session->transport.timeout_ms);
}

int session_forked_error(struct error *error);
/* Fails if the session is lost, and says why. */
int session_check_open(const struct rbk_session *session, struct error *error);

/*
 * Between these the thread cannot be cancelled, which would leave the session locked or without a
 * reader. They nest.
 */
void cancel_hold(void);
void cancel_release(void);

/* Checks an object of the program's, and gives its session unless that is a parent process's. */
struct rbk_session *session_of(const void *self, const struct object_type *type,
			       struct error *error);
/* The same, with the lock and cancel_hold(). An ENTERED variable ends both with its block. */
struct rbk_session *session_enter(const void *self, const struct object_type *type,
				  struct error *error);
void session_leave(struct rbk_session **session);
#define ENTERED CLEANUP(session_leave)

/*
 * For a lost session: gives 0 only if peers have lost their access. It needs the session's lock,
 * and lets go of it while it waits for the daemon.
 */
int session_confirm_end(struct rbk_session *session, struct error *error);
