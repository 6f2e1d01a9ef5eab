/* Answers the requests of get and put. Each peer has a thread, since a scan takes long. */
#pragma once

#include "client/transfer/file.h"

struct file_peer;

/*
 * Call it before accepting. The QP must have a CQ to itself, and `access` is what its peer may do.
 * It reports a failure to make the thread or its buffer in `error`.
 */
int file_peer_start(struct file_peer **peers, struct rbk_session *session, struct ibv_qp *qp,
		    struct file file, uint32_t access, struct error *error);
/* The QP of a peer that keeps other writers out and has said nothing for so long, or NULL. */
struct ibv_qp *file_peers_find_silent(const struct file_peer *peers, uint64_t limit_ms);
/* Destroys a QP, and its peer if it has one. It fails as rbk_qp_destroy() does. */
int file_peer_destroy_qp(struct file_peer **peers, struct ibv_qp *qp);
/* Before the session is closed, which ends the rest. */
void file_peers_stop(struct file_peer **peers);
