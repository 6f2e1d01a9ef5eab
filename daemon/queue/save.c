#include "daemon/queue/save.h"

#include <string.h>

#include "daemon/device/backend-wire.h"
#include "daemon/queue/connection.h"
#include "daemon/queue/listener.h"
#include "daemon/record/store.h"
#include "daemon/region/mw.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"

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
