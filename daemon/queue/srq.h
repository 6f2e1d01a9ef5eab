/* A shared receive queue, made for one session. */
#pragma once

#include "daemon/region/session-pd.h"

struct srq {
	struct object object;
	struct dev_srq dev;
	struct session_pd *pd;
	unsigned int users;	/* QPs */
	_Atomic uint32_t limit; /* as it was set, until its event */
};

extern const struct object_type srq_type;
extern struct registry srqs;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct srq *srq_new(struct session_pd *pd, uint64_t id, uint32_t depth, uint32_t sge,
		    struct error *error);
/* On a worker. */
int srq_create(struct srq *srq, struct error *error);
/* Fills in all but the limit. `info` points into the SRQ. */
void srq_describe(const struct srq *srq, Rbk__SrqInfo *info);
