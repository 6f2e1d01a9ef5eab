/* The receives of a local QP, from a queue of its own or from an SRQ. It uses one at a time. */
#pragma once

#include "daemon/device/local/turn.h"

/* Finds the receive in use, or else the next. That is the same one until it is completed. */
enum entry receive_take(struct local_qp *qp);
/* These two are for a valid one. */
uint64_t receive_capacity(const struct local_qp *qp);
void receive_span(struct span *span, const struct local_qp *qp, uint32_t length);
/* Completes the peer's. It adds what the request carries besides its bytes. */
void receive_complete(struct turn *turn, struct ibv_wc *wc);
void receive_fail(struct local_qp *qp, enum ibv_wc_status status);

/* Has the sender woken when its peer gets a receive. */
void receive_await(struct turn *turn);
/* For an unreliable message. It gives UNFINISHED, or success once the message is to be dropped. */
enum ibv_wc_status receive_await_briefly(struct turn *turn);
/* For each turn of a QP or an SRQ. Returns whether it woke any. */
bool receive_wake_senders(struct list *waiters, struct relay_qp *rings);

/* For each turn of a failed QP. Returns whether there was anything to flush. */
bool receive_flush(struct local_qp *qp);
/* At a reset, and at its end. */
void receive_discard(struct local_qp *qp);

/* As struct backend describes them. */
int local_create_srq(struct dev_client *client, struct dev_srq *dev);
int local_destroy_srq(struct dev_client *client, struct dev_srq *dev);
int local_arm_srq(struct dev_client *client, struct dev_srq *dev, uint32_t limit);
int local_query_srq_limit(struct dev_client *client, struct dev_srq *dev, uint32_t *limit);
