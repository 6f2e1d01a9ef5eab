/* The ibv_wr_ calls. They collect a batch of requests, which ibv_post_send() then gets whole. */
#pragma once

#include "lib/queue/queues.h"

/* Fills the slots of the QP's struct ibv_qp_ex. */
void batch_enable(struct qp *qp);
