/*
 * Runs a scenario again and again, failing the daemon's first call, then its second, and so on,
 * until a run has no call left to fail.
 */
#pragma once

#include "tests/faults/trial.h"

typedef void trial_step(struct trial *trial);

enum scenario_flag {
	ON_DEVICE = 1 << 0, /* it reaches the device, so each run on a real one sweeps it */
	SPENDS = 1 << 1,    /* a failure may use up what was prepared, as a failed connect a QP */
	ADMITS = 1 << 2,    /* it opens a session, which a failure may end */
	PEER_SUFFERS = 1 << 3, /* the failure may be the other end's, which then only rejects */
	HURRIED = 1 << 4,      /* it includes work that the daemon puts off */
	CONGESTED = 1 << 5,    /* its reply has to wait for room in the socket */
	AS_ROOT = 1 << 6,
	WITH_MW = 1 << 7,     /* it needs a device with memory windows */
	FIRST_IN_PD = 1 << 8, /* a refusal may leave the PD that it allocated, for the retry */
	RESHUFFLES = 1 << 9,  /* it succeeds with less if it cannot move a registration */
	WITH_UD = 1 << 10,    /* it needs a device with UD and UC QPs */
	OWN_MEMORY = 1 << 11, /* it needs a direct path or `local` */
	ONLY_LOCAL = 1 << 12,
	WITH_DMABUF = 1 << 13,	/* it needs udmabuf, and a device that takes dma-bufs */
	EVERY_CALL = 1 << 14,	/* it cannot run on `local`, so a device gets the full sweep */
	FULL_ONLY = 1 << 15,	/* the short form only rehearses it, on `local` */
	OWN_SHORTCUT = 1 << 16, /* it needs `local`, and a kernel that allows that shortcut */
	NOT_IWARP = 1 << 17,	/* it connects without rdma_cm, or asks for a P_Key */
	RESIZES = 1 << 18,	/* which the direct path of mlx5 cannot */
};

struct scenario {
	const char *name;
	Rbk__Request__BodyCase kind; /* that `act` sends; 0 for none */
	trial_step *prepare;	     /* or NULL */
	trial_step *act;	     /* only this meets the fault */
	trial_step *verify;	     /* that a success is a true one; or NULL */
	unsigned flags;
	trial_step *clean_up; /* what outlasts the sessions, which are closed; or NULL */
};

#define KIND(NAME) .kind = RBK__REQUEST__BODY_##NAME

/* Each ends with a scenario that has no name. */
extern const struct scenario session_scenarios[], admin_scenarios[], region_scenarios[],
	memory_scenarios[], queue_scenarios[], connection_scenarios[], id_scenarios[],
	pod_scenarios[];

void sweep(const struct scenario *scenarios);
/* The same for the calls of a daemon that takes over from one that was killed. */
void sweep_restart(void);

/* A pattern of scenarios to sweep in full, or NULL for the short form. */
const char *chosen_in_full(void);
/* Also sets the test's time limit. */
bool sweep_includes(const char *name);
/* Names the point that is being tried, for a failure's message and for the log. */
void point_begin(const char *name);
void point_end(const char *outcome);
