/*
 * Soft-RoCE works through all QPs' requests in one line, on the host's processors, so a domain with
 * many busy QPs would make all others wait there. While the relay serves several domains, each may
 * have sends in that device for only a few QPs at a time. The rest wait in their rings for a slot.
 *
 * But for pacing_init(), these need the engine's lock.
 */
#pragma once

#include <stdint.h>

#include "daemon/base/list.h"

struct device;
struct relay_qp;

/* A domain's. */
struct pacing {
	unsigned int slots; /* 0 if the device needs no pacing */
	unsigned int taken;
	struct list waiting;
	uint64_t usual_ns; /* until the device completes something of a QP */
};

/* A QP's. */
struct pace {
	enum {
		PACE_IDLE,
		PACE_WAITING,
		PACE_GRANTED,
		PACE_SENDING
	} state;
	struct list link;
	uint32_t retired;  /* as last seen */
	uint64_t since_ns; /* that it has waited for a completion, or 0 */
};

void pacing_init(struct pacing *pacing, const struct device *device);
/* For each turn, once completions have been passed on. Returns whether the QP may post sends. */
bool pacing_admits(struct relay_qp *qp, bool can_send);
void pacing_leave(struct relay_qp *qp);
