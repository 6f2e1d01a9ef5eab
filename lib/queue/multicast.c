/* Attaching UD QPs to multicast groups, and detaching them. */
#include "lib/core/lifecycle.h"
#include "lib/queue/queues.h"

static int change(const char *operation, struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid,
		  bool attaches)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);

	if (!session || api_require(gid, "gid", &error) < 0)
		return api_fail(operation, &error);

	const struct object *object = &qp_of(qp)->object;
	/* It has left its groups, and a program that tidies up must get past this. */
	if (object->dead && !attaches)
		return 0;
	if (object->dead)
		return api_result(operation, object_dead_error(object, "qp", &error), &error);

	Rbk__Membership *wire = MESSAGE(Membership, membership, .qp = object->id,
					.gid = { sizeof(*gid), (uint8_t *)gid->raw }, .lid = lid);
	Rbk__Request *request = attaches ? REQUEST(ATTACH_QP, attach_qp, wire)
					 : REQUEST(DETACH_QP, detach_qp, wire);
	return api_result(operation, call_run(CALL(session, DONE), request, &error), &error);
}

int rbk_qp_attach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change(__func__, qp, gid, lid, true);
}

int rbk_qp_detach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change(__func__, qp, gid, lid, false);
}
