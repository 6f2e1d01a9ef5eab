#include "daemon/broker/context.h"

#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/shortage.h"
#include "daemon/broker/cq.h"
#include "daemon/broker/qp.h"
#include "daemon/restart/save.h"
#include "daemon/restart/store.h"

#define FDS_PER_CONTEXT 5
#define EVENTS_PER_TURN 64
#define WARNINGS_BURST 10

static struct rate_limit warnings;

static void on_device_event(int fd, short what, void *argument)
{
	struct context *context = argument;
	struct dev_event event;

	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		int result = context->dev.backend->next_event(&context->dev, &event);

		if (result < 0) {
			/* After any other failure the fd would stay readable for ever. */
			if (result != -EAGAIN)
				loop_cancel(&context->watch);
			return;
		}
		if (event.type == IBV_EVENT_CQ_ERR)
			cq_report_overrun(context, event.id);
		else
			qp_report_event(context, &event);
	}
}

static void close_on_worker(struct job *job)
{
	struct context *context = container_of(job, struct context, job);

	if (context->ready)
		context->dev.backend->close(&context->dev);
}

static void closed(struct job *job)
{
	struct context *context = container_of(job, struct context, job);
	struct barrier *barrier = context->closing;

	device_drop_context(context->dev.device);
	debt_repay(context->domain, context->debt);
	charge_refund(&context->charge);
	free(context);
	barrier_leave(barrier);
}

struct context *context_ref(struct context *context)
{
	context->references++;
	return context;
}

void context_unref(struct context *context, struct barrier *barrier)
{
	if (--context->references)
		return;
	record_drop(&context->slot);
	if (context->stored > 1)
		store_remove(STORE_EVENTS, context->id);
	if (context->stored)
		store_remove(STORE_CONTEXT, context->id);
	list_remove(&context->link);
	loop_cancel(&context->watch);
	context->closing = barrier_enter(barrier);
	job_submit(&context->job, &context->domain->lane, NULL, close_on_worker, closed);
}

void context_settle(struct context *context, struct charge *charge, int result, const char *kind)
{
	if (result == 0) {
		charge_refund(charge);
		return;
	}
	if (rate_limit_allows(&warnings, WARNINGS_BURST))
		log_warning(
			"%s refused to destroy a %s of domain %s (%s); it counts against the quota "
			"until the domain holds nothing else there",
			context->dev.device->name, kind, context->domain->name, strerror(-result));
	if (charge->domain == context->domain)
		charge_leave_as_debt(charge, context->debt);
	else
		charge_refund(charge);
}

static int open_on_worker(struct call *call)
{
	struct context *context = call->object;
	int result = context->dev.backend->open(&context->dev);

	return result < 0
		       ? device_error(&call->error, context->dev.device, result, "open a context")
		       : 0;
}

int context_watch(struct context *context)
{
	context->watch = loop_watch(context->dev.event_fd, on_device_event, context);
	return context->watch ? 0 : -ENOMEM;
}

static void persist(struct context *context)
{
	if (context->dev.backend->list_handles && record_is_kept()) {
		context->stored = store_put(STORE_CONTEXT, context->id, context->dev.fd);
		context->stored += context->stored &&
				   store_put(STORE_EVENTS, context->id, context->dev.event_fd);
	}
	save_context(context);
}

static void opened(struct call *call)
{
	struct context *context = call->object;

	context->ready = !call_failed(call);
	if (context->ready && context_watch(context) < 0)
		error_no_memory(&call->error);
	if (!call_failed(call))
		persist(context);

	struct error failure = call->error;
	if (failure.code != RBK_OK)
		list_remove(&context->link);
	calls_resume(&context->waiters, failure.code != RBK_OK ? &failure : NULL);
	context_unref(context, NULL);
}

struct context *context_new(struct domain *domain, struct device *device,
			    const struct backend *backend, uint64_t id, struct error *error)
{
	struct context *context = calloc(1, sizeof(*context));

	if (!context) {
		error_no_memory(error);
		return NULL;
	}
	if (charge_take(&context->charge, domain, COST([RESOURCE_FDS] = FDS_PER_CONTEXT), error) <
	    0) {
		free(context);
		return NULL;
	}
	context->id = id ? id : id_next();
	context->dev = (struct dev_context){ backend, device, .fd = -1, .event_fd = -1 };
	device->contexts++;
	context->domain = domain;
	context->references = 1;
	list_init(&context->waiters);
	list_append(&domain->contexts, &context->link);
	return context;
}

static int context_open(struct call *call, struct device *device, const struct backend *backend)
{
	struct context *context =
		context_new(call->session->domain, device, backend, 0, &call->error);

	if (!context)
		return error_result(&call->error);
	call->object = context;
	call_run(call, NULL, open_on_worker, opened);
	return call_wait(call, &context->waiters);
}

struct attachment *attachment_new(struct session *session, struct context *context,
				  struct error *error)
{
	struct attachment *attachment = calloc(1, sizeof(*attachment));

	if (!attachment) {
		error_no_memory(error);
		return NULL;
	}
	attachment->dev.context = &context->dev;

	int result =
		charge_take(&attachment->charge, context->domain, COST([RESOURCE_FDS] = 1), error);
	if (result == 0 && (result = context->dev.backend->attach(&attachment->dev)) < 0)
		device_error(error, context->dev.device, result, "serve a session");
	if (result) {
		charge_refund(&attachment->charge);
		free(attachment);
		return NULL;
	}
	attachment->context = context_ref(context);
	list_append(&session->attachments, &attachment->link);
	return attachment;
}

struct attachment *attachment_find(struct session *session, const struct device *device)
{
	list_for_each(struct attachment, attachment, &session->attachments, link)
		if (attachment->context->dev.device == device)
			return attachment;
	return NULL;
}

static struct context *find_context(struct domain *domain, const struct device *device,
				    const struct backend *backend)
{
	list_for_each(struct context, context, &domain->contexts, link)
		if (context->dev.device == device && context->dev.backend == backend)
			return context;
	return NULL;
}

int attachment_obtain(struct call *call, const char *name, struct attachment **result)
{
	struct session *session = call->session;
	const struct backend *backend;
	struct device *device;

	if (session_find_device(session, name, &device, &call->error) < 0)
		return error_result(&call->error);
	*result = attachment_find(session, device);
	if (*result)
		return 0;

	if (device_choose_backend(device, session->domain->policy.datapath, &backend,
				  &call->error) < 0)
		return error_result(&call->error);
	if (session->require_direct && backend->datapath != RBK_DATAPATH_DIRECT)
		return error_set(&call->error, RBK_E_DATAPATH, "datapath",
				 "the session insists on the direct path, and domain %s gets the "
				 "relay on %s",
				 session->domain->name, device->name);

	struct context *context = find_context(session->domain, device, backend);
	if (!context)
		return context_open(call, device, backend);
	if (!context->ready)
		return call_wait(call, &context->waiters);
	*result = attachment_new(session, context, &call->error);
	if (!*result)
		return error_result(&call->error);
	save_session(session);
	return 0;
}

void attachment_destroy(struct attachment *attachment, struct barrier *barrier)
{
	attachment->context->dev.backend->detach(&attachment->dev);
	list_remove(&attachment->link);
	context_unref(attachment->context, barrier);
	charge_refund(&attachment->charge);
	free(attachment);
}

void limits_to_wire(const struct device_limits *limits, Rbk__DeviceLimits *wire)
{
	rbk__device_limits__init(wire);
	wire->access = limits->access;
	wire->max_queue_depth = limits->max_queue_depth;
	wire->max_sge = limits->max_sge;
	wire->max_inline = limits->max_inline;
	wire->max_cq_entries = limits->max_cq_entries;
	wire->max_read_depth = limits->max_read_depth;
	wire->max_region_length = limits->max_region_length;
	wire->max_message_length = limits->max_message_length;
	wire->gid_count = limits->gid_count;
	wire->pkey_count = limits->pkey_count;
}

int handle_open_device(struct call *call)
{
	const char *name = call->request->open_device->device;
	struct attachment *attachment = NULL;
	struct device *device;
	union netaddr address;

	if (session_find_device(call->session, name, &device, &call->error) < 0)
		return error_result(&call->error);

	/* A device may well have no address. */
	int result = device->ops->query_address(device, AF_INET, &address);
	if (is_shortage(-result))
		return device_error(&call->error, device, result, "find its address");
	result = attachment_obtain(call, name, &attachment);
	if (result)
		return result;

	const struct dev_context *context = &attachment->context->dev;
	struct netaddr_text host = netaddr_format_host(&address);
	Rbk__Device reply = RBK__DEVICE__INIT;
	Rbk__DeviceLimits limits;

	limits_to_wire(&device->limits, &limits);
	reply.name = device->name;
	reply.backend = (char *)context->backend->name;
	reply.datapath = (Rbk__Datapath)context->backend->datapath;
	reply.port = device->port;
	reply.address = host.text;
	reply.limits = &limits;
	reply.pd_handle = context->pd_handle;
	CALL_REPLY(call, attachment->dev.fd, DEVICE, device, &reply);
	return 0;
}
