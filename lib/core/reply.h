/* What the daemon's messages mean. Nothing in them is trusted to be well formed. */
#pragma once

#include "lib/core/session.h"

/* Handles what reading the socket gave: a packet in the transport's buffer, or an errno. */
void reply_handle_packet(struct rbk_session *session, ssize_t length, struct wire_fds *fds,
			 bool fds_lost);
/* The daemon has said that it ends the session. `reason` may be NULL. */
void reply_take_closing(struct rbk_session *session, const Rbk__Error *reason);
/* Has the daemon destroy an object that the program will never see, without waiting. */
void reply_discard(struct rbk_session *session, const struct object_type *type, uint64_t id);

/* For CLEANUP(). */
void reply_free(Rbk__Reply **reply);
/* `wire` may be NULL, which gives `fallback`. Returns `error`. */
struct error *reply_read_error(struct error *error, const Rbk__Error *wire, enum rbk_code fallback);
void reply_read_private_data(struct rbk_private_data *data, const ProtobufCBinaryData *wire);
int reply_read_gid(struct ibv_gid_entry *entry, const Rbk__Gid *wire, struct error *error);

/* The bodies of a message share one union of pointers, so any member stands for them all. */
static inline uint64_t reply_object_id(const Rbk__Reply *reply, const struct object_type *type)
{
	return *(const uint64_t *)(const void *)((const char *)reply->done + type->id_offset);
}

static inline Rbk__Request *destroy_request(const struct object_type *type, Rbk__Request *request,
					    Rbk__Target *target)
{
	*request = *REQUEST(DESTROY_QP, destroy_qp, target);
	request->body_case = type->destroy_request;
	return request;
}
