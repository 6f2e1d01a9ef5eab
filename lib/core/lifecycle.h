/* Having the daemon create and destroy an object of any type. These need the session's lock. */
#pragma once

#include "lib/core/reply.h"
#include "lib/core/wait.h"

/* For one from object_new(). It is added as the reply is read, and freed if the call fails. */
int object_create(struct object *object, Rbk__Request *request, unsigned int expect_fds,
		  struct error *error);
/* The same for a request that carries `fd`, unless that is -1. It closes the fd. */
int object_create_sending(struct object *object, Rbk__Request *request, int fd,
			  unsigned int expect_fds, struct error *error);

/* Checks that it is unused, ends it, and frees it if object_is_gone(). */
int object_destroy(struct object *object, struct error *error);
/* The whole of a public call that only does that. It takes the lock itself. */
int object_destroy_call(const char *operation, void *self, const struct object_type *type);

/* Has the daemon destroy its side of the object, and leaves this side. */
int object_end(struct object *object, struct error *error);
/* The same in two steps, to have many under way. The error is the call's. */
void object_end_submit(const struct object *object, struct call *call);
int object_end_await(const struct object *object, struct call *call);

/* Whether a refusal means that the daemon no longer has the object. */
static inline bool object_is_unknown(const struct error *error)
{
	return error->code == RBK_E_BAD_HANDLE || error->code == RBK_E_RESTARTED;
}

/* Whether this side is to be freed. After these two failures, nobody could try again. */
static inline bool object_is_gone(int result, const struct error *error)
{
	return result == 0 || error->code == RBK_E_DEVICE_FAILURE ||
	       error->code == RBK_E_SESSION_LOST;
}

/* For a call on a dead object, which is the argument `field`. */
int object_dead_error(const struct object *object, const char *field, struct error *error);
