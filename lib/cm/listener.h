/* Listeners. These need the session's lock. */
#pragma once

#include "lib/cm/address.h"
#include "lib/core/session.h"

/* Gets a listener's requests in place of the program. One that it does not take is rejected. */
struct request_taker {
	bool (*take)(struct request_taker *taker, const Rbk__Event *request);
};

/* A listener that the program never sees. It fills in the address's port. NULL on failure. */
struct rbk_listener *listener_open_own(struct rbk_session *session, struct device *device,
				       struct address *address, struct request_taker *taker,
				       struct error *error);
void listener_close_own(struct rbk_listener *listener);

void listener_take_event(struct rbk_session *session, const Rbk__Event *wire);
void listener_take_error(struct rbk_session *session, const Rbk__Event *wire);
