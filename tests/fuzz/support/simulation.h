/*
 * Time, chance and threads that depend on the input alone. The product's threads never run at once:
 * each runs when it is told to, until it would sleep.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* At the start of each input. */
void simulation_reset(void);

void simulation_pass_time(uint64_t ms);

/* Does all the jobs that the workers have been given. */
void simulation_run_workers(void);
/* Serves the rings until the relay has nothing more to do for now. */
void simulation_run_relay(void);
