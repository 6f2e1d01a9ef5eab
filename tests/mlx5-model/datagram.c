// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What a send on a UD QP does: who gets it, and the route header that comes before its data. */
#include <linux/etherdevice.h>
#include <net/ip.h>
#include <rdma/ib_cache.h>

#include "engine.h"

#define GLOBAL_ROUTE BIT(30) /* in an address, on InfiniBand */
#define USE_OWN_QKEY BIT(31) /* in a Q_Key */
#define HAS_HEADER BIT(28)   /* in a CQE's flags_rqpn */
#define NEXT_HEADER_BTH 0x1b

struct datagram {
	const struct request *request;
	const struct mlx5_av *address;
	const struct spans *payload;
	union rdma_network_hdr header;
	bool has_header;
	u32 qkey;
};

static void write_ipv4_header(struct iphdr *header, const struct mlx5_av *to,
			      const union ib_gid *from)
{
	*header = (struct iphdr){
		.version = 4,
		.ihl = 5,
		.tos = to->tclass,
		.ttl = to->hop_limit,
		.protocol = IPPROTO_UDP,
	};
	memcpy(&header->saddr, from->raw + 12, 4);
	memcpy(&header->daddr, to->rgid + 12, 4);
	ip_send_check(header);
}

static void write_header(union rdma_network_hdr *header, const struct mlx5_av *to,
			 const struct ib_gid_attr *from)
{
	bool is_v2 = from->gid_type == IB_GID_TYPE_ROCE_UDP_ENCAP;
	u32 flow = be32_to_cpu(to->grh_gid_fl) & IB_GRH_FLOWLABEL_MASK;

	if (is_v2 && ipv6_addr_v4mapped((const struct in6_addr *)&from->gid)) {
		write_ipv4_header(&header->roce4grh, to, &from->gid);
		return;
	}
	header->ibgrh = (struct ib_grh){
		.version_tclass_flow = cpu_to_be32(6 << 28 | to->tclass << 20 | flow),
		.next_hdr = is_v2 ? IPPROTO_UDP : NEXT_HEADER_BTH,
		.hop_limit = to->hop_limit,
		.sgid = from->gid,
	};
	memcpy(&header->ibgrh.dgid, to->rgid, sizeof(to->rgid));
}

static bool is_for_this_port(const struct mlx5_av *to, const struct ib_gid_attr *from)
{
	u8 mac[ETH_ALEN];

	if (!rdma_protocol_roce(&model->ib, 1))
		return be16_to_cpu(to->rlid) == PORT_LID ||
		       be16_to_cpu(to->rlid) >= be16_to_cpu(IB_MULTICAST_LID_BASE);
	return is_multicast_ether_addr(to->rmac) ||
	       (!rdma_read_gid_l2_fields(from, NULL, mac) && !memcmp(mac, to->rmac, ETH_ALEN));
}

/* Gives false if the datagram would leave the port, or has no source. */
static bool route(struct datagram *datagram)
{
	u32 word = be32_to_cpu(datagram->address->grh_gid_fl);
	const struct ib_gid_attr *from = rdma_get_gid_attr(&model->ib, 1, word >> 20 & 0xff);
	bool stays;

	if (IS_ERR(from))
		return false;
	datagram->has_header = rdma_protocol_roce(&model->ib, 1) || word & GLOBAL_ROUTE;
	if (datagram->has_header)
		write_header(&datagram->header, datagram->address, from);
	stays = is_for_this_port(datagram->address, from);
	rdma_put_gid_attr(from);
	return stays;
}

static void deliver(struct model_qp *qp, struct datagram *datagram)
{
	static struct spans to, from;
	struct outcome outcome = {};

	if (!qp || qp->ib.qp_type != IB_QPT_UD || !is_receiving(qp) ||
	    qp->attr.qkey != datagram->qkey)
		return;
	set_span(&from, &datagram->header, sizeof(datagram->header));
	for (u32 i = 0; i < datagram->payload->count; i++)
		add_span(&from, datagram->payload->list[i].bytes,
			 datagram->payload->list[i].length);
	if (open_receive(qp, from.length, &to))
		return;
	copy_spans(&to, &from);
	outcome.cqe.flags_rqpn = cpu_to_be32(datagram->has_header ? HAS_HEADER : 0);
	outcome.cqe.slid = cpu_to_be16(rdma_protocol_roce(&model->ib, 1) ? 0 : PORT_LID);
	complete_receive(qp, datagram->request, from.length, &outcome);
}

int send_datagram(struct model_qp *qp, const struct request *request, const struct spans *payload)
{
	const struct mlx5_av *address = (const void *)(&request->control + 1);
	u32 qkey = be32_to_cpu(address->key.qkey.qkey), target = be32_to_cpu(address->dqp_dct);
	struct datagram datagram = {
		.request = request,
		.address = address,
		.payload = payload,
		.qkey = qkey & USE_OWN_QKEY ? qp->attr.qkey : qkey,
	};
	struct model_qp *member;
	unsigned long i;

	/* Without this bit the address has a shorter form, which libmlx5 never writes. */
	if (!(target & MLX5_EXTENDED_UD_AV))
		return SYNDROME(LOCAL_QP_OP_ERR);
	if (payload->length > ib_mtu_enum_to_int(active_mtu()))
		return SYNDROME(LOCAL_LENGTH_ERR);
	if (!route(&datagram))
		return 0;
	target &= 0xffffff;
	if (target != IB_MULTICAST_QPN) {
		deliver(xa_load(&model->qps, target), &datagram);
		return 0;
	}
	xa_for_each(&model->qps, i, member)
		if (find_membership(member, address->rgid))
			deliver(member, &datagram);
	return 0;
}
