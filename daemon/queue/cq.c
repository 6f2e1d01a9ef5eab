#include "daemon/queue/cq.h"

#include <inttypes.h>

#include "daemon/device/backend-wire.h"
#include "daemon/device/memlock.h"
#include "daemon/queue/qp.h"
#include "daemon/tenant/save.h"
#include "proto/text.h"

#define CQ_ENTRY_SIZE 64
#define USERS_NAMED_MAX 8

struct registry cqs;

uint64_t queue_memory(uint32_t entries, uint32_t entry_size)
{
	return power_of_two_from((uint64_t)entries + 1) * power_of_two_from(entry_size) +
	       base_page_size();
}

int queue_error(struct error *error, uint64_t bytes, const struct device *device, int result,
		const char *action)
{
	/* An adapter's rings are pinned. */
	if (memlock_explain(result, bytes, error) < 0)
		return error_result(error);
	return device_error(error, device, result, action);
}

static void cq_free(struct cq *cq)
{
	registry_remove(&cqs, cq->dev.id);
	context_settle(cq->session_device->context, &cq->charge, cq->result, "CQ");
	free(cq);
}

struct cq *cq_new(struct session *session, struct session_device *session_device, uint64_t id,
		  uint32_t entries, struct error *error)
{
	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq || registry_add(&cqs, cq, &id) < 0) {
		free(cq);
		error_no_memory(error);
		return NULL;
	}
	cq->dev = (struct dev_cq){ .id = id, .entries = entries, .notify_fd = -1, .ring_fd = -1 };
	cq->session = session;
	cq->session_device = session_device;
	list_init(&cq->link);
	if (charge_take(&cq->charge, session->domain,
			COST([RESOURCE_CQS] = 1, [RESOURCE_FDS] = 1,
			     [RESOURCE_MAPPINGS] =
				     session_device->context->dev.backend->mappings_per_cq,
			     [RESOURCE_QUEUE_MEMORY] = queue_memory(entries, CQ_ENTRY_SIZE)),
			error) == 0)
		return cq;
	cq_free(cq);
	return NULL;
}

int cq_find(struct call *call, uint64_t id, struct cq **cq)
{
	*cq = registry_find(&cqs, id);
	if (!*cq || (*cq)->session != call->session || list_empty(&(*cq)->link))
		return call_bad_handle(call, "CQ", id);
	return 0;
}

static int create_on_worker(struct call *call)
{
	struct cq *cq = call->object;
	struct dev_context *context = cq->session_device->dev.context;
	int result = context->backend->create_cq(&cq->session_device->dev, &cq->dev);

	return result < 0 ? queue_error(&call->error, queue_memory(cq->dev.entries, CQ_ENTRY_SIZE),
					context->device, result, "create a CQ")
			  : 0;
}

static void created(struct call *call)
{
	struct cq *cq = call->object;
	struct cq_message reply;

	if (call_failed(call)) {
		cq_free(cq);
		return;
	}
	list_append(&call->session->cqs, &cq->link);
	save_cq(cq);

	struct wire_fds fds = { 1U + (cq->dev.ring_fd >= 0),
				{ take_fd(&cq->dev.notify_fd), cq->dev.ring_fd } };
	call_reply_with_fds(call, &REPLY(CQ, cq, cq_to_wire(&cq->dev, &reply)), &fds);
	close_fd(&fds.fd[0]);
	close_fd(&cq->dev.ring_fd);
	if (call_failed(call))
		cq_destroy(cq, &call->pending);
}

int handle_create_cq(struct call *call)
{
	const Rbk__CreateCq *request = call->request->create_cq;
	struct session_device *session_device = NULL;
	int result = session_device_obtain(call, request->device, &session_device);

	if (result)
		return result;

	const struct device *device = session_device->context->dev.device;
	uint32_t limit = device->limits.max_cq_entries;
	if (!request->entries || request->entries > limit)
		return error_limit(&call->error,
				   request->entries ? RBK_E_DEVICE_LIMIT : RBK_E_INVALID_ARGUMENT,
				   "entries", request->entries, limit,
				   "entries is %u, and a CQ on %s has from 1 to %u",
				   request->entries, device->name, limit);

	struct cq *cq = cq_new(call->session, session_device, 0, request->entries, &call->error);
	if (!cq)
		return error_result(&call->error);
	cq->origin = call->id;
	call->object = cq;
	call_run(call, NULL, create_on_worker, created);
	return 0;
}

static void destroy_on_worker(struct job *job)
{
	struct cq *cq = container_of(job, struct cq, job);

	cq->result = cq->session_device->dev.context->backend->destroy_cq(&cq->session_device->dev,
									  &cq->dev);
}

static void destroyed(struct job *job)
{
	struct cq *cq = container_of(job, struct cq, job);
	struct completion_counter *pending = cq->pending;
	int result = cq->result;

	cq_free(cq);
	counter_done_with(pending, result);
}

void cq_destroy(struct cq *cq, struct completion_counter *pending)
{
	record_drop(&cq->slot);
	list_remove(&cq->link);
	cq->pending = counter_add(pending);
	job_submit(&cq->job, &cq->session->domain->destroy_queue, NULL, destroy_on_worker,
		   destroyed);
}

static int refuse_used(struct call *call, const struct cq *cq)
{
	char users[160] = "";
	size_t count = 0;

	list_for_each(struct qp, qp, &cq->session->qps, link) {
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

int handle_destroy_cq(struct call *call)
{
	struct cq *cq;

	if (cq_find(call, call->request->destroy_cq->id, &cq) < 0)
		return error_result(&call->error);
	if (cq->users)
		return refuse_used(call, cq);
	cq_destroy(cq, &call->pending);
	return 0;
}

void cq_report_overrun(const struct context *context, uint64_t id)
{
	struct cq *cq = registry_find(&cqs, id);
	struct error error;

	/*
	 * The device reports each lost completion; once is enough, and bounds the session's queue.
	 */
	if (!cq || cq->session_device->context != context || list_empty(&cq->link) || cq->overrun)
		return;
	cq->overrun = true;
	error_limit(&error, RBK_E_CQ_OVERRUN, "entries", 0, cq->dev.entries,
		    "a CQ of %u entries overran, and completions were lost", cq->dev.entries);
	session_notify(cq->session, RBK__EVENT__KIND__CQ_ERROR, id, &error);
}
