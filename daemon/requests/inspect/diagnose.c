/* Saying why a peer on this host refused an access, which the wire protocol of RDMA does not. */
#include "daemon/queue/qp.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/region.h"
#include "daemon/requests/handlers.h"
#include "proto/access.h"

/* Only in the same domain: what another domain holds is not the caller's to learn. */
static struct qp *find_peer(const struct qp *qp)
{
	list_for_each(struct context, context, &qp->object.session->domain->contexts, link) {
		struct qp *other;

		HASH_FIND(hh, context->qps_by_number, &qp->peer.qpn, sizeof(qp->peer.qpn), other);
		if (other && other->peer.qpn == qp->dev.qpn &&
		    netaddr_same_host(&other->peer.local, &qp->peer.address))
			return other;
	}
	return NULL;
}

static int check_registration(const struct registration *target, const Rbk__CheckAccess *request,
			      struct error *error)
{
	uint64_t offset = request->address - target->address;

	if (request->right & ~target->access)
		return error_limit(error, RBK_E_WC_REGION_RIGHTS, "access", request->right,
				   target->access,
				   "the peer's region lacks %s, as its rights are %s",
				   access_format(request->right).text,
				   access_format(target->access & ACCESS_REMOTE).text);
	if (offset > target->length || request->length > target->length - offset)
		return error_limit(error, RBK_E_WC_REMOTE_BOUNDS, "remote_addr", request->address,
				   target->length,
				   "the %" PRIu64 " bytes at %#" PRIx64
				   " are out of the bounds of the peer's region, "
				   "which has %" PRIu64 " bytes at %#" PRIx64,
				   request->length, request->address, target->length,
				   target->address);
	return 0;
}

static int check_own_mr(const struct own_mr *mr, const Rbk__CheckAccess *request,
			struct error *error)
{
	const struct registration alike = { .address = mr->dev.iova,
					    .length = mr->dev.length,
					    .access = mr->dev.access };

	return check_registration(&alike, request, error);
}

static int handle_check_access(struct call *call)
{
	const Rbk__CheckAccess *request = call->request->check_access;
	struct error *error = &call->error;
	struct qp *qp = qp_find(call, request->qp);

	if (!qp)
		return error_result(error);

	struct qp *peer = find_peer(qp);
	if (!peer)
		return error_set(error, RBK_E_UNSUPPORTED, "qp",
				 "the peer is not a QP of this domain; ask its owner");
	if (request->right & ~peer->access)
		return error_limit(error, RBK_E_WC_QP_RIGHTS, "access", request->right,
				   peer->access, "the peer's QP lacks %s, as its rights are %s",
				   access_format(request->right).text,
				   access_format(peer->access).text);
	if (request->right != IBV_ACCESS_REMOTE_WRITE && !peer->peer.responder_depth)
		return error_set(error, RBK_E_WC_QP_RIGHTS, "responder_depth",
				 "the peer's QP takes no reads or atomics; connect it with a "
				 "responder_depth above 0");

	struct context *context = object_context(&peer->object);
	const struct registration *target = registration_find(context, request->rkey, 0);
	if (target && target->pd != peer->pd->pd)
		return error_set(
			error, RBK_E_WC_REMOTE_KEY, "rkey",
			"the rkey is of %s, and so out of reach of the peer's QP; open the "
			"region in that QP's PD, and use the rkey that it has there",
			target->holds || list_empty(&target->link) ? "another PD"
								   : "a region that nobody holds");
	if (target)
		return check_registration(target, request, error);

	const struct own_mr *own = own_mr_find(peer->pd->pd, request->rkey);
	if (own)
		return check_own_mr(own, request, error);
	if (peer->pd->pd->mw_count)
		return error_set(
			error, RBK_E_UNSUPPORTED, "rkey",
			"the key may be that of a memory window; check how the peer bound it");
	return error_set(error, RBK_E_WC_REMOTE_KEY, "rkey",
			 "the rkey is not that of any region or window that the peer has on %s",
			 context->dev.device->name);
}

const struct handler check_access_handler = { .steps = { STEP(handle_check_access) } };
