/* The back ends of the data path. A new one is a table like this, and a line in datapath.c. */
#pragma once

#include "lib/queue/queues.h"

#define DATAPATHS_MAX 3

struct datapath {
	const char *name;	     /* as the daemon gives it in Device.backend */
	const struct driver *driver; /* of a direct path, or NULL */
	bool has_ring_fds;	     /* each queue comes with an fd to map */
	uint64_t max_window_length;  /* of a memory window */

	/* Of the back end's own structures, which begin with struct cq, qp and srq. */
	size_t cq_size;
	size_t qp_size;
	size_t srq_size; /* 0 if it has no SRQs, nor their operations */

	/* Each attach gets zeroed state. Its detach runs even if it failed, or never ran. */
	int (*attach_cq)(struct cq *cq, const Rbk__Cq *wire, int ring_fd, struct error *error);
	void (*detach_cq)(struct cq *cq);
	/* Optional, to resize a CQ: polls wait while it is paused, and it can then change rings. */
	void (*pause_cq)(struct cq *cq, bool paused);
	int (*move_cq)(struct cq *cq, const Rbk__Cq *wire, int ring_fd, struct error *error);
	/* Optional: its completions, and the sends that may yet add theirs unasked. */
	uint64_t (*count_owed)(struct cq *cq);
	int (*attach_qp)(struct qp *qp, const Rbk__Qp *wire, int ring_fd, struct error *error);
	void (*detach_qp)(struct qp *qp);
	int (*attach_srq)(struct srq *srq, const Rbk__Srq *wire, int ring_fd, struct error *error);
	void (*detach_srq)(struct srq *srq);

	/* Programs call these straight through verbs.h. They use the checks of verbs-checks.h. */
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr);
	int (*poll_cq)(struct ibv_cq *cq, int capacity, struct ibv_wc *wc);
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);

	/* How many more requests the send queue takes. */
	uint32_t (*send_room)(struct qp *qp);
	/* Only where the device overlooks a receive on a failed QP. False if the QP has not failed.
	 */
	bool (*flush_receives)(struct qp *qp);
	/* Finds the newest send request that failed as `wc` says, while its slot is not reused. */
	bool (*find_failed_send)(struct qp *qp, const struct ibv_wc *wc,
				 struct sent_request *request);
	/* These are optional: the daemon has reset the QP; an event was read from the CQ's fd. */
	void (*reset_qp)(struct qp *qp);
	void (*count_event)(struct cq *cq);
};

extern const struct datapath rxe_datapath;
extern const struct datapath mlx5_datapath;
extern const struct datapath relay_datapath;

/* Tells the daemon which back ends this library has. `hello` points into `names`. */
void datapath_offer(Rbk__Hello *hello, char *names[DATAPATHS_MAX]);
/* The slots that verbs.h calls, but for those on a CQ or QP, which only a back end can make. */
extern const struct ibv_context_ops datapath_common_ops;
/* Gives the device the back end that the daemon named, if this library has it. It may take `fd`. */
int datapath_open(struct device *device, const Rbk__Device *wire, int *fd, struct error *error);
