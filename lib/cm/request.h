/* Connection requests that the program has yet to answer. These need the session's lock. */
#pragma once

#include "lib/core/session.h"

struct rbk_request {
	struct object object;
	char peer[RBK_ADDRESS_SIZE];
	char device[RBK_DEVICE_NAME_SIZE];
	char domain[RBK_NAME_MAX + 1];
	bool by_loopback;
	struct rbk_private_data data;
};

extern const struct object_type request_type;

/* NULL if memory is short. */
struct rbk_request *request_new(struct rbk_session *session, const Rbk__Event *wire);
/* Rejects the peer without waiting. */
void request_post_reject(struct rbk_session *session, uint64_t id);
