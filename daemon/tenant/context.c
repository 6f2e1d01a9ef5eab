#include "daemon/tenant/context.h"

#include <string.h>

#include "daemon/base/bytes.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/device/backend-wire.h"
#include "daemon/record/inheritance.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/datapath.h"
#include "daemon/tenant/object.h"

#define FDS_PER_CONTEXT 5
#define EVENTS_PER_TURN 64
#define WARNINGS_BURST 10

struct registry restored_contexts;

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
		object_report_event(context, &event);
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
	struct completion_counter *pending = context->closing;

	device_drop_context(context->dev.device);
	debt_repay(context->domain, context->debt);
	charge_refund(&context->charge);
	free(context);
	counter_done(pending);
}

struct context *context_ref(struct context *context)
{
	context->references++;
	return context;
}

void context_unref(struct context *context, struct completion_counter *pending)
{
	if (--context->references)
		return;
	record_drop(&context->slot);
	store_remove(context->dev.event_fd);
	store_remove(context->dev.fd);
	list_remove(&context->link);
	tally_closed_context(&context->domain->tally, &context->dev.traffic);
	loop_cancel(&context->watch);
	context->closing = counter_add(pending);
	job_submit(&context->job, &context->domain->destroy_queue, NULL, close_on_worker, closed);
}

void context_settle(struct context *context, struct charge *charge, int result, const char *kind)
{
	if (result == 0) {
		charge_refund(charge);
		return;
	}
	if (rate_limit_allows(&warnings, WARNINGS_BURST))
		log_warning("%s refused to destroy one %s of domain %s (%s); it counts against the "
			    "quota "
			    "until the domain holds nothing else there",
			    context->dev.device->name, kind, context->domain->name,
			    strerror(-result));
	if (charge->domain == context->domain)
		charge_leave_as_debt(charge, context->debt);
	else
		charge_refund(charge);
}

static void open_on_worker(struct job *job)
{
	struct context *context = container_of(job, struct context, job);

	context->open_result = context->dev.backend->open(&context->dev);
}

static int watch(struct context *context)
{
	context->watch = loop_watch(context->dev.event_fd, on_device_event, context);
	return context->watch ? 0 : -ENOMEM;
}

void context_save(struct context *context)
{
	State__Context state = STATE__CONTEXT__INIT;
	State__Domain domain;

	state.domain = domain_to_record(context->domain, &domain);
	state.device = context->dev.device->name;
	state.datapath = context->dev.backend->datapath;
	state.has_pds = true;
	state.driver = driver_info_to_wire(&context->dev.info);
	record_save(&context->slot,
		    &ENTRY(DEVICE_CONTEXT, device_context, &state, .id = context->id));
}

static void persist(struct context *context)
{
	if (context->dev.backend->survives_restart && record_is_kept() &&
	    store_put(STORE_CONTEXT, context->id, context->dev.fd))
		store_put(STORE_EVENTS, context->id, context->dev.event_fd);
	context_save(context);
}

static void opened(struct job *job)
{
	struct context *context = container_of(job, struct context, job);
	struct error error = { 0 };

	context->ready = context->open_result == 0;
	if (!context->ready)
		device_error(&error, context->dev.device, context->open_result, "open a context");
	else if (watch(context) < 0)
		error_no_memory(&error);

	if (error.code == RBK_OK)
		persist(context);
	else
		list_remove(&context->link);
	/* An adapter can run out of what only the direct path needs. The waiters choose again. */
	if (error.code == RBK_E_UNSUPPORTED && context->dev.backend->driver &&
	    context->domain->policy.datapath == RBK_DATAPATH_AUTO) {
		datapath_distrust(context->dev.device, "its direct path has stopped working",
				  &error);
		error.code = RBK_OK;
	}
	calls_resume(&context->waiters, error.code != RBK_OK ? &error : NULL);
	context_unref(context, NULL);
}

static struct context *context_new(struct domain *domain, struct device *device,
				   const struct backend *backend, uint64_t id, struct error *error)
{
	struct context *context =
		NEW_CHARGED(struct context, domain, COST([RESOURCE_FDS] = FDS_PER_CONTEXT), error);

	if (!context)
		return NULL;
	context->id = id ? id : id_next();
	context->dev = (struct dev_context){ backend, device, .fd = -1, .event_fd = -1 };
	device->contexts++;
	context->domain = domain;
	context->references = 1;
	list_init(&context->waiters);
	list_init(&context->programs_pds);
	list_append(&domain->contexts, &context->link);
	return context;
}

int context_open(struct call *call, struct device *device, const struct backend *backend)
{
	struct context *context =
		context_new(call->session->domain, device, backend, 0, &call->error);

	if (!context)
		return error_result(&call->error);
	job_submit(&context->job, &context->domain->work_queue, NULL, open_on_worker, opened);
	return call_wait(call, &context->waiters);
}

struct context *context_find(struct domain *domain, const struct device *device,
			     const struct backend *backend)
{
	list_for_each(struct context, context, &domain->contexts, link)
		if (context->dev.device == device && context->dev.backend == backend)
			return context;
	return NULL;
}

uint32_t context_max_send_depth(const struct context *context, enum ibv_qp_type type,
				const struct ibv_qp_cap *cap)
{
	const struct dev_context *dev = &context->dev;

	return dev->backend->max_send_depth ? dev->backend->max_send_depth(dev, type, cap)
					    : UINT32_MAX;
}

/* On the relay one thread makes all completions. */
uint32_t context_vectors(const struct context *context)
{
	const struct dev_context *dev = &context->dev;

	if (dev->backend->datapath != RBK_DATAPATH_DIRECT || !dev->device->verbs)
		return 1;
	return (uint32_t)MAX(dev->device->verbs->num_comp_vectors, 1);
}

Rbk__DeviceLimits context_limits(const struct context *context)
{
	static const struct ibv_qp_cap smallest = { .max_send_sge = 1 };
	Rbk__DeviceLimits limits = context->dev.device->limits;

	limits.max_queue_depth =
		MIN(limits.max_queue_depth, context_max_send_depth(context, IBV_QPT_RC, &smallest));
	limits.features &= context->dev.backend->features;
	return limits;
}

int context_check_feature(const struct context *context, uint32_t feature, struct error *error)
{
	static const char *const names[] = {
		[RBK_FEATURE_SRQ] = "SRQs",
		[RBK_FEATURE_UC] = "UC QPs",
		[RBK_FEATURE_UD] = "UD QPs and address handles",
		[RBK_FEATURE_MULTICAST] = "multicast groups",
	};
	const struct dev_context *dev = &context->dev;

	if (!(feature & ~(dev->device->limits.features & dev->backend->features)))
		return 0;
	return error_set(error, RBK_E_UNSUPPORTED, "device",
			 "%s has no %s%s; do without them, or use another device",
			 dev->device->name, names[feature],
			 dev->device->limits.features & feature ? " on this data path" : "");
}

static int inherit(struct context *context, const State__Context *state)
{
	struct driver_info *info = &context->dev.info;

	context->dev.fd = inheritance_take(STORE_CONTEXT, context->id);
	if (context->dev.fd < 0)
		return -ENOENT;
	context->dev.event_fd = inheritance_take(STORE_EVENTS, context->id);
	info->size =
		copy_bytes(info->bytes, sizeof(info->bytes), state->driver.data, state->driver.len);
	context->ready = true;
	context->handles = handles_list(&context->dev);
	return context->handles && context->dev.event_fd >= 0 ? 0 : -EIO;
}

struct context *context_restore(const struct restoring *restoring, struct device *device)
{
	const State__Context *state = restoring->entry->device_context;
	struct domain *domain = domain_restore(state->domain);
	uint64_t id = restoring->entry->id;
	struct context *context = NULL;
	const struct backend *backend;
	struct error unused;

	if (domain && device_choose_backend(device, (enum rbk_datapath)state->datapath, &backend,
					    &unused) == 0)
		context = context_new(domain, device, backend, id, &unused);
	domain_unref(domain);
	if (!context)
		return NULL;
	if (!backend->survives_restart)
		context->ready = backend->open(&context->dev) == 0;
	if ((backend->survives_restart && inherit(context, state) < 0) || !context->ready ||
	    watch(context) < 0 || registry_add(&restored_contexts, context, &id) < 0) {
		handles_sweep(context->handles);
		context_unref(context, NULL);
		return NULL;
	}
	context->slot = take_slot(restoring);
	return context;
}
