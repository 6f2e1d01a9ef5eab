/* The replacement librdmacm's ids and events, and what its files ask of each other. */
#pragma once

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "lib/verbs/private.h"
#include "proto/containers.h"

/* Each gives -1, with errno set. */
#define FAILED() (rbkv_failed(__func__), -1)
#define UNSUPPORTED(why) (rbkv_unsupported(__func__, why), -1)
#define REFUSED(errnum) (errno = (errnum), -1)

struct group {
	struct sockaddr_storage address;
	void *context;
	bool send_only;
	struct ibv_qp *attached; /* or NULL */
	union ibv_gid gid;
	uint16_t lid;
	struct group *next;
};

struct id {
	struct rdma_cm_id public;
	/* Events name it by this, since one may be on its way while the id is destroyed. */
	uintptr_t serial;
	UT_hash_handle hh;
	pid_t pid;
	unsigned int unacked; /* events that the program has taken */
	bool is_synchronous;
	/* Until its accept has succeeded, a request's id keeps its events here. */
	bool is_unaccepted;
	struct event *held;
	_Atomic unsigned int end_steps; /* those of enum end_step that are done */

	/* These are made when they are needed, since the options may change until then. */
	struct rbk_cm_id *cm;
	struct rbk_listener *listener;
	struct rbk_session *session;	 /* of those, until it is lost */
	_Atomic enum rbk_cm_state state; /* as far as the program knows */
	uint32_t flags;
	int traffic_class; /* these two as in rbk_connect_opts */
	int ack_timeout;

	struct sockaddr_storage bound; /* with the port that was granted */
	/* This host's addresses for which the daemon has been given a loopback one. */
	struct sockaddr_storage shown_local;
	struct sockaddr_storage shown_peer;
	struct ibv_sa_path_rec path;
	enum ibv_mtu mtu;
	uint8_t max_depth;	     /* of reads, on its device */
	struct rbk_cm_param request; /* that it was made for */
	struct group *groups;
	struct ibv_qp_init_attr *qp_attr; /* for the ids of rdma_get_request() */
};

/* What librdmabroker has reported. It becomes the program's event when the program takes it. */
struct event {
	struct rdma_cm_event public;
	struct id *id; /* of a request, the listener */
	enum rbk_event_type type;
	struct rbk_cm_info info;
	struct rbk_private_data data;
	struct rbk_request *request;
	enum rbk_code code;
	int errnum;
	uint64_t value; /* of the error */
	struct event *prev, *next;
};

static inline struct id *id_of(struct rdma_cm_id *id)
{
	return container_of(id, struct id, public);
}

static inline bool id_is_datagram(const struct id *id)
{
	return id->flags & RBK_CM_DATAGRAM;
}

/* channel.c. Here and below, a failure gives -1 or NULL and sets errno. */

/* The process's session, whose events then reach the channels. */
struct rbk_session *open_session(void);
/* It guards the channels, and each id's `groups`. Make no call of librdmabroker under it. */
void lock(void);
void unlock(void);
/* Lets events find the id. */
int channel_add(struct id *id);
/* Drops its events, and waits for the program to acknowledge those that it has taken. */
void channel_remove(struct id *id);
/* Takes its events along, and waits likewise. */
void channel_move(struct id *id, struct rdma_event_channel *to);
/* Queues the events that it has held back. Another thread may then destroy it. */
void channel_release(struct id *id);
/* Queues the end of an id, if that is still there. `error` may be NULL. */
int channel_post_end(uintptr_t serial, const struct rbk_error *error);
/* It waits as read() does on the channel's fd. */
struct event *channel_take(struct rdma_event_channel *channel);

/* id.c */

/* With no channel, it makes one of its own. */
struct id *id_new(struct rdma_event_channel *channel, void *context, enum rdma_port_space space);
/* Makes `id->cm`, for `request` unless that is NULL. It frees the request whatever the result. */
int id_open(struct id *id, struct rbk_request *request);
void id_close(struct id *id);
/* Shows the program the id's device and addresses. */
int id_update(struct id *id, const struct rbk_cm_info *info);
void id_drop_event(struct id *id);

/* host.c */

size_t address_size(const struct sockaddr *address);
in_port_t *address_port(struct sockaddr_storage *address);
bool same_host(const struct sockaddr *a, const struct sockaddr *b);
/* Gives the address to tell the daemon. If that is a stand-in, it puts the true one in `shown`. */
struct sockaddr_storage address_for_daemon(const struct sockaddr *address,
					   struct sockaddr_storage *shown);
/* The reverse. */
struct sockaddr_storage address_for_program(struct sockaddr_storage address,
					    const struct sockaddr_storage *shown);

/* events.c */

/*
 * A call that ends in an event begins with the first, and passes what that gives to the second,
 * which waits if the id is synchronous. Any other id may have been destroyed by then, by a thread
 * that has taken the event.
 */
struct id *id_if_synchronous(struct id *id);
int id_complete(struct id *id);

/* timewait.c */

enum end_step {
	END_CALLED = 1,
	END_REPORTED = 2
};

/* For rdma_disconnect() and RDMA_CM_EVENT_DISCONNECTED. The later one starts the time wait. */
void id_note_end(struct id *id, enum end_step step);

/* qp.c. They do nothing to an id that has no QP. */

/* Takes the QP to RTS. With no `depths`, it uses those that the peer has agreed to. */
int id_ready_qp(struct id *id, const struct rbk_cm_param *depths);
int id_fail_qp(struct id *id);
