#include "daemon/tenant/save.h"

#include <string.h>

#include "daemon/device/backend-wire.h"
#include "daemon/queue/connection.h"
#include "daemon/queue/listener.h"
#include "daemon/record/store.h"
#include "daemon/region/mw.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"

#define DEVICES_SAVED_MAX 32

#define ENTRY(KIND, field, message)                                                                \
	((State__Entry){ PROTOBUF_C_MESSAGE_INIT(&state__entry__descriptor),                       \
			 .object_case = STATE__ENTRY__OBJECT_##KIND, .field = (message) })

static void save(record_slot *slot, State__Entry entry, uint64_t id, const struct session *session,
		 uint64_t origin, const struct context *context)
{
	if (!record_is_kept())
		return;
	entry.id = id;
	entry.session = session ? session->id : 0;
	entry.origin = origin;
	entry.context = context ? context->id : 0;
	record_save(slot, &entry);
}

/* For an object that a session has made in one of its PDs. */
static void save_in(record_slot *slot, State__Entry entry, uint64_t id, const struct session_pd *pd,
		    uint64_t origin)
{
	entry.pd = session_pd_wire_id(pd);
	save(slot, entry, id, pd->session, origin, pd->session_device->context);
}

static State__Domain *describe_domain(struct domain *domain, State__Domain *state)
{
	state__domain__init(state);
	state->uid = domain->uid;
	state->name = domain->name;
	if (domain->uid == NO_UID)
		state->definition = definition_number(&domain->definition);
	return state;
}

void save_context(struct context *context)
{
	State__Context state = STATE__CONTEXT__INIT;
	State__Domain domain;

	state.domain = describe_domain(context->domain, &domain);
	state.device = context->dev.device->name;
	state.datapath = context->dev.backend->datapath;
	state.has_pds = true;
	state.driver = driver_info_to_wire(&context->dev.info);
	save(&context->slot, ENTRY(DEVICE_CONTEXT, device_context, &state), context->id, NULL, 0,
	     NULL);
}

void save_pd(struct pd *pd)
{
	State__Pd state = STATE__PD__INIT;

	state.handle = pd->dev.handle;
	if (pd->name)
		state.name = pd->name;
	state.program = pd->program;
	state.is_default = !list_empty(&pd->program_link);
	save(&pd->slot, ENTRY(DEVICE_PD, device_pd, &state), pd->id, NULL, 0, pd->context);
}

void save_session_pd(struct session_pd *own)
{
	State__SessionPd state = STATE__SESSION_PD__INIT;
	State__Entry entry = ENTRY(SESSION_PD, session_pd, &state);

	state.name = own->name;
	state.is_default = session_pd_is_default(own);
	own->is_saved_with_pd = own->pd;
	entry.pd = own->pd ? own->pd->id : 0;
	save(&own->slot, entry, own->id, own->session, own->origin, own->session_device->context);
}

void save_session(struct session *session)
{
	const struct ucred *credentials = &session->identity.credentials;
	State__Session state = STATE__SESSION__INIT;
	uint64_t contexts[DEVICES_SAVED_MAX];
	char *names[DEVICES_SAVED_MAX];
	State__Domain domain;

	if (!session->domain || !record_is_kept())
		return;
	state.domain = describe_domain(session->domain, &domain);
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
	save(&session->slot, ENTRY(CLIENT, client, &state), session->id, NULL, 0, NULL);
}

void save_region(struct region *region)
{
	State__Region state = STATE__REGION__INIT;
	const struct memory *memory = &region->memory;
	State__Domain domain;

	state.domain = describe_domain(region->domain, &domain);
	state.uid = region->uid;
	if (region->name)
		state.name = region->name;
	state.offset = memory->offset;
	state.length = memory->length;
	state.page_size = memory->page_size;
	state.numa_node = memory->numa_node;
	state.imported = memory->imported;
	state.read_only = memory->read_only;
	state.frozen = memory->frozen;
	state.block_start = region->block.start;
	state.block_order = region->block.order;
	state.access = region->access;
	state.generation = region->generation;
	state.kept = region->kept;
	state.unclean = region->unclean;
	state.linger_ms = region->linger_ms;
	state.linger_deadline_ms = region->linger_deadline_ms;

	State__Entry entry = ENTRY(REGION, region, &state);
	entry.id = region->id;
	entry.session = region->creator;
	entry.origin = region->origin;
	if (record_is_kept())
		record_save(&region->slot, &entry);
}

void save_share(struct share *share)
{
	State__Share state = STATE__SHARE__INIT;

	state.region = share->region->id;
	state.domain = share->domain;
	state.uid_plus_one = share->uid + 1;
	if (share->guest)
		state.definition = definition_number(&share->guest->definition);
	state.writable = share->writable;
	save(&share->slot, ENTRY(SHARE, share, &state), share->region->id, NULL, 0, NULL);
}

static State__Registration *describe_registration(const struct registration *registration,
						  State__Registration *state)
{
	state__registration__init(state);
	state->region = registration->region->id;
	state->offset = registration->offset;
	state->length = registration->length;
	state->address = registration->address;
	state->access = registration->access;
	state->generation = registration->generation;
	state->handle = registration->mr.handle;
	state->lkey = registration->mr.lkey;
	state->rkey = registration->mr.rkey;
	state->program = registration->program;
	state->holder_died = registration->holder_died;
	state->is_moving = registration->move != NULL;
	return state;
}

void save_registration(struct registration *registration)
{
	State__Registration state;
	State__Entry entry =
		ENTRY(REGISTRATION, registration, describe_registration(registration, &state));

	entry.pd = registration->pd->id;
	save(&registration->slot, entry, registration->region->id, NULL, 0, registration->context);
}

void save_hold(struct hold *hold)
{
	State__Hold state = STATE__HOLD__INIT;
	State__Registration alias;

	state.region = hold->region->id;
	state.created = hold->created;
	state.exclusive = hold->exclusive;
	state.read_only = hold->read_only;
	state.no_keys = !hold->pd;
	if (state.no_keys) {
		save(&hold->slot, ENTRY(HOLD, hold, &state), hold->id, hold->session, hold->origin,
		     NULL);
		return;
	}
	state.told_generation = hold->registration->generation;
	if (hold->alias)
		state.alias = describe_registration(hold->alias, &alias);
	save_in(&hold->slot, ENTRY(HOLD, hold, &state), hold->id, hold->pd, hold->origin);
}

void save_window(struct window *window)
{
	State__Window state = STATE__WINDOW__INIT;
	State__Registration registration;

	state.hold = window->hold->id;
	state.access = window->access;
	state.deadline_ms = window->deadline_ms;
	state.registration = describe_registration(window->registration, &registration);
	save_in(&window->slot, ENTRY(WINDOW, window, &state), window->id, window->pd,
		window->origin);
}

bool save_deadline(struct window *window)
{
	const struct registration *registration = window->registration;
	const struct context *context = registration->context;
	struct keeper_deadline deadline = {
		.at_ms = window->deadline_ms,
		.context = context->id,
		.driver = context->dev.backend->driver_id,
		.handle = registration->mr.handle,
		.lkey = registration->mr.lkey,
	};

	/* On the relay the daemon's death ends the window. */
	if (!context->dev.backend->survives_restart)
		return true;
	window->stored_deadline = store_put_deadline(window->id, &deadline);
	return window->stored_deadline;
}

void save_mw(struct mw *mw)
{
	State__Mw state = STATE__MW__INIT;

	state.handle = mw->dev.handle;
	if (mw->context->dev.backend->survives_restart)
		save_in(&mw->slot, ENTRY(MW, mw, &state), mw->id, mw->pd, mw->origin);
}

void save_cq(struct cq *cq)
{
	State__Cq state = STATE__CQ__INIT;

	state.handle = cq->dev.handle;
	state.entries = cq->dev.entries;
	if (cq->session_device->context->dev.backend->survives_restart)
		save(&cq->slot, ENTRY(CQ, cq, &state), cq->dev.id, cq->session, cq->origin,
		     cq->session_device->context);
}

static ProtobufCBinaryData address_bytes(union netaddr *address)
{
	return (ProtobufCBinaryData){ sizeof(*address), (uint8_t *)address };
}

#define LIST_OF(name, array) (state.name = (array), state.n_##name = ARRAY_SIZE(array))

void save_qp(struct qp *qp)
{
	const struct rbk_private_data *peer_data = connection_peer_data(qp->connection);
	State__Qp state = STATE__QP__INIT;

	if (!qp_is_live(qp) || !qp->session_device->context->dev.backend->survives_restart)
		return;
#define X(field) qp->dev.cap.field,
	uint32_t caps[] = { CAP_FIELDS(X) };
#undef X
#define X(field) qp->tuning.field,
	int32_t tuning[] = { TUNING_FIELDS(X) };
#undef X
#define X(field) qp->peer.field,
	uint32_t peer[] = { PEER_FIELDS(X) };
#undef X
	LIST_OF(caps, caps);
	LIST_OF(tuning, tuning);
	LIST_OF(peer, peer);
	state.handle = qp->dev.handle;
	state.qpn = qp->dev.qpn;
	state.send_cq = qp->send_cq->dev.id;
	state.recv_cq = qp->recv_cq->dev.id;
	state.access = qp->access;
	state.psn = qp->psn;
	state.gid = (ProtobufCBinaryData){ sizeof(qp->tuning.gid.raw), qp->tuning.gid.raw };
	state.gid_type = qp->tuning.gid_type;
	state.gid_interface = qp->tuning.gid_interface;
	state.local_address = address_bytes(&qp->peer.local);
	state.peer_address = address_bytes(&qp->peer.address);
	state.connecting = qp->connecting;
	state.linked = peer_data != NULL;
	state.last_move = qp->last_move;
	if (peer_data)
		state.peer_data =
			(ProtobufCBinaryData){ peer_data->length, (uint8_t *)peer_data->bytes };
	save_in(&qp->slot, ENTRY(QP, qp, &state), qp->dev.id, qp->pd, qp->origin);
}

void save_listener(struct listener *listener)
{
	State__Listener state = STATE__LISTENER__INIT;

	state.address = address_bytes(&listener->cm->local);
	state.backlog = listener->backlog;
	state.every_device = listener->every_device;
	state.leaves_room = listener->leaves_room;
	state.for_pairing = listener->for_pairing;
	save(&listener->slot, ENTRY(LISTENER, listener, &state), listener->id, listener->session,
	     listener->origin, listener->context);
}
