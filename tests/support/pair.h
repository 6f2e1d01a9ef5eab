/* Two connected QPs, each with a region. */
#pragma once

#include "tests/support/objects.h"

#define END_BYTES 16384

struct end {
	struct rbk_session *session;
	struct ibv_qp *qp;
	struct ibv_mr *mr; /* END_BYTES, with ACCESS_ALL */
	uint8_t *bytes;
	struct rbk_descriptor region;
};

struct pair {
	struct end a;
	struct end b;
};

/* `opts` is for each QP. NULL gives the defaults, with REMOTE_ALL. */
struct end make_end(struct rbk_session *session, const struct rbk_qp_opts *opts);
/* In one session, by rbk_qp_pair(). */
struct pair make_pair(const struct rbk_qp_opts *opts);
/* In two sessions: `a` connects, and `b` accepts. */
struct pair connect_pair(const struct rbk_qp_opts *opts);
void connect_ends(const struct end *client, const struct end *server);

/* A signalled request with one SGE, from the start of one region to the start of the other. */
struct ibv_send_wr *make_request(enum ibv_wr_opcode opcode, const struct end *from, uint32_t length,
				 const struct rbk_descriptor *to);
struct ibv_sge sge_at(const struct end *end, size_t offset, uint32_t length);
void post(const struct end *end, struct ibv_send_wr *request);
void post_receive(const struct end *end, uint64_t wr_id, size_t offset, uint32_t length);
/*
 * On iWARP a write completes once it is sent. This then waits until the peer has taken what was
 * sent before, and returns how that ended. Elsewhere a completion has said as much.
 */
enum ibv_wc_status await_delivery(struct ibv_qp *qp);
/* Carries out one request on 8 bytes, and returns how it ended; a write, at the peer. */
enum ibv_wc_status attempt(enum ibv_wr_opcode opcode, const struct end *from,
			   const struct rbk_descriptor *to);
/* The peer refuses the key, range or right. On iWARP it may only end the connection. */
#define assert_access_fails(opcode, from, to) check_access_fails(HERE, opcode, from, to)
void check_access_fails(const char *file, int line, enum ibv_wr_opcode opcode,
			const struct end *from, const struct rbk_descriptor *to);
bool is_access_error(enum ibv_wc_status status);
/* What a QP reports as its peer's number. iWARP does not exchange them. */
uint32_t known_qpn(const struct ibv_qp *peer);
/* Writes from `a` to `b`, and checks what arrives. */
void assert_data_moves(const struct pair *pair);
