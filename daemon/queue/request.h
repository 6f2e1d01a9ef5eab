/* A connection request, which waits at a listener for the client's answer. */
#pragma once

#include "daemon/queue/listener.h"

struct request {
	uint64_t id;
	struct listener *listener;
	struct list listener_link;
	struct list unproven_link;
	struct cm_link *link;
	struct cm_offer offer;
	bool abandoned;
	struct charge charge;
	struct job job;
};

/* The handler of a listener's link. */
cm_handler request_arrive;
/* After a dialer has left the state DIALER_SENDING. */
void requests_review(void);
/* Rejects those that came in on a device that is going. */
void requests_withdraw(const struct device *device);

int request_find(struct call *call, uint64_t id, struct request **request);
int request_check_waiting(const struct request *request, struct error *error);
/* Each of these frees the request. */
struct cm_link *request_take_link(struct request *request);
void request_reject(struct request *request, const void *data, size_t length);
/* For an accept or a reject that could not be started, since its client will not answer again. */
void request_turn_away(struct session *session, uint64_t id);
