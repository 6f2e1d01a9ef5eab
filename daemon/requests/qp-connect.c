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
		uint64_t id;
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
	local_end_announce(&end, &options);
	qp->options = options;
	qp_save(qp);
	endpoint_to_wire(&end.endpoint, &reply);
	return CALL_REPLY(call, -1, ENDPOINT, endpoint, &reply);
}

const struct handler get_endpoint_handler = { .steps = { STEP(get_endpoint) } };

static int find_unconnected(struct call *call, struct side *side)
{
	side->qp = qp_find(call, side->id);
	return side->qp ? qp_check_unconnected(side->qp, &call->error) : error_result(&call->error);
}

/* NULL, with the call's error filled, if the QP cannot be connected. */
static struct side *add_side(struct call *call, uint64_t id)
{
	struct sides *sides = call->state;
	struct side *side = &sides->side[sides->count++];

	side->id = id;
	if (find_unconnected(call, side) < 0 ||
	    describe_end(side->qp, &side->qp->options, &side->end, &call->error) < 0)
		return NULL;
	return side;
}

static int plan_path(struct side *side, const struct rbk_endpoint *peer, struct error *error)
{
	return path_between(&side->path, qp_device(side->qp), &side->end, peer, &side->qp->options,
			    error);
}

static int plan_to_endpoint(struct call *call)
{
	const Rbk__ConnectEndpoint *request = call->request->connect_endpoint;
	struct side *side = add_side(call, request->qp);
	struct rbk_endpoint peer;

	if (!side || endpoint_from_wire(&peer, request->peer, &call->error) < 0 ||
	    plan_path(side, &peer, &call->error) < 0)
		return error_result(&call->error);
	return peer_check_address_vector(call->session, qp_device(side->qp),
					 &side->path.rtr.ah_attr, &call->error);
}

static int plan_pair(struct call *call)
{
	struct side *a = add_side(call, call->request->pair_qps->a);
	struct side *b = a ? add_side(call, call->request->pair_qps->b) : NULL;

	if (!b)
		return error_result(&call->error);
	if (a->qp == b->qp)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "b",
				 "both ends are the same QP; give two");
	if (plan_path(a, &b->end.endpoint, &call->error) < 0)
		return error_result(&call->error);
	return plan_path(b, &a->end.endpoint, &call->error);
}

/* Waits until each QP's PD has nothing that the peer must not reach. */
static int await_clear_pds(struct call *call)
{
	struct sides *sides = call->state;
	int result = STEP_NEXT;

	for (size_t i = 0; i < sides->count && result == STEP_NEXT; i++) {
		if (find_unconnected(call, &sides->side[i]) < 0)
			return error_result(&call->error);

		struct qp *qp = sides->side[i].qp;
		result = unheld_await_none(call, qp->pd->pd, &qp->pd_peer, qp->access,
					   sides->count == 2);
	}
	return result;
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
	.steps = { STEP(plan_to_endpoint), STEP(await_clear_pds), STEP(begin_moves),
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
	.steps = { STEP(plan_pair), STEP(await_clear_pds), STEP(begin_moves),
		   WORKER_STEP(follow_paths, end_moves) },
	.state_size = sizeof(struct sides),
	.answer_replay = were_paired,
};
