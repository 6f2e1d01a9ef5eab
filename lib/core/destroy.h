/* Having the daemon end an object. These need the session's lock. */
#pragma once

#include "lib/core/session.h"

/* Has the daemon destroy its side of an object. See object_is_gone(). */
int session_destroy(const struct object *object, int64_t extra_ms, struct error *error);
/* The same in two steps, as transport_begin() and transport_await(). */
void session_destroy_begin(const struct object *object, struct call *call);
int session_destroy_await(struct call *call, uint64_t start);

/* Whether a refusal means that the daemon no longer has the object. */
static inline bool object_is_unknown(const struct error *error)
{
	return error->code == RBK_E_BAD_HANDLE || error->code == RBK_E_RESTARTED;
}

/* Whether the local side is to be freed. After these two failures, nobody could try again. */
static inline bool object_is_gone(int result, const struct error *error)
{
	return result == 0 || error->code == RBK_E_DEVICE_FAILURE ||
	       error->code == RBK_E_SESSION_LOST;
}

/* Destroys without waiting, for an object that the program will never see. */
void session_discard(struct rbk_session *session, enum object_kind kind, uint64_t id);
