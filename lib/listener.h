/* Listeners, and the connection requests that come to them. These need the session's lock. */
#pragma once

#include "lib/session.h"

struct rbk_request {
	struct object object;
	char peer[RBK_ADDRESS_SIZE];
	struct rbk_private_data data;
};

void listener_take_event(struct rbk_session *session, const Rbk__Event *wire);

void request_free(struct rbk_request *request);
/* Rejects the peer without waiting. */
void request_turn_away(struct rbk_session *session, uint64_t id);
