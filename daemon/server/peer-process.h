/*
 * The process that made a connection. Before Linux 6.5 a socket gives only its pid, which may be
 * another's by the time of the accept. If that matters, the pid is confirmed by a request that
 * comes after the pidfd was opened.
 */
#pragma once

#include <sys/types.h>

#include "proto/error.h"

struct peer_process {
	pid_t pid;
	int pidfd;     /* -1 if it is outside the daemon's pid namespace */
	bool by_pid;   /* so the pidfd may be another process's */
	bool in_doubt; /* no request may be read */
};

int peer_process_open(struct peer_process *process, int socket, pid_t pid, struct error *error);
/* Has the next request confirm the pid, if need be. The client must be waiting for a reply. */
int peer_process_doubt(struct peer_process *process, int socket, struct error *error);
/* Before a read. It ends the doubt, or fails, unless no request has come yet. */
int peer_process_check(struct peer_process *process, int socket, struct error *error);
