/* One run of a scenario: its sessions, the objects that it has made, and how its request went. */
#pragma once

#include "tests/faults/census.h"
#include "tests/support/support.h"

#define TRIAL_INBOX_MAX 64
/* The daemon's policy has a domain "guests" with a socket, and "staff" for this group. */
#define STAFF_GID 61010

/* A session that takes the daemon's refusals, and its hanging up, as results. */
struct party {
	struct trial *trial;
	struct raw *raw; /* NULL until it connects */
	uint64_t session;
	bool lost;
	/* What arrived while it was waiting for something else. */
	Rbk__Reply *inbox[TRIAL_INBOX_MAX];
	size_t inbox_count;
};

struct trial {
	struct subject *subject;
	struct party client, other, admin;
	/* While this is set, a refusal goes to `errors`. At other times it fails the test. */
	bool exposed;
	const Rbk__Error *errors[4];
	size_t error_count;
	bool kinds_sent[128]; /* while exposed */

	/* The scenario's own. */
	Rbk__Reply *reply;
	Rbk__Region *region;
	Rbk__Endpoint *endpoint;
	uint64_t object, pd, cq, qp, peer_qp, listener, connect_id, request, peer_id;
	uint32_t cm_flags, qpn, peer_qpn;
	unsigned port;
	int channel_fd;
};

/* ASK(party, PING, ping, EMPTY) gives the reply, or NULL if it was refused. */
#define ASK(party, ...) party_ask(party, REQUEST(__VA_ARGS__), -1)

/* `socket` is a path. It closes any earlier connection. */
void party_connect(struct party *party, const char *socket);
/* Connects and says hello. `domain` may be NULL. */
Rbk__Reply *party_greet(struct party *party, const char *socket, const char *domain);
void party_close(struct party *party);
/* `fd` is -1, or goes with the request. */
uint64_t party_send(struct party *party, Rbk__Request *request, int fd);
/* The reply to `id`, or if `kind` is not 0, an earlier event of that kind. NULL if refused. */
Rbk__Reply *party_await(struct party *party, uint64_t id, Rbk__Event__Kind kind);
Rbk__Reply *party_ask(struct party *party, Rbk__Request *request, int fd);
/* Waits for one more packet, for the inbox. */
void party_receive(struct party *party);
/* Reads what has arrived, and so learns if the daemon has ended the session. */
void party_catch_up(struct party *party);
#define expect_wire_event(party, KIND) party_await(party, 0, RBK__EVENT__KIND__##KIND)->event
/* The request fails with this code, unless the session is lost. */
void party_await_refusal(struct party *party, uint64_t id, enum rbk_code code);
void party_expect_refusal(struct party *party, Rbk__Request *request, enum rbk_code code);

/* Whether the daemon has said that the device would not destroy something. */
bool device_has_refused(const struct trial *trial);

const char *trial_socket(const struct trial *trial, const char *name);
const char *trial_config(void);

/* Steps that scenarios share. The first three do nothing the second time. */
void with_session(struct trial *trial);
void with_admin(struct trial *trial);
void with_device(struct trial *trial);
/* The party's default PD has been used. */
void use_default_pd(struct party *party);
void with_pd(struct trial *trial);
void with_region(struct trial *trial);
void with_window(struct trial *trial);
void with_cq(struct trial *trial);
void with_qps(struct trial *trial);
void with_paired_qps(struct trial *trial);
void with_listener_and_qps(struct trial *trial);
void with_request(struct trial *trial);
/* One object of each kind that the device has. */
void with_every_kind(struct trial *trial);
/* Its parts, which are in scenarios/. */
void with_own_mr(struct trial *trial);
void with_every_queue(struct trial *trial);
void with_connected_ids(struct trial *trial);
void with_used_pd(struct trial *trial);
void import_dmabuf(struct trial *trial);

/* For the key of `region`, on `qp`. */
void grant_key(struct trial *trial);
void key_is_granted(struct trial *trial);
Rbk__Reply *ask_for_qp(struct trial *trial);
Rbk__Listing *list_objects(struct party *party, Rbk__List__Kind kind);
void assert_qp_state(struct trial *trial, uint64_t qp, enum ibv_qp_state state);
