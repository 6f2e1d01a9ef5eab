/* Creating and destroying CQs. */
#include "daemon/device/backend-wire.h"
#include "daemon/queue/qp.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/passed-fd.h"
#include "proto/text.h"

#define USERS_NAMED_MAX 8

static int open_device(struct call *call)
{
	return session_device_obtain(call, call->request->create_cq->device, call->state);
}

static int find_channel(struct call *call, const struct session_device *opened,
			struct channel **channel)
{
	uint64_t id = call->request->create_cq->channel;

	*channel = id ? object_find(call, &channel_type, id) : NULL;
	if (id && !*channel)
		return error_result(&call->error);
	if (id && (*channel)->object.device != opened)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "channel",
				 "the completion channel is on %s, and the CQ is to be on %s; "
				 "make a channel there",
				 (*channel)->object.device->name, opened->name);
	return 0;
}

static int check_and_charge(struct call *call)
{
	const Rbk__CreateCq *request = call->request->create_cq;
	struct session_device *opened = *(struct session_device **)call->state;
	const struct device *device = opened->context->dev.device;
	uint32_t last_vector = context_vectors(opened->context) - 1;
	struct channel *channel;

	if (cq_check_entries(device, request->entries, &call->error) < 0 ||
	    find_channel(call, opened, &channel) < 0)
		return error_result(&call->error);
	if (request->vector > last_vector)
		return error_limit(&call->error, RBK_E_DEVICE_LIMIT, "vector", request->vector,
				   last_vector, "vector is %u, and those of %s go from 0 to %u",
				   request->vector, device->name, last_vector);

	struct cq *cq = cq_new(call->session, opened, 0, request->entries, &call->error);
	if (!cq)
		return error_result(&call->error);
	cq->dev.vector = request->vector;
	if (channel) {
		cq_use_channel(cq, channel);
		cq->dev.channel_fd = call->passed->fd;
	}
	call->object = cq;
	return STEP_NEXT;
}

static int create(struct call *call)
{
	return cq_create(call->object, &call->error);
}

static int reply(struct call *call)
{
	struct cq *cq = call->object;
	struct cq_message message;
	struct wire_fds fds = { 0 };

	/* The device's fds are ours to close, also if the session has ended meanwhile. */
	if (cq->dev.notify_fd >= 0)
		fds.fd[fds.count++] = take_fd(&cq->dev.notify_fd);
	if (cq->dev.ring_fd >= 0)
		fds.fd[fds.count++] = take_fd(&cq->dev.ring_fd);
	if (object_created(call) == 0 &&
	    call_reply_with_fds(call, &REPLY(CQ, cq, cq_to_wire(&cq->dev, &message)), &fds) < 0)
		object_destroy(&cq->object, &call->pending);
	wire_fds_close(&fds);
	return STEP_LAST;
}

const struct handler create_cq_handler = {
	.steps = { STEP(open_device), STEP(check_and_charge), WORKER_STEP(create, reply) },
	.state_size = sizeof(struct session_device *),
};

static int find(struct call *call)
{
	return object_find_to_destroy(call, &cq_type, call->request->destroy_cq->id);
}

static int refuse_used(struct call *call, const struct cq *cq)
{
	char users[160] = "";
	size_t count = 0;

	session_for_each(struct qp, qp, cq->object.session, &qp_type) {
		char user[24];

		if ((qp->send_cq != cq && qp->recv_cq != cq) || ++count > USERS_NAMED_MAX)
			continue;
		snprintf(user, sizeof(user), "QP %u", qp->dev.qpn);
		text_append(users, sizeof(users), ", ", user);
	}
	return error_limit(&call->error, RBK_E_IN_USE, "cq", count, 0,
			   "the CQ is used by %s%s; destroy its QPs first",
			   count ? users : "a QP that is being made or destroyed",
			   count > USERS_NAMED_MAX ? " and more" : "");
}

static int destroy(struct call *call)
{
	struct cq *cq = call->object;

	if (cq->users)
		return refuse_used(call, cq);
	object_destroy(&cq->object, &call->pending);
	return STEP_NEXT;
}

const struct handler destroy_cq_handler = { .steps = { STEP(find), STEP(destroy) } };
