/*
 * What the daemon and the keeper say to each other: one message in each packet, with at most one
 * fd. Either may be of an older release, so the layout and the numbers never change.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEEPER_PROGRAM "rdmabroker-keeper"
#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_VERSION 1

enum store_kind {
	STORE_STATE = 1,    /* the record */
	STORE_CONTEXT = 2,  /* of a direct path */
	STORE_EVENTS = 3,   /* that context's */
	STORE_SESSION = 4,  /* a client's socket */
	STORE_CM_ID = 5,    /* a QP's rdma_cm channel */
	STORE_REGION = 6,   /* a memfd */
	STORE_KEPT = 7,	    /* the same, of a kept region */
	STORE_DEADLINE = 8, /* of a window; it has no fd */
};

enum keeper_type {
	KEEPER_HELLO = 1,  /* the keeper's first message */
	KEEPER_PUT = 2,	   /* replaces any item of that kind and id */
	KEEPER_REMOVE = 3, /* one that is not there is ignored */
	KEEPER_FETCH = 4,  /* the keeper answers with a PUT of each item, and then DONE */
	KEEPER_DONE = 5,
};

struct keeper_hello {
	uint32_t version;
	uint32_t pid;
	uint64_t fd_limit; /* its RLIMIT_NOFILE */
};

/* The MR that the keeper is to deregister if the daemon has not. */
struct keeper_deadline {
	uint64_t at_ms; /* on CLOCK_MONOTONIC. 0: the daemon is at it, and only its death counts */
	uint64_t context;
	uint32_t driver; /* RDMA_DRIVER_... */
	uint32_t handle;
	uint32_t lkey;
	uint32_t reserved;
};

struct keeper_message {
	uint32_t type;
	uint32_t kind;
	uint64_t id;
	union {
		struct keeper_deadline deadline;
		struct keeper_hello hello;
	};
};

_Static_assert(sizeof(struct keeper_message) == 48, "older programs know this size");

/* A region is one item whether or not it is kept, so that one message changes that. */
static inline uint32_t store_kind_key(uint32_t kind)
{
	return kind == STORE_KEPT ? STORE_REGION : kind;
}

/* How many fds a keeper with this limit can hold. It needs the rest for itself. */
uint64_t keeper_capacity(uint64_t fd_limit);

/* These give a negative errno on failure, and never block. */

/* A connected socket. -ECONNREFUSED means that no keeper listens in `dir`. */
int keeper_connect(const char *dir);
/* A listening socket, in place of that of a keeper that has ended. */
int keeper_listen(const char *dir);
/* The pid of the other end, or 0 in another pid namespace. -EPERM unless it is this user or root.
 */
int keeper_check_peer(int socket);
/*
 * The kernel notes who sends a packet while either end has this on, and tells the receiver the pid
 * as its own namespace knows it. SO_PEERCRED names whoever made the listening socket instead.
 */
int keeper_pass_credentials(int socket, bool on);
/* The pid of whoever sent the next packet, which stays queued. 0 if that cannot be told, or
 * -EAGAIN. */
int keeper_peek_sender(int socket);
/* `fd` may be -1, and stays the caller's. -EAGAIN asks to wait for room. */
int keeper_send(int socket, const struct keeper_message *message, int fd);
/* Sets `*fd`, to -1 if none came. -EPIPE is the end, and -EMFILE a message whose fd is lost. */
int keeper_receive(int socket, struct keeper_message *message, int *fd);
