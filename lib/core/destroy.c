#include "lib/core/destroy.h"

#include "lib/core/session-end.h"

static Rbk__Request destroy_request(enum object_kind kind, Rbk__Target *target)
{
	switch (kind) {
	case OBJECT_REGION:
		return *REQUEST(RELEASE_REGION, release_region, target);
	case OBJECT_CQ:
		return *REQUEST(DESTROY_CQ, destroy_cq, target);
	case OBJECT_QP:
		return *REQUEST(DESTROY_QP, destroy_qp, target);
	case OBJECT_WINDOW:
		return *REQUEST(REVOKE_WINDOW, revoke_window, target);
	case OBJECT_PD:
		return *REQUEST(DESTROY_PD, destroy_pd, target);
	case OBJECT_MW:
		return *REQUEST(DEALLOC_MW, dealloc_mw, target);
	default:
		return *REQUEST(DESTROY_LISTENER, destroy_listener, target);
	}
}

void session_destroy_begin(const struct object *object, struct call *call)
{
	Rbk__Target target = RBK__TARGET__INIT;
	Rbk__Request request = destroy_request(object->kind, &target);

	*call = (struct call){
		.session = object->session,
		.expect = RBK__REPLY__BODY_DONE,
		.done = object->dead,
		.data = (void *)object,
	};
	target.id = object->id;
	if (!call->done)
		transport_begin(call, &request);
}

int session_destroy_await(struct call *call, uint64_t start)
{
	enum object_kind kind = ((const struct object *)call->data)->kind;
	int result = transport_await(call, start);

	/* The daemon says this only once it has ended: by its deadline, or at an earlier try. */
	if (result == 0 || object_is_unknown(&call->error))
		return 0;
	if (!call->session->transport.lost || call->error.code == RBK_E_DEVICE_FAILURE)
		return result;
	/* No peer has access through these two. */
	if (kind == OBJECT_CQ || kind == OBJECT_LISTENER)
		return 0;
	return session_confirm_end(call->session, call->extra_ms, &call->error);
}

int session_destroy(const struct object *object, int64_t extra_ms, struct error *error)
{
	struct call call;

	session_destroy_begin(object, &call);
	call.extra_ms = extra_ms;

	int result = session_destroy_await(&call, monotonic_ns());
	if (result < 0)
		*error = call.error;
	return result;
}

void session_discard(struct rbk_session *session, enum object_kind kind, uint64_t id)
{
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Target target = RBK__TARGET__INIT;
	Rbk__Request request = destroy_request(kind, &target);

	target.id = id;
	target.unused = true;
	transport_chore(&call, &request);
}
