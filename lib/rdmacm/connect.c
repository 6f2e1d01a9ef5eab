/* The handshake, and its end. */
#include <stdatomic.h>

#include "lib/rdmacm/id.h"

#define RETRIES_MAX 7

/* `most` is what stands for "as many as possible". */
static int choose_depth(const struct id *id, uint8_t asked, uint8_t most, uint8_t *depth)
{
	*depth = asked == RDMA_MAX_RESP_RES ? MIN(most, id->max_depth) : asked;
	return *depth <= id->max_depth || id_is_datagram(id) ? 0 : REFUSED(EINVAL);
}

/* `asked` is what the program gave, or NULL, and becomes that with the defaults. */
static int read_param(const struct id *id, const struct rdma_conn_param **asked,
		      const struct rbk_cm_param *most, struct rbk_cm_param *param)
{
	static const struct rdma_conn_param usual = { .responder_resources = RDMA_MAX_RESP_RES,
						      .initiator_depth = RDMA_MAX_INIT_DEPTH,
						      .retry_count = RETRIES_MAX,
						      .rnr_retry_count = RETRIES_MAX };
	const struct ibv_qp *qp = id->public.qp;

	if (!qp && !*asked && !id_is_datagram(id))
		return REFUSED(EINVAL);

	const struct rdma_conn_param *given = *asked = *asked ? *asked : &usual;
	*param = (struct rbk_cm_param){
		.qpn = qp ? qp->qp_num : given->qp_num,
		.retry_count = given->retry_count,
		.rnr_retry = given->rnr_retry_count,
		.flow_control = given->flow_control,
		.srq = qp ? qp->srq != NULL : given->srq,
	};
	if (choose_depth(id, given->initiator_depth, most->initiator_depth,
			 &param->initiator_depth) < 0)
		return -1;
	return choose_depth(id, given->responder_resources, most->responder_depth,
			    &param->responder_depth);
}

static size_t data_length(const struct rdma_conn_param *param)
{
	return param->private_data ? param->private_data_len : 0;
}

/* The state changes first, since another thread may take the event before the call returns. */
static bool advance(struct id *id, enum rbk_cm_state from, enum rbk_cm_state to)
{
	return atomic_compare_exchange_strong(&id->state, &from, to);
}

/* Programs know only EINVAL for private data that is too long. */
static int fail(const char *call)
{
	rbkv_failed(call);
	return rbk_last_error()->code == RBK_E_PRIVATE_DATA ? REFUSED(EINVAL) : -1;
}

EXPORT int rdma_connect(struct rdma_cm_id *public, struct rdma_conn_param *conn_param)
{
	static const struct rbk_cm_param most = { .initiator_depth = UINT8_MAX,
						  .responder_depth = UINT8_MAX };
	const struct rdma_conn_param *asked = conn_param;
	struct id *id = id_of(public);
	struct id *waiting = id_if_synchronous(id);
	struct rbk_cm_param param;

	if (read_param(id, &asked, &most, &param) < 0)
		return -1;
	if (!advance(id, RBK_CM_ROUTED, RBK_CM_CONNECTING))
		return REFUSED(EINVAL);
	if (rbk_cm_connect(id->cm, &param, asked->private_data, data_length(asked)) == 0)
		return id_complete(waiting);
	advance(id, RBK_CM_CONNECTING, RBK_CM_ROUTED);
	return fail(__func__);
}

EXPORT int rdma_accept(struct rdma_cm_id *public, struct rdma_conn_param *conn_param)
{
	const struct rdma_conn_param *asked = conn_param;
	struct id *id = id_of(public);
	struct rbk_cm_param param;

	if (id->state != RBK_CM_REQUESTED)
		return REFUSED(EINVAL);
	if (read_param(id, &asked, &id->request, &param) < 0 ||
	    (!id_is_datagram(id) && id_ready_qp(id, &param) < 0))
		return -1;
	if (rbk_cm_accept(id->cm, &param, asked->private_data, data_length(asked)) < 0) {
		int result = fail(__func__);
		int saved = errno;

		id_fail_qp(id);
		errno = saved;
		return result;
	}

	struct id *waiting = id_is_datagram(id) ? NULL : id_if_synchronous(id);
	id_drop_event(id);
	id->state = RBK_CM_ACCEPTING;
	channel_release(id);
	return id_complete(waiting);
}

EXPORT int rdma_reject(struct rdma_cm_id *public, const void *data, uint8_t length)
{
	struct id *id = id_of(public);

	if (!id->cm)
		return REFUSED(EINVAL);
	if (rbk_cm_reject(id->cm, data, data ? length : 0) < 0)
		return fail(__func__);
	id->state = RBK_CM_ENDED;
	return 0;
}

EXPORT int rdma_establish(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);

	if (public->qp || !advance(id, RBK_CM_RESPONDED, RBK_CM_ESTABLISHED))
		return REFUSED(EINVAL);
	if (rbk_cm_establish(id->cm) == 0)
		return 0;
	advance(id, RBK_CM_ESTABLISHED, RBK_CM_RESPONDED);
	return FAILED();
}

/* A peer whose last message is lost is asked again, so an accept needs no help from its QP. */
EXPORT int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	return event == IBV_EVENT_COMM_EST ? 0 : UNSUPPORTED("there are no alternate paths");
}

EXPORT int rdma_disconnect(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	struct id *waiting = id_if_synchronous(id);
	enum rbk_cm_state state = id->state;

	if (id_is_datagram(id) || state < RBK_CM_CONNECTING)
		return REFUSED(EINVAL);
	/* The QP may have ended with an earlier daemon, and the peer must be told all the same. */
	id_fail_qp(id);
	id_note_end(id, END_CALLED);
	if (state == RBK_CM_ENDED || state == RBK_CM_REQUESTED)
		return 0;
	return rbk_cm_disconnect(id->cm) < 0 ? FAILED() : id_complete(waiting);
}
