#include "daemon/tenant/object.h"

/* It follows each object whose type has a destroy(). The many holds can do without. */
struct destruction {
	struct job job;
	struct object *object;
};

static const struct object_type *const *types;

void object_notify(const struct object *object, Rbk__Event__Kind kind, enum ibv_event_type type,
		   const struct error *error)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Error wire;

	event.kind = kind;
	event.object = object->id;
	event.async_type = type + 1;
	if (error) {
		error_to_wire(error, "", &wire);
		event.error = &wire;
	}
	session_send_event(object->session, &event);
}

/* These are only the client's concern. Each comes once, until a request of its allows another. */
static bool is_passed_on(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return true;
	default:
		return false;
	}
}

void object_report_event(const struct context *context, const struct dev_event *event)
{
	for (const struct object_type *const *type = types; *type; type++) {
		struct object *object = registry_find((*type)->registry, event->id);

		if (!object || !object_is_live(object) || !object->device ||
		    object_context(object) != context)
			continue;
		tally_queue_error(&context->domain->tally, event->type);
		if ((*type)->on_event)
			(*type)->on_event(object, event);
		if (is_passed_on(event->type))
			object_notify(object, RBK__EVENT__KIND__ASYNC, event->type, NULL);
	}
}

void objects_start(const struct object_type *const *all)
{
	types = all;
}

static void note_refusal(struct refused *refused, uint64_t id, int result)
{
	refused->first_id = refused->result ? MIN(refused->first_id, id) : id;
	refused->last_id = MAX(refused->last_id, id);
	refused->result = result;
}

void object_free(struct object *object)
{
	const struct object_type *type = object->type;

	registry_remove(type->registry, object->id);
	if (type->release)
		type->release(object);
	if (type->destroy)
		context_settle(object_context(object), &object->charge, object->work.failure,
			       type->name);
	charge_refund(&object->charge);
	free(object);
}

static void ended(struct object *object)
{
	struct completion_counter *pending = object->pending;
	struct session *session = object->session;
	int result = object->work.failure;
	struct list waiters;

	if (result < 0 && object->type->gives_access)
		note_refusal(&session->refused, object->id, result);
	list_take_all(&waiters, &object->waiters);
	object_free(object);
	calls_resume(&waiters, NULL);
	counter_done_with(pending, result);
	counter_done(&session->teardown);
}

static void destroy_on_worker(struct job *job)
{
	struct object *object = container_of(job, struct destruction, job)->object;

	object->work.failure = object->type->destroy(object);
}

static void destroyed(struct job *job)
{
	ended(container_of(job, struct destruction, job)->object);
}

static void on_work_done(struct completion_counter *work)
{
	struct object *object = container_of(work, struct object, work);

	if (!object->type->destroy) {
		ended(object);
		return;
	}

	struct destruction *destruction = (void *)((char *)object + object->type->size);
	destruction->object = object;
	job_submit(&destruction->job, &object->session->domain->destroy_queue, NULL,
		   destroy_on_worker, destroyed);
}

void object_destroy(struct object *object, struct completion_counter *pending)
{
	record_drop(&object->slot);
	list_remove(&object->link);
	object->pending = counter_add(pending);
	counter_add(&object->session->teardown);

	bool was_live = object_is_live(object);
	object->state = OBJECT_ENDING;
	if (object->type->stop)
		object->type->stop(object, was_live);
	counter_done(&object->work);
}

void *object_new(const struct object_type *type, struct session *session,
		 struct session_device *device, uint64_t id, const uint64_t cost[RESOURCE_COUNT],
		 struct error *error)
{
	struct object *object =
		calloc(1, type->size + (type->destroy ? sizeof(struct destruction) : 0));

	if (!object || registry_add(type->registry, object, &id) < 0) {
		free(object);
		error_no_memory(error);
		return NULL;
	}
	if (charge_take(&object->charge, session->domain, cost, error) < 0) {
		registry_remove(type->registry, id);
		free(object);
		return NULL;
	}
	object->type = type;
	object->id = id;
	object->session = session;
	object->device = device;
	object->work = counter_start(on_work_done);
	list_init(&object->link);
	return object;
}

void object_enlist(struct object *object)
{
	object->state = OBJECT_LIVE;
	list_append(&object->session->objects[object->type->end_stage], &object->link);
	if (object->session->is_dead && object->type->on_session_dead)
		object->type->on_session_dead(object);
}

int object_created(struct call *call)
{
	struct object *object = call->object;

	if (call_failed(call)) {
		object_free(object);
		return error_result(&call->error);
	}
	if (session_check_alive(call->session, &call->error) < 0) {
		object_destroy(object, &call->pending);
		return error_result(&call->error);
	}
	object->origin = call->id;
	object_enlist(object);
	object->type->save(object);
	return 0;
}

void *object_find(struct call *call, const struct object_type *type, uint64_t id)
{
	struct object *object = registry_find(type->registry, id);

	if (object && object->session == call->session && object_is_live(object))
		return object;
	call_bad_handle(call, type->name, id);
	return NULL;
}

int object_find_to_destroy(struct call *call, const struct object_type *type, uint64_t id)
{
	struct object *object = registry_find(type->registry, id);

	if (object && object->session == call->session && object->state == OBJECT_ENDING)
		return call_wait(call, &object->waiters);
	/* The daemon before this one destroyed it. */
	if (!object && call->is_replay && !call->session->refused.result)
		return STEP_LAST;
	call->object = object_find(call, type, id);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

int object_find_and_destroy(struct call *call, const struct object_type *type, uint64_t id)
{
	int result = object_find_to_destroy(call, type, id);

	if (result == STEP_NEXT)
		object_destroy(call->object, &call->pending);
	return result;
}

void objects_destroy_made_by(struct call *call)
{
	for (enum end_stage stage = 0; stage < END_STAGES; stage++)
		list_for_each(struct object, object, &call->session->objects[stage], link)
			if (object->origin == call->id &&
			    !(object->type->is_used && object->type->is_used(object))) {
				object_destroy(object, &call->pending);
				return;
			}
}

uint32_t session_count(const struct session *session, const struct object_type *type)
{
	uint32_t count = 0;

	list_for_each(struct object, object, &session->objects[type->end_stage], link)
		count += object->type == type;
	return count;
}

void object_save(struct object *object, State__Entry entry)
{
	entry.id = object->id;
	entry.session = object->session->id;
	entry.origin = object->origin;
	entry.context = object->device ? object_context(object)->id : 0;
	record_save(&object->slot, &entry);
}

bool object_restore(const struct restoring *restoring)
{
	for (const struct object_type *const *type = types; *type; type++)
		if ((*type)->entry == restoring->entry->object_case)
			return (*type)->restore(restoring);
	return false;
}

void object_restored(struct object *object, const struct restoring *restoring)
{
	object->origin = restoring->entry->origin;
	object->slot = take_slot(restoring);
	object_enlist(object);
}

bool object_lost(const struct restoring *restoring, const struct object_type *type,
		 Rbk__Event__Kind kind)
{
	struct error reason;

	error_set(&reason, RBK_E_RESTARTED, NULL,
		  "the %s did not survive the daemon's restart; destroy it, and make another",
		  type->name);
	if (restoring->session)
		session_notify(restoring->session, kind, restoring->entry->id, &reason);
	return false;
}
