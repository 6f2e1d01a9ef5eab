/* A crowd of clients that work, check their data, and are killed at random. */
#pragma once

#include "tests/support/support.h"

#define BLOCK_BYTES 4096
/* Under emulation a crowd can keep an acknowledgement waiting for seconds. */
#define SLOW_ACK_TIMEOUT 18

enum job {
	JOB_START,
	JOB_COPY,
	JOB_KEEP,
	JOB_WINDOW,
	JOB_POOL,
	JOB_VISIT,
	JOB_CLOSE,
	/* The rest are rare, and come in turn. */
	JOB_RARE,
	JOB_PD = JOB_RARE,
	JOB_SRQ,
	JOB_CHANNEL,
	JOB_UC,
	JOB_DATAGRAM,
	JOB_IDS,
	JOB_OWN_MEMORY,
	JOB_DMABUF,
	JOB_STREAM,
	JOB_IMPORT,
	JOB_COUNT
};

/* One client's place, which each successor takes over. */
struct seat {
	_Atomic unsigned port; /* of its listener; 0 if it has none or is about to lose it */
	_Atomic unsigned departures;
	_Atomic uint64_t saved; /* how many versions of its kept block it has seen complete */
};

/* In memory that all share. */
struct crowd {
	unsigned size;
	unsigned rest_ms; /* between jobs, on average */
	bool applies[JOB_COUNT];
	int dmabuf; /* with a slot of BLOCK_BYTES for each seat */
	uint8_t *dmabuf_bytes;
	_Atomic bool dispersing;
	_Atomic unsigned rare_turn;
	_Atomic uint64_t done[JOB_COUNT];
	_Atomic uint64_t latest_ns[JOB_COUNT];
	_Atomic uint64_t bytes_checked;
	struct seat seats[];
};

struct client {
	struct crowd *crowd;
	unsigned seat;
	struct rbk_session *session;
	unsigned port;
	struct ibv_mr *display; /* the block that visitors read */
	struct ibv_qp *reader;	/* with `peer`, a pair that lasts the session */
	struct ibv_qp *peer;
};

/* Ends only by a signal. */
_Noreturn void client_run(struct crowd *crowd, unsigned seat, unsigned seed);
/* Checks a seat's kept region for the last time, and deletes it. */
void client_retire(struct crowd *crowd, unsigned seat, struct rbk_session *session);

/* Each gives false if there turned out to be nothing to check. */
bool job_copy(struct client *client);
bool job_keep(struct client *client);
bool job_window(struct client *client);
bool job_pool(struct client *client);
bool job_visit(struct client *client);
bool job_pd(struct client *client);
bool job_srq(struct client *client);
bool job_channel(struct client *client);
bool job_uc(struct client *client);
bool job_datagram(struct client *client);
bool job_ids(struct client *client);
bool job_own_memory(struct client *client);
bool job_dmabuf(struct client *client);
bool job_stream(struct client *client);
bool job_import(struct client *client);
/* Whether the device and its data path can do the job. */
bool job_applies(enum job job);

/* Lists everything as a monitor, and destroys a domain that is in use. It takes the daemon. */
void operate(void *daemon);

/* Waits for the next event of an rdma_cm id, or a request on `own`, and serves visitors meanwhile.
 */
struct rbk_event *visits_await_own(struct client *client, const struct rbk_listener *own);
void visits_open(struct client *client);
/* Serves visitors for this long. */
void visits_serve(struct client *client, unsigned duration_ms);

/* By the client's `reader`, and all the way. */
void write_block(struct client *client, const struct ibv_mr *from, size_t length,
		 const struct rbk_descriptor *to, size_t offset);
/* Every word of a block follows from the first, its seed. */
void block_fill(void *block, size_t length, uint64_t seed);
void block_check(struct crowd *crowd, const void *block, size_t length, uint64_t seed);

static inline unsigned random_below(unsigned bound)
{
	return (unsigned)random() % bound;
}
