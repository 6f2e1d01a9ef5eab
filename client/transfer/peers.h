/* The peers of serve: which are admitted, what they are sent, and when they are dropped. */
#pragma once

#include "client/transfer/export.h"
#include "client/transfer/file-server.h"

struct peers {
	struct export *export;
	uint32_t qp_access;
	uint64_t count; /* that have a QP now */
	struct file_peer *file_peers;
	uint64_t next_report_ms;
};

/* Accepts the request, or rejects it and says why. */
void peers_answer(struct peers *peers, struct rbk_request *request);
void peers_drop(struct peers *peers, struct ibv_qp *qp);
/* RDMA itself never tells of a host that has vanished. */
void peers_drop_silent(struct peers *peers, uint64_t limit_ms);
