/* Address handles and multicast groups. */
#include <endian.h>
#include <netinet/ip.h>
#include <stdbool.h>
#include <string.h>

#include "lib/verbs/report.h"
#include "rdmabroker.h"

#define FLOW_LABEL_BITS 20
#define ANY_HOPS 0xff

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = NULL;

	return AS_POINTER(rbk_ah_create(pd, attr, &ah), ah);
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return AS_ERRNO(rbk_ah_destroy(ah));
}

EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return AS_ERRNO(rbk_qp_attach(qp, gid, lid));
}

EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return AS_ERRNO(rbk_qp_detach(qp, gid, lid));
}

/* RoCE v2 puts an IPv4 header in the last 20 bytes, and leaves the first 20 undefined. */
static bool read_ipv4(const struct ibv_grh *grh, struct iphdr *header)
{
	uint16_t words[sizeof(*header) / 2];
	uint32_t sum = 0;

	memcpy(header, (const char *)(grh + 1) - sizeof(*header), sizeof(*header));
	if (header->version != 4)
		return false;
	if (be32toh(grh->version_tclass_flow) >> 28 != 6)
		return true;
	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	return header->ihl == sizeof(*header) / 4 && sum % UINT16_MAX == 0;
}

static union ibv_gid ipv4_gid(uint32_t address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	memcpy(&gid.raw[12], &address, sizeof(address));
	return gid;
}

/* A RoCE port can have a GID twice, once for each version. Gives -1 on failure. */
static int find_gid(struct ibv_context *context, const union ibv_gid *gid, bool is_roce_v2)
{
	struct ibv_gid_entry entries[UINT8_MAX + 1];
	size_t count;
	int index = -1;

	if (rbk_port_gids(context, entries, ARRAY_SIZE(entries), &count) < 0) {
		rbkv_failed("ibv_init_ah_from_wc");
		return -1;
	}
	for (size_t i = 0; i < MIN(count, ARRAY_SIZE(entries)); i++)
		if (memcmp(&entries[i].gid, gid, sizeof(*gid)) == 0 &&
		    (index < 0 || (entries[i].gid_type == IBV_GID_TYPE_ROCE_V2) == is_roce_v2))
			index = (int)entries[i].gid_index;
	if (index < 0)
		refuse("ibv_init_ah_from_wc", ENOENT,
		       "the datagram was not sent to a GID of the port");
	return index;
}

static int route_back(struct ibv_context *context, const struct ibv_grh *grh,
		      struct ibv_global_route *route)
{
	uint32_t class_and_flow = be32toh(grh->version_tclass_flow);
	union ibv_gid own = grh->dgid;
	struct iphdr ipv4;
	bool is_ipv4 = read_ipv4(grh, &ipv4);

	route->hop_limit = ANY_HOPS;
	if (is_ipv4) {
		own = ipv4_gid(ipv4.daddr);
		route->dgid = ipv4_gid(ipv4.saddr);
		route->traffic_class = ipv4.tos;
	} else {
		route->dgid = grh->sgid;
		route->traffic_class = (uint8_t)(class_and_flow >> FLOW_LABEL_BITS);
		route->flow_label = class_and_flow & ((1U << FLOW_LABEL_BITS) - 1);
	}

	int index = find_gid(context, &own, is_ipv4 || grh->next_hdr == IPPROTO_UDP);
	route->sgid_index = (uint8_t)index;
	return index < 0 ? -1 : 0;
}

EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
			       struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){
		.dlid = wc->slid,
		.sl = wc->sl,
		.src_path_bits = wc->dlid_path_bits,
		.is_global = !!(wc->wc_flags & IBV_WC_GRH),
		.port_num = port,
	};
	return attr->is_global ? route_back(context, grh, &attr->grh) : 0;
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
					    struct ibv_grh *grh, uint8_t port)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) < 0
		       ? NULL
		       : ibv_create_ah(pd, &attr);
}
