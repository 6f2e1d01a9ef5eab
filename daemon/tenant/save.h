/*
 * Keeping the record current. An entry is saved after its kernel object is made and before the
 * client hears of it, and dropped before that object is destroyed. So a crash leaves at worst a
 * kernel object without an entry, which the successor destroys.
 */
#pragma once

#include <stdbool.h>

struct context;
struct cq;
struct hold;
struct listener;
struct mw;
struct pd;
struct qp;
struct rbk_private_data;
struct region;
struct registration;
struct session;
struct session_pd;
struct share;
struct window;

void save_context(struct context *context);
void save_pd(struct pd *pd);
void save_session(struct session *session);
void save_session_pd(struct session_pd *own);
void save_region(struct region *region);
void save_share(struct share *share);
void save_registration(struct registration *registration);
void save_hold(struct hold *hold);
void save_window(struct window *window);
/* Has the keeper end it in time if the daemon does not. False if out of memory. */
bool save_deadline(struct window *window);
void save_mw(struct mw *mw);
void save_cq(struct cq *cq);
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
