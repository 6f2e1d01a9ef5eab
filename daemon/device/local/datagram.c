/*
 * A datagram is copied twice: into its sender's packet, and from there into each receiver. So a
 * sender's memory can neither hold a receiver up nor make it fail, and the other way round.
 */
#include "daemon/device/local/datagram.h"

#include <netinet/ip.h>
#include <string.h>

#include "daemon/device/local/addresses.h"
#include "daemon/device/local/receive.h"

/* On RoCE a ConnectX gives the kind of header in `wc.sl`, and UCX drops datagrams without that. */
#define SL_IPV6 1
#define SL_IPV4 2
#define PAYLOAD_MAX (128U << LOCAL_MTU)
#define MULTICAST_QPN 0xffffffU
/* On RoCE v2, the UDP header, two transport headers and a checksum lie around the payload. */
#define WRAPPING_BYTES 32U

struct datagram {
	bool is_loaded;
	struct ibv_ah_attr address;
	uint32_t last_qpn;	  /* of the receivers that are done with, in rising order */
	struct local_qp *filling; /* the receiver in which it is landing */
	struct {
		/* As on RoCE v2, an IPv6 header, or an IPv4 one in the second half. */
		union {
			struct ibv_grh grh;
			struct {
				uint8_t unused[20];
				struct iphdr ipv4;
			};
			uint16_t words[20];
		};
		uint8_t payload[PAYLOAD_MAX];
	} packet;
};

int datagram_create(struct local_qp *qp)
{
	qp->datagram = calloc(1, sizeof(*qp->datagram));
	return qp->datagram ? 0 : -ENOMEM;
}

static void write_ipv4_header(struct datagram *datagram, uint32_t length)
{
	const struct ibv_global_route *route = &datagram->address.grh;
	struct iphdr *header = &datagram->packet.ipv4;
	uint32_t sum = 0;

	*header = (struct iphdr){ .version = IPVERSION,
				  .ihl = sizeof(*header) / 4,
				  .tos = route->traffic_class,
				  .tot_len = htons((uint16_t)(sizeof(*header) + length)),
				  .frag_off = htons(IP_DF),
				  .ttl = route->hop_limit,
				  .protocol = IPPROTO_UDP,
				  .saddr = htonl(INADDR_LOOPBACK),
				  .daddr = htonl(INADDR_LOOPBACK) };
	if (local_is_multicast(&datagram->address))
		memcpy(&header->daddr, &route->dgid.raw[12], sizeof(header->daddr));
	for (size_t i = 0; i < ARRAY_SIZE(datagram->packet.words); i++)
		sum += datagram->packet.words[i];
	sum = (sum & UINT16_MAX) + (sum >> 16);
	header->check = (uint16_t)~(sum + (sum >> 16));
}

/* Both addresses are in the GID table, so that ibv_create_ah_from_wc() finds the way back. */
static void write_header(struct datagram *datagram, const struct send_request *request)
{
	static const union ibv_gid loopback = { .raw = { [15] = 1 } };
	const struct ibv_ah_attr *address = &datagram->address;
	struct ibv_global_route route = address->is_global ? address->grh : (typeof(route)){ 0 };
	uint32_t length = WRAPPING_BYTES + (uint32_t)round_up(request->length, 4) +
			  (request->entry.opcode == IBV_WR_SEND_WITH_IMM ? 4 : 0);

	datagram->packet.grh = (struct ibv_grh){ 0 };
	if (local_is_ipv4(address)) {
		write_ipv4_header(datagram, length);
		return;
	}
	datagram->packet.grh = (struct ibv_grh){
		.version_tclass_flow = htonl(6U << 28 | (uint32_t)route.traffic_class << 20 |
					     (route.flow_label & 0xfffff)),
		.paylen = htons((uint16_t)length),
		.next_hdr = IPPROTO_UDP,
		.hop_limit = route.hop_limit,
		.sgid = loopback,
		.dgid = local_is_multicast(address) ? route.dgid : loopback,
	};
}

static enum ibv_wc_status load(struct turn *turn, const struct span *source)
{
	const struct send_request *request = &turn->qp->request;
	const struct relay_ah *ah = relay_find_ah(&turn->qp->relay, request->entry.datagram.ah);
	struct datagram *datagram = turn->qp->datagram;
	struct span payload;

	if (!ah || source->length < request->length)
		return IBV_WC_LOC_QP_OP_ERR;
	span_of_bytes(&payload, datagram->packet.payload, request->length);
	if (!copy_on(turn, &payload, source, request->length))
		return UNFINISHED;
	datagram->address = ah->attr;
	datagram->last_qpn = 0;
	datagram->is_loaded = true;
	write_header(datagram, request);
	return IBV_WC_SUCCESS;
}

static void stop_filling(struct datagram *datagram)
{
	struct local_qp *receiver = datagram->filling;

	if (!receiver)
		return;
	receiver->filler = datagram->filling = NULL;
	wake_waiters(&receiver->waiters, SIZE_MAX);
}

static void fail_receiver(struct local_qp *receiver)
{
	local_set_state(receiver, IBV_QPS_ERR);
	receive_fail(receiver, IBV_WC_LOC_QP_OP_ERR);
}

/* Gives success once it is done with the peer, whether the datagram has landed or not. */
static enum ibv_wc_status land(struct turn *turn)
{
	struct local_qp *qp = turn->qp;
	struct local_qp *peer = turn->peer;
	uint32_t length = (uint32_t)sizeof(struct ibv_grh) + qp->request.length;
	struct span source;
	struct span target;

	if (peer->filler && peer->filler != qp) {
		join_waiters(&peer->waiters, qp);
		return wait_for(qp, WAIT_TURN, UINT64_MAX, UNFINISHED);
	}

	enum entry found = receive_take(peer);
	if (found == ENTRY_NONE)
		return receive_await_briefly(turn);
	if (found == ENTRY_VALID && receive_capacity(peer) < length) {
		/* A receive that is too short stays, but it cannot go back into an SRQ. */
		if (peer->relay.srq)
			receive_fail(peer, IBV_WC_REM_INV_REQ_ERR);
		return IBV_WC_SUCCESS;
	}
	if (found == ENTRY_VALID)
		receive_span(&target, peer, length);
	if (found != ENTRY_VALID || target.length < length) {
		fail_receiver(peer);
		return IBV_WC_SUCCESS;
	}
	if (!peer->filler)
		qp->bytes_done = 0;
	peer->filler = qp;
	qp->datagram->filling = peer;
	span_of_bytes(&source, &qp->datagram->packet, length);
	if (!copy_on(turn, &target, &source, length))
		return UNFINISHED;

	bool is_ipv4 = local_is_ipv4(&qp->datagram->address);
	receive_complete(turn, &(struct ibv_wc){ .opcode = IBV_WC_RECV,
						 .byte_len = length,
						 .src_qp = qp->relay.qpn,
						 .slid = LOCAL_LID,
						 .sl = is_ipv4 ? SL_IPV4 : SL_IPV6 });
	return IBV_WC_SUCCESS;
}

/* Or 0 after the last. */
static uint32_t next_receiver(const struct local_qp *qp)
{
	const struct datagram *datagram = qp->datagram;
	uint32_t qpn = qp->request.entry.rkey & MULTICAST_QPN;

	if (datagram->filling)
		return datagram->filling->relay.qpn;
	if (!local_is_multicast(&datagram->address))
		return datagram->last_qpn ? 0 : qpn;
	if (qpn != MULTICAST_QPN)
		return 0;
	return local_next_member(qp->device, &datagram->address.grh.dgid, datagram->last_qpn);
}

enum ibv_wc_status datagram_send(struct turn *turn, const struct span *source)
{
	struct local_qp *qp = turn->qp;
	struct datagram *datagram = qp->datagram;

	/* The standard has it vanish without an error. */
	if (qp->request.length > PAYLOAD_MAX)
		return IBV_WC_SUCCESS;

	enum ibv_wc_status status = datagram->is_loaded ? IBV_WC_SUCCESS : load(turn, source);
	if (status != IBV_WC_SUCCESS)
		return status;
	for (uint32_t qpn; (qpn = next_receiver(qp)); datagram->last_qpn = qpn) {
		struct local_qp *peer = turn->peer = local_find_qp(qp->device, qpn);

		if (peer && peer->datagram && local_can_receive(peer) &&
		    peer->relay.qkey == qp->request.entry.datagram.qkey && land(turn) == UNFINISHED)
			return UNFINISHED;
		/* It was its own receiver, and has failed as that. */
		if (qp->state == IBV_QPS_ERR)
			return UNFINISHED;
		stop_filling(datagram);
		stop_waiting(qp);
	}
	datagram->is_loaded = false;
	return IBV_WC_SUCCESS;
}

bool datagram_fail_receiver(struct local_qp *qp)
{
	struct local_qp *receiver = qp->datagram ? qp->datagram->filling : NULL;

	if (receiver)
		fail_receiver(receiver);
	return receiver;
}

void datagram_stop(struct local_qp *qp)
{
	if (!qp->datagram)
		return;
	qp->datagram->is_loaded = false;
	stop_filling(qp->datagram);
	if (qp->filler)
		stop_filling(qp->filler->datagram);
	wake_waiters(&qp->waiters, SIZE_MAX);
}
