/* Making and destroying completion queues. */
#include <fcntl.h>

#include "lib/core/lifecycle.h"
#include "lib/queue/datapath.h"

static int init_cq(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct cq *cq = self;
	const struct datapath *datapath = cq->device->datapath;

	if (reply->cq->entries > INT_MAX)
		return reply_malformed(error, "has a CQ of an impossible size");
	if (fcntl(fds->fd[0], F_SETFL, O_NONBLOCK) < 0)
		return error_system(error, errno, "make a CQ's fd non-blocking");
	cq->verbs.handle = reply->cq->handle;
	cq->verbs.cqe = (int)reply->cq->entries;
	cq->fd = take_fd(&fds->fd[0]);
	return datapath->attach_cq(cq, reply->cq, datapath->has_ring_fds ? fds->fd[1] : -1, error);
}

static void release_cq(void *self)
{
	struct cq *cq = self;

	cq->device->datapath->detach_cq(cq);
	close_fd(&cq->fd);
	if (cq->loop_fd >= 0)
		close(cq->loop_fd);
}

static void report_error(struct cq *cq, const struct error *error)
{
	events_report(
		&cq->object,
		EVENT(CQ_ERROR, .cq = &cq->verbs, .async = ASYNC(IBV_EVENT_CQ_ERR, cq, &cq->verbs)),
		error);
}

static void take_restart(void *self)
{
	struct cq *cq = self;
	struct error error;

	if (!device_is_relayed(cq->device))
		return;
	cq->object.dead = true;
	cq_set_hung_up(cq);
	object_dead_error(&cq->object, "cq", &error);
	report_error(cq, &error);
}

static void take_error(struct rbk_session *session, const Rbk__Event *wire)
{
	struct cq *cq = object_find(session, &cq_type, wire->object);
	struct error error;

	/* An overrun is reported for each lost completion: one untaken event says it all. */
	if (cq && !cq->object.events)
		report_error(cq, reply_read_error(&error, wire->error, RBK_E_DEVICE_FAILURE));
}

const struct object_type cq_type = {
	.argument = "cq",
	.noun = "CQ",
	.offset = offsetof(struct cq, object),
	.reply = RBK__REPLY__BODY_CQ,
	.id_offset = offsetof(Rbk__Cq, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_CQ,
	.init = init_cq,
	.release = release_cq,
	.on_restart = take_restart,
	.on_event[RBK__EVENT__KIND__CQ_ERROR] = take_error,
};

struct cq *cq_create(struct device *device, uint32_t entries, struct error *error)
{
	Rbk__CreateCq *wire =
		MESSAGE(CreateCq, create_cq, .device = device->info.name, .entries = entries);

	if (!device->datapath) {
		error_set(error, RBK_E_UNSUPPORTED, "device",
			  "this library lacks the \"%s\" data path that %s uses; upgrade "
			  "librdmabroker",
			  device->backend, device->info.name);
		return NULL;
	}

	struct cq *cq = object_new(device->session, &cq_type, device->datapath->cq_size, error);
	if (!cq)
		return NULL;
	cq->verbs.context = &device->context;
	pthread_mutex_init(&cq->verbs.mutex, NULL);
	deadline_cond_init(&cq->verbs.cond);
	cq->unforked = device->session->unforked;
	cq->device = device;
	cq->fd = -1;
	cq->loop_fd = -1;
	if (object_create(&cq->object, REQUEST(CREATE_CQ, create_cq, wire),
			  1U + device->datapath->has_ring_fds, error) < 0)
		return NULL;
	return cq;
}

int rbk_cq_create(struct rbk_session *session, uint32_t entries, const struct rbk_cq_opts *opts,
		  struct ibv_cq **cq)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_cq_opts options;

	if (!entered || api_read_options(&options, sizeof(options), opts, &error) < 0 ||
	    api_require(cq, "cq", &error) < 0)
		return api_fail(__func__, &error);

	struct device *device = device_open(session, options.device, &error);
	struct cq *created = device ? cq_create(device, entries, &error) : NULL;
	if (!created)
		return api_fail(__func__, &error);
	created->verbs.cq_context = options.cq_context;
	*cq = &created->verbs;
	return 0;
}

/* The daemon is asked first, since its refusal names the users. */
int rbk_cq_destroy(struct ibv_cq *cq)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(cq, &cq_type, &error);

	if (!session)
		return api_fail(__func__, &error);

	struct cq *self = cq_of(cq);
	int result = object_end(&self->object, &error);
	if (object_is_gone(result, &error) && self->users)
		result = error_set(&error, RBK_E_IN_USE, "cq",
				   "a QP still uses the CQ; destroy the QP first");
	if (object_is_gone(result, &error))
		object_free(&self->object);
	return api_result(__func__, result, &error);
}
