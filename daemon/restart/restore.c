#include "daemon/restart/restore.h"

#include "daemon/device/adapter.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/domain-end.h"
#include "daemon/region/file.h"
#include "daemon/region/region-end.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/server/client.h"
#include "daemon/server/sockets.h"
#include "daemon/tenant/created-domain.h"
#include "daemon/tenant/named-domains.h"
#include "daemon/tenant/session-end.h"

static const struct restore_hooks *hooks;

static bool restore_context(const struct restoring *restoring)
{
	const State__Context *state = restoring->entry->device_context;
	struct context *context = NULL;
	struct device *device;
	struct error unused;

	if (*state->device && hooks->find_device(state->device, &device, &unused) == 0)
		context = context_restore(restoring, device);
	if (context && !state->has_pds)
		pd_restore_only(context, context->handles, state->pd_handle);
	return context;
}

/* What is not an object of a session. */
static bool (*const restorers[])(const struct restoring *) = {
	[STATE__ENTRY__OBJECT_DEFINITION] = named_domain_restore,
	[STATE__ENTRY__OBJECT_PART] = created_domain_restore,
	[STATE__ENTRY__OBJECT_DEVICE_CONTEXT] = restore_context,
	[STATE__ENTRY__OBJECT_DEVICE_PD] = pd_restore,
	[STATE__ENTRY__OBJECT_CLIENT] = client_restore,
	[STATE__ENTRY__OBJECT_REGION] = region_restore,
	[STATE__ENTRY__OBJECT_FILE] = file_restore,
	[STATE__ENTRY__OBJECT_SHARE] = share_restore,
	[STATE__ENTRY__OBJECT_REGISTRATION] = registration_restore,
};

static bool restore_entry(struct loaded_entry *loaded)
{
	const State__Entry *entry = loaded->entry;
	struct context *context = registry_find(&restored_contexts, entry->context);
	struct restoring restoring = {
		.entry = entry,
		.slot = &loaded->slot,
		.session = registry_find(&sessions, entry->session),
		.context = context,
		.handles = context ? context->handles : NULL,
		.allow_time = hooks->allow_time,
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
	registry_for_each(struct context, context, &restored_contexts) {
		registry_remove(&restored_contexts, context->id);
		context_unref(context, NULL);
	}
}

void restore_all(const struct restore_hooks *given)
{
	struct loaded_record loaded;
	struct error reason;
	size_t restored = 0;
	size_t swept = 0;

	hooks = given;
	error_set(&reason, RBK_E_SESSION_LOST, NULL,
		  "the daemon restarted, and could not keep this session");
	record_open(inheritance_take(STORE_STATE, 0), &loaded);
	/* What was granted stays granted, whatever the limits now are. */
	quota_enforce(false);
	for (size_t i = 0; i < loaded.count; i++) {
		errno = 0;
		if (restore_entry(&loaded.entries[i]))
			restored++;
		else if (record_outlasts_a_stop(loaded.entries[i].entry))
			record_exit_if_short_of_memory();
	}
	regions_recover();
	quota_enforce(true);

	/* The entries go first: the kernel is about to give their handles out again. */
	size_t recorded = loaded.count;
	record_finish_loading(&loaded);
	registry_for_each(struct context, context, &restored_contexts)
		swept += handles_sweep(context->handles);
	drop_unclaimed(&reason);
	settle(&reason);
	created_domains_start(&(struct domain_hooks){ sockets_add, sockets_remove, domain_empty });
	if (record_epoch() > 1)
		log_info("took over %zu of %zu recorded objects, and destroyed %zu that had no "
			 "record",
			 restored, recorded, swept);
}
