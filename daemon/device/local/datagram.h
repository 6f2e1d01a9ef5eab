/* Sends of UD QPs on the local device. */
#pragma once

#include "daemon/device/local/turn.h"

/* Gives the QP its `datagram`, which the caller frees. */
int datagram_create(struct local_qp *qp);
/* Carries the QP's request on. `source` is as much of its payload as its keys allow. */
enum ibv_wc_status datagram_send(struct turn *turn, const struct span *source);
/* After a copy has failed. If the QP was filling a receive, that fails instead of the send. */
bool datagram_fail_receiver(struct local_qp *qp);
/* For a QP of any type that fails, is reset or ends: nothing lands from it or in it any more. */
void datagram_stop(struct local_qp *qp);
