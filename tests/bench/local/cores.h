/* Holding a row to two cores, as on a small CI runner. */
#pragma once

#include "tests/bench/process.h"

/* Holds this process, and those that it starts from now on, to the first two that it may use. */
void keep_to_two_cores(void);
/* The number of the first (0) or the second (1) of those. */
unsigned core_number(unsigned which);
void keep_to_core(unsigned which);

/* A process that spins on either core, or none. */
struct child spinner_start(bool is_wanted);
void spinner_stop(struct child *spinner);
