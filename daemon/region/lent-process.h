/* The fds by which `local` reaches a session's own memory. They are kept until the session ends. */
#pragma once

#include "daemon/tenant/object.h"

struct lent_process {
	struct object object;
	struct dev_process dev;
	bool is_complete; /* so its fds no longer change, and workers may use them */
	struct serial_queue serial_queue;
};

extern const struct object_type lent_process_type;

/* NULL if the session has lent nothing. */
struct lent_process *lent_process_find(struct session *session,
				       const struct session_device *device);
/* Takes over the fd, unless it has one of that kind or is complete. */
int lent_process_add(struct session *session, struct session_device *device,
		     const Rbk__LendProcess *request, int *fd, struct error *error);

static inline bool lent_process_is_complete(const struct lent_process *process)
{
	return process && process->is_complete;
}
