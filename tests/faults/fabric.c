#include "tests/faults/fabric.h"

#include "daemon/queue/qp.h"

int real_qp_modify(struct qp *qp, const struct ibv_qp_attr *attr,
		   int mask) __asm__("__real_qp_modify");
int partitioned_qp_modify(struct qp *qp, const struct ibv_qp_attr *attr,
			  int mask) __asm__("__wrap_qp_modify");

void fabric_choose_partition(struct ibv_qp_attr *attr, int mask)
{
	const char *index = getenv("RBK_FAULT_PKEY_INDEX");

	if (index && mask & IBV_QP_PKEY_INDEX)
		attr->pkey_index = (uint16_t)strtoul(index, NULL, 10);
}

/* The real device has one partition. */
int partitioned_qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr real = *attr;

	if (getenv("RBK_FAULT_PKEY_INDEX") && mask & IBV_QP_PKEY_INDEX) {
		fprintf(stderr, "QP %u has P_Key index %u\n", qp->dev.qpn, attr->pkey_index);
		real.pkey_index = 0;
	}
	return real_qp_modify(qp, &real, mask);
}

int fabric_query_path(void)
{
	const char *gate = getenv("RBK_FAULT_ROUTE_GATE");

	if (gate)
		fputs("a path query is held\n", stderr);
	while (gate && access(gate, F_OK) < 0)
		if (usleep(5000) < 0) {
			fputs("a path query was interrupted\n", stderr);
			return -1;
		}
	return 0;
}
