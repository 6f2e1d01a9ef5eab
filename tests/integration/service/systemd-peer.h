/* A remote peer that uses stock librdmacm and libibverbs, and none of this project's code. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The exit status once a write has failed. Any other failure gives 1. */
#define PEER_LOST_ACCESS 3

/* In memory that the peer's process shares with the test. */
struct stock_peer {
	const char *host;
	const char *port;
	uint64_t address;
	uint32_t rkey;
	_Atomic uint64_t written; /* the latest number whose write has completed */
	atomic_bool hang_up;
};

/* Connects, and writes 1, 2, 3... to the address until it is to hang up or a write fails. */
void stock_peer_run(void *stock_peer);
