/* What the daemon's messages mean. Nothing in them is trusted to be well formed. */
#pragma once

#include "lib/core/transport.h"

/* Checks the reply to a call and hands it to `on_reply`. Returns the call's result. */
int reply_take(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds, bool fds_lost);
/* Handles a message that answers no request. */
void reply_take_unasked(struct rbk_session *session, const Rbk__Reply *reply);
/* Destroys the object that the reply announces, if it announces one. */
void reply_undo(struct rbk_session *session, const Rbk__Reply *reply);

/* `wire` may be NULL, which gives `fallback`. */
void reply_read_error(struct error *error, const Rbk__Error *wire, enum rbk_code fallback);
void reply_read_private_data(struct rbk_private_data *data, const ProtobufCBinaryData *wire);
