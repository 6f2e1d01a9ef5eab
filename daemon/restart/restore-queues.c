/* Restoring the objects of a direct path, which the kernel has kept, and the listeners. */
#include <string.h>

#include "daemon/queue/connection.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/qp-state.h"
#include "daemon/queue/save.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/mw.h"
#include "daemon/region/unheld.h"
#include "daemon/restart/restore.h"

/* The handle is claimed only once its object is made, so that a failure leaves it to the sweep. */
static bool is_free(const struct restoring *restoring, enum handle_kind kind, uint32_t handle)
{
	return restoring->session_device && handles_offer(restoring->handles, kind, handle);
}

static bool tell_lost(const struct restoring *restoring, Rbk__Event__Kind kind, const char *what)
{
	struct error reason;

	error_set(&reason, RBK_E_RESTARTED, NULL,
		  "the %s did not survive the daemon's restart; destroy it, and make another",
		  what);
	if (restoring->session)
		session_notify(restoring->session, kind, restoring->entry->id, &reason);
	return false;
}

bool restore_mw(const struct restoring *restoring)
{
	uint32_t handle = restoring->entry->mw->handle;
	struct error unused;
	struct session_pd *pd = restored_session_pd(restoring);
	struct mw *mw = pd && is_free(restoring, HANDLE_MW, handle)
				? mw_new(pd, restoring->entry->id, &unused)
				: NULL;

	if (!mw)
		return false;
	handles_claim(restoring->handles, HANDLE_MW, handle);
	mw->dev.handle = handle;
	mw->origin = restoring->entry->origin;
	mw->slot = take_slot(restoring);
	list_append(&mw->session->mws, &mw->link);
	return true;
}

static void read_address(union netaddr *address, const ProtobufCBinaryData *bytes)
{
	union netaddr stored = { 0 };

	if (bytes->len)
		memcpy(&stored, bytes->data, MIN(bytes->len, sizeof(stored)));
	netaddr_from_socket(address, &stored.any);
}

/* Takes the next number of a list, in which a later release may have more and an earlier fewer. */
#define NEXT(to, list) ((to) = at < state->n_##list ? (__typeof__(to))state->list[at] : (to), at++);

static struct ibv_qp_cap read_caps(const State__Qp *state)
{
	struct ibv_qp_cap cap = { 0 };
	size_t at = 0;

#define X(field) NEXT(cap.field, caps)
	CAP_FIELDS(X)
#undef X
	return cap;
}

static void read_settings(struct qp *qp, const State__Qp *state)
{
	size_t at = 0;

#define X(field) NEXT(qp->tuning.field, tuning)
	TUNING_FIELDS(X)
#undef X
	at = 0;
#define X(field) NEXT(qp->peer.field, peer)
	PEER_FIELDS(X)
#undef X
	if (state->gid.len == sizeof(qp->tuning.gid.raw))
		memcpy(qp->tuning.gid.raw, state->gid.data, state->gid.len);
	qp->tuning.gid_type = state->gid_type;
	qp->tuning.gid_interface = state->gid_interface;
	read_address(&qp->peer.local, &state->local_address);
	read_address(&qp->peer.address, &state->peer_address);
	qp->dev.handle = state->handle;
	qp->dev.qpn = state->qpn;
	qp->access = state->access;
	qp->psn = state->psn;
	qp->last_move = state->last_move;
}

static struct cq *find_cq(const struct restoring *restoring, uint64_t id)
{
	struct cq *cq = registry_find(&cqs, id);

	return cq && cq->object.device == restoring->session_device ? cq : NULL;
}

static void restore_connection(struct qp *qp, const State__Qp *state)
{
	int fd = state->linked ? inheritance_take(STORE_LINK, qp->dev.id) : -1;

	if (fd >= 0 && connection_inherit(qp, fd, &state->peer_data) == 0)
		return;
	/*
	 * A connection that ended with the old daemon, or was left half made, must not look usable.
	 */
	if (state->linked || (state->connecting && qp_state(qp) != IBV_QPS_INIT))
		qp_fail(qp);
	if (state->linked)
		session_notify(qp->session, RBK__EVENT__KIND__DISCONNECTED, qp->dev.id, NULL);
	if (state->linked || state->connecting) {
		qp->last_move = 0;
		save_qp(qp);
	}
}

bool restore_qp(const struct restoring *restoring)
{
	const State__Qp *state = restoring->entry->qp;
	struct cq *send_cq = find_cq(restoring, state->send_cq);
	struct cq *recv_cq = find_cq(restoring, state->recv_cq);
	struct ibv_qp_cap cap = read_caps(state);
	struct error unused;
	struct session_pd *pd = restored_session_pd(restoring);
	struct qp *qp = pd && send_cq && recv_cq && is_free(restoring, HANDLE_QP, state->handle)
				? qp_new(pd, send_cq, recv_cq, restoring->entry->id, &cap, &unused)
				: NULL;

	if (!qp)
		return tell_lost(restoring, RBK__EVENT__KIND__QP_ERROR, "QP");
	handles_claim(restoring->handles, HANDLE_QP, state->handle);
	read_settings(qp, state);
	qp->origin = restoring->entry->origin;
	qp->slot = take_slot(restoring);
	qp_enlist(qp);
	if (qp->peer.qpn || qp_state(qp) > IBV_QPS_INIT)
		unheld_note_peer(pd->pd, &qp->pd_peer);
	restore_connection(qp, state);
	return true;
}

bool restore_listener(const struct restoring *restoring)
{
	const State__Listener *state = restoring->entry->listener;
	union netaddr address;
	struct error error;

	read_address(&address, &state->address);
	if (!restoring->session_device || restoring->session->restore_failed ||
	    !netaddr_port(&address))
		return false;

	struct listener *listener =
		listener_new(restoring->session, restoring->context, restoring->entry->id, &address,
			     state->backlog, state->every_device, &error);
	if (!listener) {
		log_warning("cannot listen on %s again: %s", netaddr_format(&address).text,
			    error.message);
		session_notify(restoring->session, RBK__EVENT__KIND__LISTENER_ERROR,
			       restoring->entry->id, &error);
		return false;
	}
	listener->leaves_room = state->leaves_room;
	listener->for_pairing = state->for_pairing;
	listener->origin = restoring->entry->origin;
	listener->slot = take_slot(restoring);
	return true;
}
