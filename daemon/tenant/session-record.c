/* A session's entry in the state record. */
#include <string.h>

#include "daemon/tenant/object.h"

#define DEVICES_SAVED_MAX 32

void session_save(struct session *session)
{
	const struct ucred *credentials = &session->identity.credentials;
	State__Session state = STATE__SESSION__INIT;
	uint64_t contexts[DEVICES_SAVED_MAX];
	char *names[DEVICES_SAVED_MAX];
	State__Domain domain;

	if (!session->domain || session->role == ROLE_MONITOR)
		return;
	state.domain = domain_to_record(session->domain, &domain);
	state.pid = (uint32_t)credentials->pid;
	state.uid = credentials->uid;
	state.gid = credentials->gid;
	state.admin = session->admin;
	state.device = session->device;
	state.device_is_implied = session->device_is_implied;
	state.require_direct = session->require_direct;
	state.drivers = session->drivers;
	state.pd_name = session->pd_name;
	state.program = session->program;
	state.started_ms = session->started_ms;
	state.goodbye = session->goodbye_id;
	state.delete_request = session->delete_request;
	state.deleted_region = session->deleted_region;
	state.contexts = contexts;
	state.ending = session->ending || list_length(&session->devices) > ARRAY_SIZE(contexts);
	state.former_names = names;
	list_for_each(struct session_device, session_device, &session->devices, link) {
		if (state.n_contexts == ARRAY_SIZE(contexts))
			break;
		names[state.n_contexts] = session_device->name;
		contexts[state.n_contexts++] = session_device->context->id;
		if (strcmp(session_device->name, session_device->context->dev.device->name) != 0)
			state.n_former_names = state.n_contexts;
	}
	record_save(&session->slot, &ENTRY(CLIENT, client, &state, .id = session->id));
}

static bool restore_devices(struct session *session, const State__Session *state)
{
	struct error unused;
	bool all = true;

	for (size_t i = 0; i < state->n_contexts; i++) {
		struct context *context = registry_find(&restored_contexts, state->contexts[i]);
		struct session_device *device =
			context && context->domain == session->domain
				? session_device_new(session, context, &unused)
				: NULL;

		if (device && i < state->n_former_names)
			copy_string(device->name, sizeof(device->name), state->former_names[i]);
		all &= device != NULL;
	}
	return all;
}

void session_restore(struct session *session, const struct restoring *restoring)
{
	const State__Session *state = restoring->entry->client;
	struct error unused;

	if (!session->admin)
		session_charge(session, session->domain, &unused);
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
	session->restore_failed |= !restore_devices(session, state) || state->ending;
	session->slot = take_slot(restoring);

	Rbk__Event event = RBK__EVENT__INIT;
	event.kind = RBK__EVENT__KIND__RESTARTED;
	event.epoch = record_epoch();
	if (!session->restore_failed)
		session_send_event(session, &event);
}
