/* A client that keeps the daemon busy with every kind of object, and checks each transfer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* What one client holds between its rounds. */
#define LOAD_REGIONS 3
#define LOAD_WINDOWS 1
#define LOAD_LISTENERS 1
/* And on the direct path, these too. */
#define LOAD_QPS 2
#define LOAD_CM_IDS 2

/* In memory that the client's process shares with the test. */
struct load {
	uid_t uid;
	bool relayed;
	/* Goes up before a kill, and again when a daemon is ready: it is odd in between. */
	const atomic_uint *phase;
	atomic_uint rounds;	 /* finished */
	atomic_uint round_limit; /* it rests once it has finished this many */
	atomic_bool resting;
	atomic_bool finish; /* it then checks and deletes what it kept, and exits */
};

void load_run(void *argument);
