/*
 * The user-space half of a direct path: it maps the queues that the daemon made, writes requests
 * and reads completions. The library runs it for clients, and the daemon for its self-test.
 *
 * Each driver's table is a constant in its header, so that the library's posting loops inline it.
 */
#pragma once

#include "proto/error.h"
#include "proto/work-request.h"

/* The page of an adapter on which all of a context's queues are rung. */
struct doorbell_page {
	uint8_t *start;
	size_t size;
};

/* Where a new queue is to be found. A driver uses what it needs. */
struct queue_source {
	int context_fd;
	int ring_fd;
	uint8_t *doorbells;
};

/* What a new QP is, and the driver's structures for the queues that it uses. They outlast it. */
struct qp_parts {
	enum ibv_qp_type type;
	void *send_cq;
	void *recv_cq;
	void *srq; /* or NULL. With one, the QP has no receive queue */
};

/* `cq`, `qp` and `srq` are the driver's own structures. Requests have been checked against the
 * caps. */
struct driver {
	size_t cq_size;
	size_t qp_size;
	size_t srq_size;

	/* Optional. A driver that has this needs the context's fd for nothing else. */
	int (*map_doorbells)(struct doorbell_page *page, const Rbk__Device *wire, int context_fd,
			     struct error *error);

	/* Each attach gets zeroed state. Its detach runs even if it failed, or never ran. */
	int (*attach_cq)(void *cq, const Rbk__Cq *wire, const struct queue_source *source,
			 struct error *error);
	void (*detach_cq)(void *cq);
	/* Optional, to resize a CQ: polls wait while it is paused, and it can then change rings. */
	void (*pause_cq)(void *cq, bool paused);
	int (*move_cq)(void *cq, const Rbk__Cq *wire, struct error *error);
	int (*attach_qp)(void *qp, const struct qp_parts *parts, const Rbk__Qp *wire,
			 const struct queue_source *source, struct error *error);
	/* A child of fork() may have inherited a lock that is held, and takes none. */
	void (*detach_qp)(void *qp, bool forked);
	int (*attach_srq)(void *srq, const Rbk__Srq *wire, const struct queue_source *source,
			  struct error *error);
	void (*detach_srq)(void *srq);

	/* One thread at a time for each queue. `commit` ends a run of writes, and is optional. */
	bool (*send_has_room)(void *qp);
	uint32_t (*send_room)(void *qp); /* for how many requests */
	/* On a UD QP `address` is the Ah.driver of the request's AH. On others it is NULL. */
	void (*write_send)(void *qp, const struct ibv_send_wr *wr, uint32_t length,
			   const void *address);
	/* The same in fewer steps, for a plain request. */
	void (*write_plain)(void *qp, const struct ibv_send_wr *wr, uint32_t length,
			    bool is_inline);
	void (*commit_sends)(void *qp);
	bool (*recv_has_room)(void *qp);
	void (*write_recv)(void *qp, const struct ibv_recv_wr *wr, uint32_t length);
	void (*commit_recvs)(void *qp);
	bool (*srq_has_room)(void *srq);
	void (*write_srq_recv)(void *srq, const struct ibv_recv_wr *wr, uint32_t length);
	void (*commit_srq_recvs)(void *srq);
	/* Optional, for a doorbell that is a system call and needs no lock: 0 or a negative errno.
	 */
	int (*ring_sends)(void *qp);
	/* Only where the device overlooks a receive on a failed QP. False if the QP has not failed.
	 */
	bool (*flush_recvs)(void *qp);

	/* For these two, no thread may post. reset_qp is optional, and follows a move to RESET. */
	bool (*find_failed_send)(void *qp, const struct ibv_wc *wc, struct sent_request *request);
	void (*reset_qp)(void *qp);

	/* For any thread. count_event is optional, and follows each event read from the channel. */
	int (*poll)(void *cq, int capacity, struct ibv_wc *wc);
	int (*arm)(void *cq, bool solicited_only);
	void (*count_event)(void *cq);
};

/* Maps a part of a file that the daemon sent, or gives NULL. */
void *driver_map(int fd, uint64_t offset, uint64_t size, int protection, struct error *error);
