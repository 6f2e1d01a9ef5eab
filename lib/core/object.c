#include "lib/core/object.h"

#include "lib/core/session.h"

pthread_mutex_t objects_lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *live;

struct rbk_session *object_session(const void *self, const struct object_type *type,
				   const char *field, struct error *error)
{
	struct rbk_session *session = NULL;
	struct object *object;

	if (api_require(self, field, error) < 0)
		return NULL;
	pthread_mutex_lock(&objects_lock);
	HASH_FIND(by_pointer, live, &self, sizeof(self), object);
	if (object && object->type == type)
		session = object->session;
	pthread_mutex_unlock(&objects_lock);
	if (!session)
		error_set(error, RBK_E_BAD_HANDLE, field,
			  "`%s` is not a %s of this library, or is one that has ended", field,
			  type->noun);
	return session;
}

bool object_is_live(const char *operation, const void *self, const struct object_type *type)
{
	struct error error;

	if (object_session(self, type, type->argument, &error))
		return true;
	api_fail(operation, &error);
	return false;
}

int object_check(struct rbk_session *session, const void *self, const struct object_type *type,
		 const char *field, struct error *error)
{
	struct rbk_session *owner = object_session(self, type, field, error);

	if (!owner)
		return error_result(error);
	if (owner != session)
		return error_set(error, RBK_E_BAD_HANDLE, field,
				 "the %s belongs to another session", type->noun);
	return 0;
}

static struct object **table_of(struct rbk_session *session, const struct object_type *type)
{
	struct object_table *table = session->tables;

	while (table->type && table->type != type)
		table++;
	return &table->objects;
}

void *object_new(struct rbk_session *session, const struct object_type *type, size_t size,
		 struct error *error)
{
	char *self = calloc(1, size);

	if (self)
		*(struct object *)(void *)(self + type->offset) =
			(struct object){ .self = self, .type = type, .session = session };
	else
		error_no_memory(error);
	return self;
}

int object_add(struct object *object, struct error *error)
{
	struct object **table = table_of(object->session, object->type);

	HASH_ADD(by_id, *table, id, sizeof(object->id), object);
	if (!object->by_id.tbl)
		return error_no_memory(error);

	pthread_mutex_lock(&objects_lock);
	HASH_ADD(by_pointer, live, self, sizeof(object->self), object);
	bool added = object->by_pointer.tbl;
	pthread_mutex_unlock(&objects_lock);
	if (added)
		return 0;
	HASH_DELETE(by_id, *table, object);
	object->by_id.tbl = NULL;
	return error_no_memory(error);
}

void object_remove(struct object *object)
{
	struct object **table = table_of(object->session, object->type);

	if (!object->by_id.tbl)
		return;
	events_drop(object->session, &object->events);
	HASH_DELETE(by_id, *table, object);
	object->by_id.tbl = NULL;
	pthread_mutex_lock(&objects_lock);
	HASH_DELETE(by_pointer, live, object);
	pthread_mutex_unlock(&objects_lock);
}

void object_free(struct object *object)
{
	object_remove(object);
	if (object->type->release)
		object->type->release(object->self);
	free(object->self);
}

void *object_find(struct rbk_session *session, const struct object_type *type, uint64_t id)
{
	struct object *table = object_first(session, type);
	struct object *object;

	HASH_FIND(by_id, table, &id, sizeof(id), object);
	return object ? object->self : NULL;
}

struct object *object_first(struct rbk_session *session, const struct object_type *type)
{
	return *table_of(session, type);
}
