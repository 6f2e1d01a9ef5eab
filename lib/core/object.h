/*
 * The header that every object has, and the tables of live objects: the process's by pointer, and
 * each session's by the daemon's id.
 *
 * A new kind of object is a file that defines its object_type, and a row in session/types.c.
 */
#pragma once

#include <pthread.h>

#include "lib/core/api.h"
#include "proto/containers.h"

#define EVENT_KINDS_MAX 32

/* In a function of this table, `self` is the object's own structure. Each function is optional. */
struct object_type {
	const char *argument; /* what public calls name it, for their errors */
	const char *noun;
	size_t offset; /* of the header in the structure */

	/* For an object that the daemon makes and destroys. */
	Rbk__Reply__BodyCase reply;
	size_t id_offset; /* in that reply's body */
	Rbk__Request__BodyCase destroy_request;
	bool gives_access; /* peers may reach memory until the daemon has destroyed it */

	/* For object_create(): completes the object from the daemon's reply. */
	int (*init)(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error);
	/* For object_destroy(): refuses while something depends on the object. */
	int (*check_unused)(const void *self, struct error *error);
	/* Lets go of all that the object holds, also if it is half made. It sends nothing. */
	void (*release)(void *self);
	/* The daemon has been replaced. It is not called for a dead object. */
	void (*on_restart)(void *self);
	/* By the event's kind. The object that it is about may have been destroyed. */
	void (*on_event[EVENT_KINDS_MAX])(struct rbk_session *session, const Rbk__Event *wire);
};

struct object {
	void *self; /* the structure, and so the pointer that the program holds */
	const struct object_type *type;
	struct rbk_session *session;
	uint64_t id;
	_Atomic bool dead;    /* it ended with an earlier daemon, and only this side is left */
	bool slow;	      /* creating and destroying it are slow calls; see struct call */
	struct event *events; /* those about it that are still queued */
	UT_hash_handle by_pointer;
	UT_hash_handle by_id;
};

/* A session's objects of one type. */
struct object_table {
	const struct object_type *type;
	struct object *objects;
};

/* These check a pointer of the program's, without reading through it. */

/* Gives the object's session, or NULL with `error` filled. `field` names the argument. */
struct rbk_session *object_session(const void *self, const struct object_type *type,
				   const char *field, struct error *error);
/* For a public call that has no result to report a failure in. It leaves the detail. */
bool object_is_live(const char *operation, const void *self, const struct object_type *type);
/* For the argument `field`, which must be an object of this session. */
int object_check(struct rbk_session *session, const void *self, const struct object_type *type,
		 const char *field, struct error *error);

/* These need the session's lock. */

/* Gives a structure of `size` bytes that is zeroed but for its header, or NULL. */
void *object_new(struct rbk_session *session, const struct object_type *type, size_t size,
		 struct error *error);
/* Puts it in the tables, under the id in its header. */
int object_add(struct object *object, struct error *error);
/* Also drops its queued events. It does nothing to an object that is not in the tables. */
void object_remove(struct object *object);
/* Removes, releases and frees it, and tells the daemon nothing. */
void object_free(struct object *object);
/* Gives the structure, or NULL. */
void *object_find(struct rbk_session *session, const struct object_type *type, uint64_t id);
/* The oldest of a type. The others follow by `by_id.next`. */
struct object *object_first(struct rbk_session *session, const struct object_type *type);

/* The lock of the process's table, for fork(). */
extern pthread_mutex_t objects_lock;
