/*
 * Stands in for libibverbs under the relay of real devices. It moves no data, and fails on any
 * request that a real provider would have taken on trust to the daemon's harm.
 */
#pragma once

/* Of each so many requests it refuses one or, in turn, completes one with an error. 0 for none. */
void provider_fail_every(unsigned int period);
