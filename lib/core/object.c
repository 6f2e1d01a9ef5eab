#include "lib/core/object.h"

#include "lib/core/session.h"

static const struct {
	const char *argument;
	const char *noun;
} kinds[OBJECT_KINDS] = {
	[OBJECT_SESSION] = { "session", "session" },
	[OBJECT_REGION] = { "mr", "region" },
	[OBJECT_CQ] = { "cq", "CQ" },
	[OBJECT_QP] = { "qp", "QP" },
	[OBJECT_LISTENER] = { "listener", "listener" },
	[OBJECT_REQUEST] = { "request", "connection request" },
	[OBJECT_WINDOW] = { "window", "window" },
	[OBJECT_MW] = { "mw", "memory window" },
	[OBJECT_POOL] = { "pool", "pool" },
	[OBJECT_PD] = { "pd", "PD" },
};

static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *live;

void objects_lock(void)
{
	pthread_mutex_lock(&live_lock);
}

void objects_unlock(void)
{
	pthread_mutex_unlock(&live_lock);
}

static struct rbk_session *look_up(const void *handle, enum object_kind kind, const char *field,
				   struct error *error)
{
	struct rbk_session *session = NULL;
	struct object *object;

	if (!handle) {
		api_null(field, error);
		return NULL;
	}
	objects_lock();
	HASH_FIND(by_handle, live, &handle, sizeof(handle), object);
	if (object && object->kind == kind)
		session = object->session;
	objects_unlock();
	if (!session)
		error_set(error, RBK_E_BAD_HANDLE, field,
			  "`%s` is not a %s of this library, or is one that has ended", field,
			  kinds[kind].noun);
	return session;
}

struct rbk_session *object_session(const void *handle, enum object_kind kind, struct error *error)
{
	return look_up(handle, kind, kinds[kind].argument, error);
}

bool object_is_live(const char *operation, const void *handle, enum object_kind kind)
{
	struct error error;

	if (object_session(handle, kind, &error))
		return true;
	api_result(operation, -error.errnum, &error);
	return false;
}

int object_check(struct rbk_session *session, const void *handle, enum object_kind kind,
		 const char *field, struct error *error)
{
	struct rbk_session *owner = look_up(handle, kind, field, error);

	if (!owner)
		return -error->errnum;
	if (owner != session)
		return error_set(error, RBK_E_BAD_HANDLE, field,
				 "the %s belongs to another session", kinds[kind].noun);
	return 0;
}

int object_add(struct object *object, struct error *error)
{
	struct object **table = &object->session->objects[object->kind];

	HASH_ADD(by_id, *table, id, sizeof(object->id), object);
	if (!object->by_id.tbl)
		return error_no_memory(error);

	objects_lock();
	HASH_ADD(by_handle, live, handle, sizeof(object->handle), object);
	bool added = object->by_handle.tbl;
	objects_unlock();
	if (added)
		return 0;
	HASH_DELETE(by_id, *table, object);
	object->by_id.tbl = NULL;
	return error_no_memory(error);
}

void object_remove(struct object *object)
{
	if (!object->by_id.tbl)
		return;
	events_drop(object);
	HASH_DELETE(by_id, object->session->objects[object->kind], object);
	object->by_id.tbl = NULL;
	objects_lock();
	HASH_DELETE(by_handle, live, object);
	objects_unlock();
}

struct object *object_find(struct rbk_session *session, enum object_kind kind, uint64_t id)
{
	struct object *object;

	HASH_FIND(by_id, session->objects[kind], &id, sizeof(id), object);
	return object;
}
