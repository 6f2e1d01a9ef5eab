/*
 * Memfds that are already zeroed, populated and mapped, for new regions of the usual sizes. It
 * holds only pages that no client has ever had, and only sizes that have been asked for.
 */
#pragma once

#include "daemon/memory/memory.h"

/* If one fits, `memory` gets its fd, which is not yet sealed, and `mapping` its pages. */
bool reserve_take(struct memory *memory, struct mapping *mapping);
/* Follows a change of the host's policy. */
void reserve_review(void);
/* After this it only shrinks, to nothing, as the workers finish. */
void reserve_stop(void);

uint64_t reserve_bytes(void);
unsigned int reserve_count(void);
