#include "daemon/broker/pairing.h"

#include "daemon/broker/qp.h"

struct pairing {
	struct qp *qp[2];
	struct path path[2];
};

static int pair_on_worker(struct call *call)
{
	struct pairing *pairing = call->scratch;

	if (qp_follow_path(pairing->qp[0], &pairing->path[0], &call->error) < 0)
		return error_result(&call->error);
	return qp_follow_path(pairing->qp[1], &pairing->path[1], &call->error);
}

static void paired(struct call *call)
{
	struct pairing *pairing = call->scratch;

	for (int side = 0; side < 2; side++) {
		struct qp *qp = pairing->qp[side];

		if (!call_failed(call))
			qp_note_path(qp, &pairing->path[side]);
		qp->changing = false;
		barrier_leave(&qp->users);
	}
}

static int describe(struct qp *qp, struct endpoint *endpoint, struct tuning *tuning,
		    struct error *error)
{
	if (qp_check_unconnected(qp, error) < 0 ||
	    tuning_from_wire(tuning, NULL, qp_device(qp), error) < 0 ||
	    endpoint_of_device(endpoint, qp_device(qp), tuning, error) < 0)
		return error_result(error);
	endpoint->qpn = qp->dev.qpn;
	endpoint->psn = qp->psn;
	return 0;
}

int handle_pair_qps(struct call *call)
{
	const uint64_t ids[2] = { call->request->pair_qps->a, call->request->pair_qps->b };
	struct pairing *pairing = call->scratch = calloc(1, sizeof(*pairing));
	struct endpoint ends[2];
	struct tuning tuning;

	if (!pairing)
		return error_no_memory(&call->error);
	if (ids[0] == ids[1])
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "b",
				 "both ends are the same QP; give two");
	for (int side = 0; side < 2; side++)
		if (qp_find(call, ids[side], &pairing->qp[side]) < 0 ||
		    describe(pairing->qp[side], &ends[side], &tuning, &call->error) < 0)
			return error_result(&call->error);
	for (int side = 0; side < 2; side++) {
		struct qp *qp = pairing->qp[side];

		path_between(&pairing->path[side], qp_device(qp), &ends[side], &ends[!side],
			     &tuning);
		netaddr_from_gid(&qp->peer.local, &ends[side].gid, 0);
		netaddr_from_gid(&qp->peer.address, &ends[!side].gid, 0);
		qp->changing = true;
		barrier_enter(&qp->users);
	}
	call_run(call, NULL, pair_on_worker, paired);
	return 0;
}
