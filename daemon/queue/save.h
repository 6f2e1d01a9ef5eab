/* LEGACY */
#pragma once

struct listener;
struct qp;

void save_qp(struct qp *qp);
void save_listener(struct listener *listener);

/* The order of these is part of the record's format. */
/* clang-format off */
#define TUNING_FIELDS(X) \
	X(initiator_depth) X(responder_depth) X(retry_count) X(rnr_retry) X(ack_timeout) \
	X(min_rnr_timer) X(traffic_class) X(service_level) X(gid_index) X(ip_version) X(mtu)
#define PEER_FIELDS(X) \
	X(qpn) X(mtu) X(initiator_depth) X(responder_depth) X(gid_index) X(traffic_class) \
	X(service_level) X(ack_timeout) X(retry_count) X(rnr_retry) X(min_rnr_timer)
#define CAP_FIELDS(X) \
	X(max_send_wr) X(max_recv_wr) X(max_send_sge) X(max_recv_sge) X(max_inline_data)
/* clang-format on */
