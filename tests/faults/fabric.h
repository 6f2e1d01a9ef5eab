/* What an InfiniBand fabric would do to the daemon, as variables of the environment ask. */
#pragma once

#include <infiniband/verbs.h>

/* With RBK_FAULT_PKEY_INDEX, rdma_cm proposes that partition. */
void fabric_choose_partition(struct ibv_qp_attr *attr, int mask);
/* With RBK_FAULT_ROUTE_GATE, it waits for that file, as librdmacm does for ibacm. -1 on a signal.
 */
int fabric_query_path(void);
