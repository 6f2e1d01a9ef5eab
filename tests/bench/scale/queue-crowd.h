/* What requests cost a daemon that has many QPs, PDs, connections, sessions and domains. */
#pragma once

#include "tests/bench/bench.h"

/* A row's load. */
struct queue_crowd {
	unsigned qps;	   /* each has a PD to itself, and is one end of a connection */
	unsigned sessions; /* each has a listener */
	unsigned domains;
};

/* In microseconds a call, beside the crowd and beside a tenth of it. */
extern const struct side mix_in_crowd;
extern const struct side mix_in_tenth;
