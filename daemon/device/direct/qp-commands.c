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
		.qp_type = (uint8_t)qp->type,
		.is_srq = qp->srq != NULL,
		.srq_handle = qp->srq ? qp->srq->handle : 0,
	};
	struct ib_uverbs_create_qp_resp out = { 0 };

	if (is_stale(client->context, qp->pd) || is_stale(client->context, qp->send_cq) ||
	    is_stale(client->context, qp->recv_cq) ||
	    (qp->srq && is_stale(client->context, qp->srq)))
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

int direct_attach_mcast(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			uint16_t lid)
{
	struct ib_uverbs_attach_mcast in = { .qp_handle = qp->handle, .mlid = lid };

	if (is_stale(client->context, qp))
		return -ENOENT;
	memcpy(in.gid, gid->raw, sizeof(in.gid));
	return command(client->context, ATTACH_MCAST, UVERBS_IN(in));
}

int direct_detach_mcast(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			uint16_t lid)
{
	struct ib_uverbs_detach_mcast in = { .qp_handle = qp->handle, .mlid = lid };

	memcpy(in.gid, gid->raw, sizeof(in.gid));

	int result = destroy(client->context, qp, DETACH_MCAST, UVERBS_IN(in));
	/* It is not in the group: a client has taken it out, or the last daemon never put it in. */
	return result == -EINVAL ? 0 : result;
}

int direct_create_srq(struct dev_client *client, struct dev_srq *srq,
		      const struct uverbs_call *driver)
{
	struct ib_uverbs_create_srq in = {
		.user_handle = srq->id,
		.pd_handle = srq->pd->handle,
		.max_wr = srq->depth,
		.max_sge = srq->sge,
	};
	struct ib_uverbs_create_srq_resp out = { 0 };

	if (is_stale(client->context, srq->pd))
		return -ENOENT;

	int result = command(client->context, CREATE_SRQ, UVERBS_IN(in), UVERBS_OUT(out),
			     WITH_DRIVER(driver));

	if (result < 0)
		return result;
	srq->handle = out.srq_handle;
	srq->generation = generation_next(client->context, srq->handle);
	srq->depth = out.max_wr;
	srq->sge = out.max_sge;
	return 0;
}

int direct_destroy_srq(struct dev_client *client, struct dev_srq *srq)
{
	struct ib_uverbs_destroy_srq in = { .srq_handle = srq->handle };
	struct ib_uverbs_destroy_srq_resp out;

	return destroy(client->context, srq, DESTROY_SRQ, UVERBS_IN(in), UVERBS_OUT(out));
}

int direct_arm_srq(struct dev_client *client, struct dev_srq *srq, uint32_t limit,
		   const struct uverbs_call *driver)
{
	struct ib_uverbs_modify_srq in = { .srq_handle = srq->handle,
					   .attr_mask = IBV_SRQ_LIMIT,
					   .srq_limit = limit };

	if (is_stale(client->context, srq))
		return -ENOENT;
	return command(client->context, MODIFY_SRQ, UVERBS_IN(in), WITH_DRIVER(driver));
}

int direct_query_srq_limit(struct dev_client *client, struct dev_srq *srq, uint32_t *limit)
{
	struct ib_uverbs_query_srq in = { .srq_handle = srq->handle };
	struct ib_uverbs_query_srq_resp out = { 0 };

	if (is_stale(client->context, srq))
		return -ENOENT;

	int result = command(client->context, QUERY_SRQ, UVERBS_IN(in), UVERBS_OUT(out));

	if (result == 0)
		*limit = out.srq_limit;
	return result;
}

static struct ib_uverbs_ah_attr address_for_kernel(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_ah_attr attr = {
		.grh.flow_label = address->grh.flow_label,
		.grh.sgid_index = address->grh.sgid_index,
		.grh.hop_limit = address->grh.hop_limit,
		.grh.traffic_class = address->grh.traffic_class,
		.dlid = address->dlid,
		.sl = address->sl,
		.src_path_bits = address->src_path_bits,
		.static_rate = address->static_rate,
		.is_global = address->is_global,
		.port_num = address->port_num,
	};

	memcpy(attr.grh.dgid, address->grh.dgid.raw, sizeof(attr.grh.dgid));
	return attr;
}

int direct_create_ah(struct dev_client *client, struct dev_ah *ah, const struct uverbs_call *driver)
{
	struct ib_uverbs_create_ah in = { .pd_handle = ah->pd->handle,
					  .attr = address_for_kernel(&ah->attr) };
	struct ib_uverbs_create_ah_resp out = { 0 };

	if (is_stale(client->context, ah->pd))
		return -ENOENT;

	int result = command(client->context, CREATE_AH, UVERBS_IN(in), UVERBS_OUT(out),
			     WITH_DRIVER(driver));

	if (result < 0)
		return result;
	ah->handle = out.ah_handle;
	ah->generation = generation_next(client->context, ah->handle);
	return 0;
}

int direct_destroy_ah(struct dev_client *client, struct dev_ah *ah)
{
	struct ib_uverbs_destroy_ah in = { .ah_handle = ah->handle };

	return destroy(client->context, ah, DESTROY_AH, UVERBS_IN(in));
}
