/*
 * What all of a session's objects have in common: a header, and one life cycle.
 *
 *   object_new() -> NEW -> object_created() or object_restored() -> LIVE
 *   object_destroy() -> ENDING: its type's stop(), destroy() on a worker, release() -> freed
 *
 * Each type is one file, and one row in server/object-types.c.
 */
#pragma once

#include "daemon/device/handles.h"
#include "daemon/tenant/session-device.h"

enum object_state {
	OBJECT_NEW,    /* its client has not heard of it */
	OBJECT_LIVE,   /* it is in its session's list, and requests can name it */
	OBJECT_ENDING, /* until the device has let go of it */
};

/* The first member of each object. */
struct object {
	const struct object_type *type;
	uint64_t id;
	struct session *session;
	struct session_device *device; /* NULL if it is on none */
	uint64_t origin;	       /* the request that made it */
	enum object_state state;
	record_slot slot;
	struct charge charge;
	/* Work on the object counts itself here, and destroy() waits for it. */
	struct completion_counter work;
	struct completion_counter *pending; /* of whoever destroys it */
	union {
		struct list link;    /* while it is LIVE */
		struct list waiters; /* while it is ENDING: other calls to destroy it */
	};
};

/* An entry of the record, with what it names. The session and its device are NULL if gone. */
struct restoring {
	const State__Entry *entry;
	record_slot *slot;
	struct session *session;
	struct context *context;
	struct session_device *session_device;
	struct handles *handles;	    /* NULL unless the context was inherited */
	void (*allow_time)(uint64_t bytes); /* to be called before pinning that many */
};

/* Any of the functions may be NULL. */
struct object_type {
	const char *name; /* for messages */
	size_t size;
	struct registry *registry;
	enum end_stage end_stage;
	bool gives_access; /* so a session's end fails if the device will not destroy it */

	State__Entry__ObjectCase entry;
	void (*save)(struct object *object);
	/* Returns whether the object is back. */
	bool (*restore)(const struct restoring *restoring);
	void (*on_event)(struct object *object, const struct dev_event *event);
	/* Its session's `is_dead` has been set. It must not destroy anything. */
	void (*on_session_dead)(struct object *object);

	/* Whether others may still need it, so that a replay must not destroy it. */
	bool (*is_used)(const struct object *object);
	/* Begins to end it, and counts what it starts in `object->work`. */
	void (*stop)(struct object *object, bool was_live);
	/* On a worker. If it gives a negative errno, the object goes on counting in the quota. */
	int (*destroy)(struct object *object);
	/* Lets go of what it refers to. `object->work.failure` tells how its end went. */
	void (*release)(struct object *object);
};

/* `all` ends with NULL. */
void objects_start(const struct object_type *const *all);
/* Gives a device's event to the object that it is about. */
void object_report_event(const struct context *context, const struct dev_event *event);
/* Tells its session of what the device has reported. `error` may be NULL. */
void object_notify(const struct object *object, Rbk__Event__Kind kind, enum ibv_event_type type,
		   const struct error *error);

/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
void *object_new(const struct object_type *type, struct session *session,
		 struct session_device *device, uint64_t id, const uint64_t cost[RESOURCE_COUNT],
		 struct error *error);
/*
 * After the step that makes `call->object` in the device: makes it LIVE and saves it. If that step
 * has failed, or the session is ending, this gets rid of it and returns a negative errno.
 */
int object_created(struct call *call);
/* Makes it LIVE, and no more. */
void object_enlist(struct object *object);
/* `pending` waits until it is gone, and so does its session's end. */
void object_destroy(struct object *object, struct completion_counter *pending);
/* For a NEW one that the device does not have. */
void object_free(struct object *object);

/* A LIVE one of the call's session. NULL, with the call's error filled, if there is none. */
void *object_find(struct call *call, const struct object_type *type, uint64_t id);
/*
 * The same for a request to destroy it, with a step's result. It leaves the object in
 * `call->object`. One that is ENDING is waited for: a client takes an unknown id for "it has
 * ended".
 */
int object_find_to_destroy(struct call *call, const struct object_type *type, uint64_t id);
/* The whole of such a request, for an object that nothing can be using. */
int object_find_and_destroy(struct call *call, const struct object_type *type, uint64_t id);
/* The client never heard of these, so making them again is as good as having made them once. */
void objects_destroy_made_by(struct call *call);

static inline struct context *object_context(const struct object *object)
{
	return object->device->context;
}

static inline bool object_is_live(const struct object *object)
{
	return object->state == OBJECT_LIVE;
}

/* The LIVE objects of one type. The body may destroy `item`, and no other of its stage. */
#define session_for_each(kind, item, session, of_type)                                             \
	list_for_each(kind, item, &(session)->objects[(of_type)->end_stage], object.link)          \
		if ((item)->object.type == (of_type))

uint32_t session_count(const struct session *session, const struct object_type *type);

/* For a type's save(): fills in what the header knows, and writes the entry. */
void object_save(struct object *object, State__Entry entry);
/* Gives the entry to its type's restore(). */
bool object_restore(const struct restoring *restoring);
/* For a type's restore(): makes it LIVE, as the entry's object. */
void object_restored(struct object *object, const struct restoring *restoring);
/* Tells the session that the entry's object is gone, and returns false. */
bool object_lost(const struct restoring *restoring, const struct object_type *type,
		 Rbk__Event__Kind kind);

static inline record_slot take_slot(const struct restoring *restoring)
{
	record_slot slot = *restoring->slot;

	*restoring->slot = 0;
	return slot;
}
