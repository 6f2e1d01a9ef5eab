/* What each domain uses at one moment, and how fast its counters have grown since the last. */
#pragma once

#include <uthash.h>

#include "client/query/session.h"

enum figure {
	FIGURE_SESSIONS,
	FIGURE_REGIONS,
	FIGURE_PINNED,
	FIGURE_QPS,
	FIGURE_FULLEST, /* in percent, of the quota that is nearest to its limit */
	/* These are rates, for each second. */
	FIGURE_BYTES,
	FIGURE_REQUESTS,
	FIGURE_REFUSALS,
	FIGURE_ERRORS,
	FIGURE_COUNT,
};

#define FIRST_RATE FIGURE_BYTES

struct use {
	char name[2 * RBK_NAME_MAX];
	char fullest[32];	       /* that quota's key, or empty if nothing is in use */
	double figures[FIGURE_COUNT];  /* NAN where nothing has been measured */
	uint64_t totals[FIGURE_COUNT]; /* from which the rates come */
	bool is_gone;		       /* a user's domain, of which only the counters are left */
	UT_hash_handle hh;
};

#define PORTS_MAX 64

/* What a device has counted of all programs' bytes. */
struct port {
	char name[RBK_DEVICE_NAME_SIZE];
	uint64_t totals[2]; /* sent, and received */
	double rates[2];
};

struct sample {
	uint64_t taken_ms;   /* 0 for no sample */
	struct use *domains; /* by name */
	struct use host;
	bool has_host; /* a user of broker.sock sees only one domain */
	uint64_t pinned_limit;
	size_t port_count;
	struct port ports[PORTS_MAX];
};

/* Replaces the sample with the next. After a failure there is none, and rbk_last_error() says why.
 * The connection is opened again when it has to be. */
bool sample_take(struct sample *sample, struct control *control, const struct invocation *call);
void sample_free(struct sample *sample);
