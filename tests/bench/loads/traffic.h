/* RDMA writes or reads between two QPs on one device. One loop posts and polls for both sides. */
#pragma once

#include <infiniband/verbs.h>

#include "tests/bench/bench.h"

#define TRAFFIC_DEPTH 128 /* of each send queue and CQ */
#define TRAFFIC_INLINE 16
#define TRAFFIC_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

enum figure {
	MICROSECONDS_EACH,
	THOUSANDS_A_SECOND,
	MIB_A_SECOND,
};

/* A row's load. */
struct traffic {
	enum figure figure;
	uint32_t size;
	uint32_t count;	 /* writes in a sample; a multiple of `chain` */
	uint32_t chain;	 /* writes in one post, of which the last is signalled */
	uint32_t window; /* writes in flight */
	bool reads;	 /* the source reads from the target; only on a brokered link */
	bool sends;	 /* in place of writes; only by perftest */
};

/* A side's state begins with this. */
struct link {
	struct ibv_qp *qp;
	struct ibv_mr *source;
	struct ibv_mr *target;
};

double traffic_sample(void *state, const struct row *row);

extern const struct side brokered_writes;
extern const struct side stock_writes;
extern const struct side c_reads;
/* One read_batch() of the Python package, which chooses its own chains. */
extern const struct side python_reads;
/*
 * The stock provider on Soft-RoCE, with its doorbell turned into the ioctl that a client must use.
 */
extern const struct side stock_writes_by_ioctl;
/* Its test of latency for a figure in microseconds, else that of bandwidth. */
extern const struct side perftest_on_stock;
extern const struct side perftest_through_run;
/* The daemon's processor time, in microseconds a second, once a link has fallen silent. */
extern const struct side idle_link_cpu;
