#include "daemon/restart/restore.h"

#include <string.h>

#include "daemon/device/adapter.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/file.h"
#include "daemon/region/region-end.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/server/client.h"
#include "daemon/service/hotplug.h"
#include "daemon/service/notify.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/named-domains.h"
#include "daemon/tenant/session-end.h"
#include "proto/text.h"

/* A context, with a reference that lasts until all is restored. */
struct adopted {
	struct context *context;
	struct handles *handles;
};

static struct registry adopted_contexts;

static bool restore_definition(const struct restoring *restoring)
{
	struct definition recorded;
	struct error unused;

	if (name_check(restoring->entry->definition->name, "domain", &unused) < 0)
		return false;
	definition_read(&recorded, restoring->entry);
	recorded.slot = *restoring->slot;
	return named_domain_restore(&recorded, admission_config()) && take_slot(restoring);
}

static int inherit_context(struct context *context, struct adopted *adopted,
			   const State__Context *state)
{
	struct driver_info *info = &context->dev.info;

	context->dev.fd = inheritance_take(STORE_CONTEXT, context->id);
	if (context->dev.fd < 0)
		return -ENOENT;
	context->dev.event_fd = inheritance_take(STORE_EVENTS, context->id);
	info->size = MIN(state->driver.len, sizeof(info->bytes));
	if (info->size)
		memcpy(info->bytes, state->driver.data, info->size);
	context->ready = true;
	adopted->handles = handles_list(&context->dev);
	return adopted->handles && context->dev.event_fd >= 0 ? 0 : -EIO;
}

static int reopen_context(struct context *context)
{
	int result = context->dev.backend->open(&context->dev);

	context->ready = result == 0;
	return result;
}

static bool restore_context(const struct restoring *restoring)
{
	const State__Context *state = restoring->entry->device_context;
	struct domain *domain = domain_restore(state->domain);
	struct adopted *adopted = calloc(1, sizeof(*adopted));
	uint64_t id = restoring->entry->id;
	const struct backend *backend;
	struct device *device;
	struct error error;

	if (domain && adopted && *state->device &&
	    hotplug_find_recorded(state->device, &device, &error) == 0 &&
	    device_choose_backend(device, (enum rbk_datapath)state->datapath, &backend, &error) ==
		    0)
		adopted->context = context_new(domain, device, backend, id, &error);
	domain_unref(domain);

	struct context *context = adopted ? adopted->context : NULL;
	if (context &&
	    (context->dev.backend->survives_restart ? inherit_context(context, adopted, state)
						    : reopen_context(context)) == 0 &&
	    context_watch(context) == 0 && registry_add(&adopted_contexts, adopted, &id) == 0) {
		context->slot = take_slot(restoring);
		if (!state->has_pds)
			pd_restore_only(context, adopted->handles, state->pd_handle);
		return true;
	}
	if (context) {
		handles_sweep(adopted->handles);
		context_unref(context, NULL);
	}
	free(adopted);
	return false;
}

static bool attach_all(struct session *session, const State__Session *state)
{
	struct error unused;
	bool all = true;

	for (size_t i = 0; i < state->n_contexts; i++) {
		const struct adopted *adopted =
			registry_find(&adopted_contexts, state->contexts[i]);
		struct session_device *session_device =
			adopted && adopted->context->domain == session->domain
				? session_device_new(session, adopted->context, &unused)
				: NULL;

		if (session_device && i < state->n_former_names)
			copy_string(session_device->name, sizeof(session_device->name),
				    state->former_names[i]);
		all &= session_device != NULL;
	}
	return all;
}

/* A session that cannot go on is restored too, so that its objects end in the usual order. */
static bool restore_session(const struct restoring *restoring)
{
	const State__Session *state = restoring->entry->client;
	struct ucred credentials = { (pid_t)state->pid, state->uid, state->gid };
	struct domain *domain = domain_restore(state->domain);
	struct session *session =
		domain ? client_resume(restoring->entry->id, &credentials, state->admin) : NULL;
	struct error unused;

	if (!session) {
		domain_unref(domain);
		return false;
	}
	session->domain = domain;
	if (!session->admin)
		session_charge(session, domain, &unused);
	copy_string(session->device, sizeof(session->device), state->device);
	session->device_is_implied = state->device_is_implied;
	session->require_direct = state->require_direct;
	session->drivers = state->drivers;
	copy_string(session->pd_name, sizeof(session->pd_name), state->pd_name);
	session->program = state->program;
	session->started_ms = state->started_ms;
	session->goodbye_id = state->goodbye;
	session->delete_request = state->delete_request;
	session->deleted_region = state->deleted_region;
	session->restored = session->is_resumable = true;
	session->restore_failed |= !attach_all(session, state) || state->ending;
	session->slot = take_slot(restoring);

	Rbk__Event event = RBK__EVENT__INIT;
	event.kind = RBK__EVENT__KIND__RESTARTED;
	event.epoch = record_epoch();
	if (!session->restore_failed)
		session_send_event(session, &event);
	return true;
}

/* What is not an object of a session. */
static bool (*const restorers[])(const struct restoring *) = {
	[STATE__ENTRY__OBJECT_DEFINITION] = restore_definition,
	[STATE__ENTRY__OBJECT_DEVICE_CONTEXT] = restore_context,
	[STATE__ENTRY__OBJECT_DEVICE_PD] = pd_restore,
	[STATE__ENTRY__OBJECT_CLIENT] = restore_session,
	[STATE__ENTRY__OBJECT_REGION] = region_restore,
	[STATE__ENTRY__OBJECT_FILE] = file_restore,
	[STATE__ENTRY__OBJECT_SHARE] = share_restore,
	[STATE__ENTRY__OBJECT_REGISTRATION] = registration_restore,
};

static bool restore_entry(struct loaded_entry *loaded)
{
	const State__Entry *entry = loaded->entry;
	const struct adopted *adopted = registry_find(&adopted_contexts, entry->context);
	struct restoring restoring = {
		.entry = entry,
		.slot = &loaded->slot,
		.session = registry_find(&sessions, entry->session),
		.context = adopted ? adopted->context : NULL,
		.handles = adopted ? adopted->handles : NULL,
		.allow_time = notify_needs_time,
	};

	if (restoring.session && restoring.context)
		restoring.session_device =
			session_device_find(restoring.session, restoring.context->dev.device);
	if (restoring.session_device && restoring.session_device->context != restoring.context)
		restoring.session_device = NULL;
	if (!entry->id || entry->id > record_inherited_ids())
		return false;
	if ((size_t)entry->object_case < ARRAY_SIZE(restorers) && restorers[entry->object_case])
		return restorers[entry->object_case](&restoring);
	return object_restore(&restoring);
}

/* Clients may hold these contexts too, so closing them would leave their rkeys working. */
static void empty_unknown_contexts(void)
{
	struct dev_context context = { 0 };
	uint64_t id;

	while ((context.fd = inheritance_take_any(STORE_CONTEXT, &id)) >= 0) {
		/* The kernel refuses the commands of another driver. */
		for (size_t i = 0; (context.backend = adapters_direct_backend(i)); i++)
			handles_sweep(handles_list(&context));
		store_remove(context.fd);
		close(context.fd);
	}
}

static void drop_unclaimed(const struct error *reason)
{
	uint64_t id;
	int fd;

	empty_unknown_contexts();
	while ((fd = inheritance_take_any(STORE_SESSION, &id)) >= 0) {
		store_remove(fd);
		client_dismiss(fd, reason);
	}
	inheritance_drop_rest();
}

static void settle(const struct error *reason)
{
	registrations_destroy_discarded();
	registry_for_each(struct session, session, &sessions) {
		if (session->restore_failed)
			session_end(session, reason);
		else
			session->ops->load_changed(session);
	}
	registry_for_each(struct region, region, &regions) {
		unheld_settle(region);
		region_collect(region, NULL);
	}
	named_domains_settle();
	pds_settle();
	registry_for_each(struct adopted, adopted, &adopted_contexts) {
		registry_remove(&adopted_contexts, adopted->context->id);
		context_unref(adopted->context, NULL);
		free(adopted);
	}
}

void restore_all(void)
{
	struct loaded_record loaded;
	struct error reason;
	size_t restored = 0;
	size_t swept = 0;

	error_set(&reason, RBK_E_SESSION_LOST, NULL,
		  "the daemon restarted, and could not keep this session");
	record_open(inheritance_take(STORE_STATE, 0), &loaded);
	/* What was granted stays granted, whatever the limits now are. */
	quota_enforce(false);
	for (size_t i = 0; i < loaded.count; i++)
		restored += restore_entry(&loaded.entries[i]);
	regions_recover();
	quota_enforce(true);

	/* The entries go first: the kernel is about to give their handles out again. */
	size_t recorded = loaded.count;
	record_finish_loading(&loaded);
	registry_for_each(struct adopted, adopted, &adopted_contexts)
		swept += handles_sweep(adopted->handles);
	drop_unclaimed(&reason);
	settle(&reason);
	if (record_epoch() > 1)
		log_info("took over %zu of %zu recorded objects, and destroyed %zu that had no "
			 "record",
			 restored, recorded, swept);
}
