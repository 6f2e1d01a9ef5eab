/* The requests that connect QPs without a connection manager. */
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "proto/qp.h"

/* The QP that a call connects, or the two. */
struct sides {
	size_t count;
	struct side {
		struct qp *qp;
		struct local_end end;
		struct path path;
	} side[2];
};

static int describe_end(const struct qp *qp, const struct conn_options *options,
			struct local_end *end, struct error *error)
{
	if (local_end_choose(end, qp_device(qp), options, error) < 0)
		return error_result(error);
	end->endpoint.qpn = qp->dev.qpn;
	end->endpoint.psn = qp->psn;
	return 0;
}

static int get_endpoint(struct call *call)
{
	const Rbk__GetEndpoint *request = call->request->get_endpoint;
	struct qp *qp = qp_find(call, request->qp);
	struct error *error = &call->error;
	struct conn_options options;
	struct local_end end;
	Rbk__Endpoint reply;

	if (!qp || conn_options_from_wire(&options, request->tuning, qp_device(qp), error) < 0 ||
	    describe_end(qp, &options, &end, error) < 0)
		return error_result(error);
	/* The peer has been told this GID, so it is the one to connect from. */
	options.announced = end.gid;
	options.gid_index = (int32_t)end.gid.gid_index;
	qp->options = options;
	qp_save(qp);
	endpoint_to_wire(&end.endpoint, &reply);
	return CALL_REPLY(call, -1, ENDPOINT, endpoint, &reply);
}

const struct handler get_endpoint_handler = { .steps = { STEP(get_endpoint) } };

static int find_side(struct call *call, struct side *side, uint64_t id)
{
	side->qp = qp_find(call, id);
	if (!side->qp || qp_check_unconnected(side->qp, &call->error) < 0)
		return error_result(&call->error);
	return describe_end(side->qp, &side->qp->options, &side->end, &call->error);
}

static int plan_path(struct side *side, const struct rbk_endpoint *peer, struct error *error)
{
	return path_between(&side->path, qp_device(side->qp), &side->end, peer, &side->qp->options,
			    error);
}

/*
 * Waits until the QP's PD has nothing that the peer must not reach. Meanwhile the QP may get
 * another state, PSN or GID, so the plan is then made again.
 */
static int await_clear_pd(struct call *call, struct qp *qp, bool is_pair)
{
	return unheld_await_none(call, qp->pd->pd, &qp->pd_peer, qp->access, is_pair);
}

static int plan_to_endpoint(struct call *call)
{
	const Rbk__ConnectEndpoint *request = call->request->connect_endpoint;
	struct sides *sides = call->state;
	struct side *side = sides->side;
	struct rbk_endpoint peer;

	sides->count = 1;
	if (find_side(call, side, request->qp) < 0 ||
	    endpoint_from_wire(&peer, request->peer, &call->error) < 0 ||
	    plan_path(side, &peer, &call->error) < 0 ||
	    peer_check_address_vector(call->session, qp_device(side->qp), &side->path.rtr.ah_attr,
				      &call->error) < 0)
		return error_result(&call->error);
	return await_clear_pd(call, side->qp, false);
}

static int plan_pair(struct call *call)
{
	struct sides *sides = call->state;
	struct side *a = &sides->side[0];
	struct side *b = &sides->side[1];

	sides->count = 2;
	if (find_side(call, a, call->request->pair_qps->a) < 0 ||
	    find_side(call, b, call->request->pair_qps->b) < 0)
		return error_result(&call->error);
	if (a->qp == b->qp)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "b",
				 "both ends are the same QP; give two");
	if (plan_path(a, &b->end.endpoint, &call->error) < 0 ||
	    plan_path(b, &a->end.endpoint, &call->error) < 0)
		return error_result(&call->error);

	int result = await_clear_pd(call, a->qp, true);
	return result == STEP_NEXT ? await_clear_pd(call, b->qp, true) : result;
}

static int begin_moves(struct call *call)
{
	struct sides *sides = call->state;

	for (size_t i = 0; i < sides->count; i++)
		qp_begin_move(sides->side[i].qp, call, &sides->side[i].path);
	return STEP_NEXT;
}

static int follow_paths(struct call *call)
{
	struct sides *sides = call->state;

	for (size_t i = 0; i < sides->count; i++)
		if (qp_follow_path(sides->side[i].qp, &sides->side[i].path, &call->error) < 0)
			return error_result(&call->error);
	return 0;
}

static int end_moves(struct call *call)
{
	struct sides *sides = call->state;

	for (size_t i = 0; i < sides->count; i++)
		qp_end_move(sides->side[i].qp, call);
	return STEP_LAST;
}

static bool was_connected(struct call *call)
{
	return qp_moved_by(call, call->request->connect_endpoint->qp);
}

const struct handler connect_endpoint_handler = {
	.steps = { STEP(plan_to_endpoint), STEP(begin_moves),
		   WORKER_STEP(follow_paths, end_moves) },
	.state_size = sizeof(struct sides),
	.answer_replay = was_connected,
};

static bool were_paired(struct call *call)
{
	return qp_moved_by(call, call->request->pair_qps->a) &&
	       qp_moved_by(call, call->request->pair_qps->b);
}

const struct handler pair_qps_handler = {
	.steps = { STEP(plan_pair), STEP(begin_moves), WORKER_STEP(follow_paths, end_moves) },
	.state_size = sizeof(struct sides),
	.answer_replay = were_paired,
};
