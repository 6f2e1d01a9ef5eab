/* Creating and destroying CQs. */
#include "daemon/device/backend-wire.h"
#include "daemon/queue/qp.h"
#include "daemon/requests/handlers.h"
#include "proto/text.h"

#define USERS_NAMED_MAX 8

static int open_device(struct call *call)
{
	return session_device_obtain(call, call->request->create_cq->device, call->state);
}

static int check_and_charge(struct call *call)
{
	struct session_device *opened = *(struct session_device **)call->state;
	const struct device *device = opened->context->dev.device;
	uint32_t entries = call->request->create_cq->entries;
	uint32_t limit = device->limits.max_cq_entries;

	if (!entries || entries > limit)
		return error_limit(&call->error,
				   entries ? RBK_E_DEVICE_LIMIT : RBK_E_INVALID_ARGUMENT, "entries",
				   entries, limit, "entries is %u, and a CQ on %s has from 1 to %u",
				   entries, device->name, limit);
	call->object = cq_new(call->session, opened, 0, entries, &call->error);
	return call->object ? STEP_NEXT : error_result(&call->error);
}

static int create(struct call *call)
{
	return cq_create(call->object, &call->error);
}

static int reply(struct call *call)
{
	struct cq *cq = call->object;
	struct cq_message message;
	unsigned int fd_count = 1U + (cq->dev.ring_fd >= 0);

	/* The device's fds are ours to close, also if the session has ended meanwhile. */
	struct wire_fds fds = { fd_count,
				{ take_fd(&cq->dev.notify_fd), take_fd(&cq->dev.ring_fd) } };
	if (object_created(call) == 0 &&
	    call_reply_with_fds(call, &REPLY(CQ, cq, cq_to_wire(&cq->dev, &message)), &fds) < 0)
		object_destroy(&cq->object, &call->pending);
	close_fd(&fds.fd[0]);
	close_fd(&fds.fd[1]);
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
