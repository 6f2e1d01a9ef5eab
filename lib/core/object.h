/* The tables of live objects: the process's by pointer, and each session's by the daemon's id. */
#pragma once

#include "proto/containers.h"
#include "proto/error.h"
#include "rdmabroker.h"

enum object_kind {
	OBJECT_SESSION,
	OBJECT_REGION,
	OBJECT_CQ,
	OBJECT_QP,
	OBJECT_LISTENER,
	OBJECT_REQUEST,
	OBJECT_WINDOW,
	OBJECT_MW,
	OBJECT_POOL,
	OBJECT_PD,
	OBJECT_KINDS,
};

struct object {
	const void *handle; /* the pointer that the program holds */
	enum object_kind kind;
	uint64_t id;
	_Atomic bool dead; /* it ended with an earlier daemon, and only this side is left */
	struct rbk_session *session;
	struct event *events; /* those about it that are still queued */
	/* Frees the local object, and tells the daemon nothing. */
	void (*free)(struct object *object);
	UT_hash_handle by_handle;
	UT_hash_handle by_id;
};

/* The session of a live object of that kind, else NULL with `error` filled. */
struct rbk_session *object_session(const void *handle, enum object_kind kind, struct error *error);
/* For a public call that has no result to report a failure in. It leaves the detail. */
bool object_is_live(const char *operation, const void *handle, enum object_kind kind);
/* Checks that `handle`, the argument `field`, is a live object of this session. */
int object_check(struct rbk_session *session, const void *handle, enum object_kind kind,
		 const char *field, struct error *error);

/* These need the session's lock. The caller of object_add() fills the fields above the tables'. */
int object_add(struct object *object, struct error *error);
/* Also drops its queued events. It does nothing to an object that is not in the tables. */
void object_remove(struct object *object);
struct object *object_find(struct rbk_session *session, enum object_kind kind, uint64_t id);

/* The lock of the process's table, for fork.c. */
void objects_lock(void);
void objects_unlock(void);
