/* Making and destroying completion queues. */
#include <fcntl.h>

#include "lib/core/lifecycle.h"
#include "lib/queue/channel.h"
#include "lib/queue/datapath.h"

static int init_cq(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct cq *cq = self;
	const struct datapath *datapath = cq->device->datapath;

	if (reply->cq->entries > INT_MAX)
		return reply_malformed(error, "has a CQ of an impossible size");
	if (!cq->verbs.channel && fcntl(fds->fd[0], F_SETFL, O_NONBLOCK) < 0)
		return error_system(error, errno, "make a CQ's fd non-blocking");
	cq->verbs.handle = reply->cq->handle;
	cq->verbs.cqe = (int)reply->cq->entries;
	cq->fd = cq->verbs.channel ? cq->verbs.channel->fd : take_fd(&fds->fd[0]);
	return datapath->attach_cq(cq, reply->cq,
				   datapath->has_ring_fds ? fds->fd[fds->count - 1] : -1, error);
}

static void release_cq(void *self)
{
	struct cq *cq = self;

	cq->device->datapath->detach_cq(cq);
	if (cq->verbs.channel)
		cq->verbs.channel->refcnt--;
	else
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

static struct cq *create(struct device *device, uint32_t entries, const struct rbk_cq_opts *opts,
			 struct error *error)
{
	struct ibv_comp_channel *channel = opts->channel;
	Rbk__CreateCq *wire = MESSAGE(CreateCq, create_cq, .device = device->info.name,
				      .entries = entries, .vector = opts->vector,
				      .channel = channel ? channel_of(channel)->object.id : 0);

	if (!device->datapath) {
		error_set(error, RBK_E_UNSUPPORTED, "device",
			  "this library lacks the \"%s\" data path that %s uses; upgrade "
			  "librdmabroker",
			  device->backend, device->info.name);
		return NULL;
	}

	/* The daemon keeps no copy, so that it has none to hand to a successor. */
	CLEANUP(close_fd)
	int fd = channel ? fcntl(channel->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
	if (channel && fd < 0) {
		error_system(error, errno, "duplicate the channel's fd");
		return NULL;
	}

	struct cq *cq = object_new(device->session, &cq_type, device->datapath->cq_size, error);
	if (!cq)
		return NULL;
	cq->verbs.context = &device->context;
	cq->verbs.cq_context = opts->cq_context;
	cq->verbs.channel = channel;
	if (channel)
		channel->refcnt++;
	pthread_mutex_init(&cq->verbs.mutex, NULL);
	deadline_cond_init(&cq->verbs.cond);
	cq->unforked = device->session->unforked;
	cq->device = device;
	cq->fd = -1;
	cq->loop_fd = -1;
	if (object_create_sending(&cq->object, REQUEST(CREATE_CQ, create_cq, wire), take_fd(&fd),
				  (channel ? 0U : 1U) + device->datapath->has_ring_fds, error) < 0)
		return NULL;
	return cq;
}

struct cq *cq_create(struct device *device, uint32_t entries, struct error *error)
{
	return create(device, entries, &(struct rbk_cq_opts){ 0 }, error);
}

static int read_options(struct rbk_session *session, struct rbk_cq_opts *opts,
			const struct rbk_cq_opts *given, struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_reserved(opts->reserved, error) < 0)
		return error_result(error);
	if (!opts->channel)
		return 0;
	if (object_check(session, opts->channel, &channel_type, "channel", error) < 0)
		return error_result(error);
	if (channel_of(opts->channel)->object.dead)
		return object_dead_error(&channel_of(opts->channel)->object, "channel", error);
	if (!opts->device || !*opts->device)
		opts->device = device_of(opts->channel->context)->info.name;
	return 0;
}

int rbk_cq_create(struct rbk_session *session, uint32_t entries, const struct rbk_cq_opts *opts,
		  struct ibv_cq **cq)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_cq_opts options;

	if (!entered || read_options(session, &options, opts, &error) < 0 ||
	    api_require(cq, "cq", &error) < 0)
		return api_fail(__func__, &error);

	struct device *device = device_open(session, options.device, &error);
	struct cq *created = device ? create(device, entries, &options, &error) : NULL;
	if (!created)
		return api_fail(__func__, &error);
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
	if (object_is_gone(result, &error) && cq->channel && channel_leave(self, &error) < 0)
		result = error_result(&error);
	if (object_is_gone(result, &error))
		object_free(&self->object);
	return api_result(__func__, result, &error);
}
