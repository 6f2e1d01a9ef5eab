/*
 * Copying to and from a program's own memory in the poster's thread. It works only where the kernel
 * would let the poster debug that program. Wherever it fails, the relay does the request instead.
 */
#pragma once

#include <stdbool.h>

#include "proto/rdmabroker.pb-c.h"

struct process;

/* Bytes that this process has mapped, or with a `process`, registered memory of that one. */
struct process_bytes {
	const struct process *process;
	char *start;
};

/* Gives NULL if the process is out of reach. All who name one process share the result. */
struct process *process_get(const Rbk__ProcessIdentity *identity);
void process_put(struct process *process);

/* At least one side is of a process. After a failure, some bytes may have been copied. */
bool process_copy(struct process_bytes to, struct process_bytes from, size_t length);
