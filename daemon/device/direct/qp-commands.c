/* The commands for QPs, and for what only QPs use. */
#include <string.h>

#include "daemon/device/direct/commands.h"
#include "daemon/device/direct/invoke.h"

int direct_create_qp(struct dev_client *client, struct dev_qp *qp, const struct uverbs_call *driver)
{
	struct ib_uverbs_create_qp in = {
		.user_handle = qp->id,
		.pd_handle = qp->pd->handle,
		.send_cq_handle = qp->send_cq->handle,
		.recv_cq_handle = qp->recv_cq->handle,
		.max_send_wr = qp->cap.max_send_wr,
		.max_recv_wr = qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_recv_sge = qp->cap.max_recv_sge,
		.max_inline_data = qp->cap.max_inline_data,
		.sq_sig_all = qp->signal_all,
		.qp_type = IBV_QPT_RC,
	};
	struct ib_uverbs_create_qp_resp out = { 0 };

	if (is_stale(client->context, qp->pd) || is_stale(client->context, qp->send_cq) ||
	    is_stale(client->context, qp->recv_cq))
		return -ENOENT;

	int result = command(client->context, CREATE_QP, UVERBS_IN(in), UVERBS_OUT(out),
			     WITH_DRIVER(driver));

	if (result < 0)
		return result;
	qp->handle = out.qp_handle;
	qp->generation = generation_next(client->context, qp->handle);
	qp->qpn = out.qpn;
	qp->cap = (struct ibv_qp_cap){ out.max_send_wr, out.max_recv_wr, out.max_send_sge,
				       out.max_recv_sge, out.max_inline_data };
	return 0;
}

int direct_destroy_qp(struct dev_client *client, struct dev_qp *qp)
{
	struct ib_uverbs_destroy_qp in = { .qp_handle = qp->handle };
	struct ib_uverbs_destroy_qp_resp out;

	return destroy(client->context, qp, DESTROY_QP, UVERBS_IN(in), UVERBS_OUT(out));
}

static struct ib_uverbs_qp_dest destination(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_qp_dest dest = {
		.flow_label = address->grh.flow_label,
		.dlid = address->dlid,
		.sgid_index = address->grh.sgid_index,
		.hop_limit = address->grh.hop_limit,
		.traffic_class = address->grh.traffic_class,
		.sl = address->sl,
		.src_path_bits = address->src_path_bits,
		.static_rate = address->static_rate,
		.is_global = address->is_global,
		.port_num = address->port_num,
	};

	memcpy(dest.dgid, address->grh.dgid.raw, sizeof(dest.dgid));
	return dest;
}

int direct_modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask)
{
	struct ib_uverbs_modify_qp in = {
		.dest = destination(&attr->ah_attr),
		.alt_dest = destination(&attr->alt_ah_attr),
		.qp_handle = qp->handle,
		.attr_mask = (uint32_t)mask,
		.qkey = attr->qkey,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.dest_qp_num = attr->dest_qp_num,
		.qp_access_flags = attr->qp_access_flags,
		.pkey_index = attr->pkey_index,
		.alt_pkey_index = attr->alt_pkey_index,
		.qp_state = (uint8_t)attr->qp_state,
		.cur_qp_state = (uint8_t)attr->cur_qp_state,
		.path_mtu = (uint8_t)attr->path_mtu,
		.path_mig_state = (uint8_t)attr->path_mig_state,
		.en_sqd_async_notify = attr->en_sqd_async_notify,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.port_num = attr->port_num,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.alt_port_num = attr->alt_port_num,
		.alt_timeout = attr->alt_timeout,
	};

	if (is_stale(client->context, qp))
		return -ENOENT;
	return command(client->context, MODIFY_QP, UVERBS_IN(in));
}

int direct_query_qp_state(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state)
{
	struct ib_uverbs_query_qp in = { .qp_handle = qp->handle, .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_query_qp_resp out = { 0 };

	if (is_stale(client->context, qp))
		return -ENOENT;

	int result = command(client->context, QUERY_QP, UVERBS_IN(in), UVERBS_OUT(out));

	if (result == 0)
		*state = (enum ibv_qp_state)MIN(out.qp_state, IBV_QPS_ERR);
	return result;
}
