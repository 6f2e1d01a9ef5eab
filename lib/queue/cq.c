/* Making and destroying completion queues. */
#include <fcntl.h>

#include "lib/core/destroy.h"
#include "lib/core/reply.h"
#include "lib/queue/datapath.h"

struct creation {
	struct device *device;
	struct cq *cq;
};

static void free_cq(struct object *object)
{
	struct cq *cq = container_of(object, struct cq, object);

	object_remove(object);
	cq->device->datapath->detach_cq(cq);
	close_fd(&cq->fd);
	if (cq->loop_fd >= 0)
		close(cq->loop_fd);
	free(cq);
}

static int take_cq(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct creation *creation = call->data;
	struct device *device = creation->device;

	if (reply->cq->entries > INT_MAX)
		return reply_malformed(&call->error, "has a CQ of an impossible size");
	if (fcntl(fds->fd[0], F_SETFL, O_NONBLOCK) < 0)
		return error_system(&call->error, errno, "make a CQ's fd non-blocking");

	struct cq *cq = calloc(1, device->datapath->cq_size);
	if (!cq)
		return error_no_memory(&call->error);
	cq->verbs.context = &device->context;
	cq->verbs.handle = reply->cq->handle;
	cq->verbs.cqe = (int)reply->cq->entries;
	pthread_mutex_init(&cq->verbs.mutex, NULL);
	deadline_cond_init(&cq->verbs.cond);
	cq->original = call->session->original;
	cq->device = device;
	cq->fd = take_fd(&fds->fd[0]);
	cq->loop_fd = -1;
	cq->object = (struct object){
		.handle = &cq->verbs,
		.kind = OBJECT_CQ,
		.id = reply->cq->id,
		.session = call->session,
		.free = free_cq,
	};
	int ring_fd = device->datapath->has_ring_fds ? fds->fd[1] : -1;
	if (device->datapath->attach_cq(cq, reply->cq, ring_fd, &call->error) < 0 ||
	    object_add(&cq->object, &call->error) < 0) {
		free_cq(&cq->object);
		return -call->error.errnum;
	}
	creation->cq = cq;
	return 0;
}

struct cq *cq_create(struct rbk_session *session, struct device *device, uint32_t entries,
		     struct error *error)
{
	Rbk__CreateCq create = RBK__CREATE_CQ__INIT;
	struct creation creation = { .device = device };
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_CQ,
		.on_reply = take_cq,
		.data = &creation,
	};

	if (!device->datapath) {
		error_set(error, RBK_E_UNSUPPORTED, "device",
			  "this library lacks the \"%s\" data path that %s uses; upgrade "
			  "librdmabroker",
			  device->backend, device->info.name);
		return NULL;
	}
	call.expect_fds = 1U + device->datapath->has_ring_fds;
	create.device = device->info.name;
	create.entries = entries;
	transport_call(&call, REQUEST(CREATE_CQ, create_cq, &create), error);
	return creation.cq;
}

static int create_for_program(struct rbk_session *handle, uint32_t entries,
			      const struct rbk_cq_opts *given, struct ibv_cq **created,
			      struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct rbk_cq_opts opts;

	if (!session || api_read_options(&opts, sizeof(opts), given, error) < 0)
		return -error->errnum;
	if (!created)
		return api_null("cq", error);

	struct device *device = device_open(session, opts.device, error);
	struct cq *cq = device ? cq_create(session, device, entries, error) : NULL;
	if (!cq)
		return -error->errnum;
	cq->verbs.cq_context = opts.cq_context;
	*created = &cq->verbs;
	return 0;
}

int rbk_cq_create(struct rbk_session *session, uint32_t entries, const struct rbk_cq_opts *opts,
		  struct ibv_cq **cq)
{
	struct error error;

	return api_result(__func__, create_for_program(session, entries, opts, cq, &error), &error);
}

int cq_destroy(struct cq *cq, struct error *error)
{
	int result = session_destroy(&cq->object, 0, error);

	if (!object_is_gone(result, error))
		return result;
	/* The daemon refuses first, and names the users, unless the session is lost. */
	if (cq->users)
		return error_set(error, RBK_E_IN_USE, "cq",
				 "a QP still uses the CQ; destroy the QP first");
	free_cq(&cq->object);
	return result;
}

int rbk_cq_destroy(struct ibv_cq *cq)
{
	struct error error;
	struct rbk_session *session = session_enter(cq, OBJECT_CQ, &error);
	int result = session ? cq_destroy(cq_of(cq), &error) : -error.errnum;

	session_leave(&session);
	return api_result(__func__, result, &error);
}

void cq_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	struct object *object = object_find(session, OBJECT_CQ, wire->object);

	/* An overrun is reported for each lost completion: one untaken event says it all. */
	if (!object || object->events)
		return;

	struct event *event = event_new(RBK_EVENT_CQ_ERROR, NULL);
	if (!event)
		return;
	event->public.cq = &container_of(object, struct cq, object)->verbs;
	reply_read_error(&event->error, wire->error, RBK_E_DEVICE_FAILURE);
	event_set_error(event, "rbk_event_next");
	events_push(session, event, object);
}
