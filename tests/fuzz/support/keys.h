/* Registered memory for the rings, and a model of what the entries in them may change of it. */
#pragma once

#include "daemon/device/backend.h"
#include "proto/ring.h"

#define KEYS_PDS 3
#define KEYS_OBJECTS 12

void keys_make(struct dev_context *of, const struct dev_pd pds[KEYS_PDS]);
/* Below 8, a region's key; below 16, one of a window's first two; else the number itself. */
uint32_t keys_translate(uint32_t number);
/* Ends a region, or from 8 on a window. Fails if a byte changed that no entry had the key for. */
void keys_end(unsigned int object);

/* An entry may now be read by a QP of the PD `own`, whose peer is in `peer`. */
void keys_note_send(const struct ring_send *entry, uint32_t max_sge, const struct dev_pd *own,
		    const struct dev_pd *peer);
void keys_note_receive(const struct ring_recv *entry, uint32_t max_sge, const struct dev_pd *own);

bool keys_is_live(uint32_t key);
/* Fails unless the grant gives no more than a region in that PD has. */
void keys_check_grant(const struct dev_grant *grant, const struct dev_pd *pd);
