/*
 * A registration stays when its last holder goes, so that the next one gets the same keys without
 * pinning. No peer may reach it meanwhile: it stays in its PD only while that has no connected QP.
 * Else it moves to a PD of its own, or ends if the device cannot move it.
 */
#pragma once

#include "daemon/region/region.h"

/* 2 for the same command line, 1 for the same program's name, else 0. Hello.program has both. */
static inline int program_likeness(uint64_t a, uint64_t b)
{
	return a == b ? 2 : a >> 32 == b >> 32;
}

/* Keeps one whose last hold has ended. Once `pending` is done, no peer reaches it. */
void unheld_keep(struct registration *registration, struct completion_counter *pending);
/* Ends those of the program's earlier sessions that `registration` has made useless. */
void unheld_prune(struct registration *registration, struct completion_counter *pending);
/* The region's that is likeliest to have been this program's, or NULL. */
struct registration *unheld_choose(struct region *region, const struct context *context,
				   uint64_t program);
/* Brings that one into the PD, if the device can move it. It returns STEP_REPEAT meanwhile. */
int unheld_fetch(struct call *call, struct region *region, struct pd *pd);
/* After a restart: keeps or ends those that no hold has come back for. */
void unheld_settle(struct region *region);

/* Notes that a QP of the PD has a peer, or is about to get one. */
void unheld_note_peer(struct pd *pd, struct pd_peer *peer);
/*
 * The same before a QP of the call's session is connected with these rights. It returns STEP_REPEAT
 * until the PD has nothing unheld that the peer could reach. `is_pair` tells that the peer is a QP
 * of the same session.
 */
int unheld_await_none(struct call *call, struct pd *pd, struct pd_peer *peer, uint32_t access,
		      bool is_pair);
