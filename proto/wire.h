/* Framing: one protobuf message in each packet, with its fds attached. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#include "proto/rdmabroker.pb-c.h"

#define WIRE_VERSION 1
#define WIRE_ADDRESSES_MAX 16 /* of one host, in a request */
#define WIRE_MESSAGE_MAX 65536
#define WIRE_FDS_MAX 4
/* Asks for 0 in a field where 0 means the default. */
#define WIRE_ZERO (-1)

#define WIRE_DEFAULT_DIR "/run/rdmabroker"
#define WIRE_DIR_VARIABLE "RDMABROKER_DIR"
#define WIRE_DOMAIN_VARIABLE "RDMABROKER_DOMAIN"
#define WIRE_BROKER_SOCKET "broker.sock"
#define WIRE_CONTROL_SOCKET "control.sock"
#define WIRE_MONITOR_SOCKET "monitor.sock"
#define WIRE_GROUP "rdmabroker" /* of the broker socket */
#define WIRE_MONITOR_GROUP "rdmabroker-monitor"

struct error;

struct wire_fds {
	unsigned int count;
	int fd[WIRE_FDS_MAX];
};

void wire_fds_close(struct wire_fds *fds);

/* `dir`, else the environment's, else the default. */
const char *wire_runtime_dir(const char *dir);
int wire_socket_address(const char *dir, const char *name, struct sockaddr_un *address);
/* Returns a connected socket or a negative errno. It waits only if the daemon's backlog is full. */
int wire_connect(const char *dir, const char *name, int timeout_ms);
/* Who must do what, so that this user can open the socket at `path`. */
const char *wire_access_remedy(const char *path);
/* Puts its failure into words. */
int wire_connect_error(struct error *error, int errnum, const char *dir, const char *name);

/* These never block: they give -EAGAIN instead. `fds` may be NULL, and stays the caller's. */
int wire_send_bytes(int socket, const void *bytes, size_t length, const struct wire_fds *fds);
int wire_send(int socket, const ProtobufCMessage *message, const struct wire_fds *fds);

/*
 * Takes one packet without blocking, and returns its length. 0 is the end of the stream (or an
 * empty packet, which cannot be told from it). With -EMSGSIZE the packet was too long, and with
 * -EMFILE some of its fds were lost; the packet is then consumed and no fd stays open.
 */
ssize_t wire_receive(int socket, uint8_t buffer[WIRE_MESSAGE_MAX], struct wire_fds *fds);
/*
 * The same for the library. It can block, keeps fds off the numbers of closed standard streams, and
 * delivers a packet that lost fds, with those that arrived.
 */
ssize_t wire_receive_partial(int socket, uint8_t buffer[WIRE_MESSAGE_MAX], struct wire_fds *fds,
			     bool block, bool *fds_lost);
