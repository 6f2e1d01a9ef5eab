/* A peer's connection request, which waits at a listener for the client's answer. */
#pragma once

#include "daemon/queue/listener.h"

struct conn_request {
	uint64_t id;
	struct listener *listener;
	struct list listener_link;
	struct list unproven_link;
	struct cm_id *cm_id;
	struct cm_param param;
	bool abandoned; /* by the peer */
	struct charge charge;
	struct job job;
};

/* The handler of a listener's CM id. */
cm_handler conn_request_arrive;
/* After a request has left the stage SENT_LEAVING. */
void conn_requests_review(void);
/* Rejects those that came in on a device that is going. */
void conn_requests_withdraw(const struct device *device);

/* NULL, with the call's error filled, if its session has no such request. */
struct conn_request *conn_request_find(struct call *call, uint64_t id);
/* The same, and NULL if its peer has given up. */
struct conn_request *conn_request_find_waiting(struct call *call, uint64_t id);
/* Each of these frees the request. */
struct cm_id *conn_request_take_id(struct conn_request *request);
void conn_request_reject(struct conn_request *request, const void *data, size_t length);
/* For an accept or a reject that has failed, since its client will not answer again. */
void conn_request_turn_away(struct session *session, uint64_t id);
