#include "daemon/region/lent-process.h"

#include "proto/message.h"

/* A copier's stack, its guard and its buffer. */
#define MAPPINGS_PER_PROCESS 3

static struct registry lent_processes;

struct lent_process *lent_process_find(struct session *session, const struct session_device *device)
{
	session_for_each(struct lent_process, process, session, &lent_process_type)
		if (process->object.device == device)
			return process;
	return NULL;
}

int lent_process_add(struct session *session, struct session_device *device,
		     const Rbk__LendProcess *request, int *fd, struct error *error)
{
	struct lent_process *process = lent_process_find(session, device);

	if (!process) {
		process = object_new(
			&lent_process_type, session, device, 0,
			COST([RESOURCE_FDS] = LENT_FDS, [RESOURCE_MAPPINGS] = MAPPINGS_PER_PROCESS,
			     [RESOURCE_QUEUE_MEMORY] = OWN_COPY_BYTES),
			error);
		if (!process)
			return error_result(error);
		for (int i = 0; i < LENT_FDS; i++)
			process->dev.fds[i] = -1;
		process->dev.uid = session->identity.credentials.uid;
		object_enlist(&process->object);
	}
	if (process->is_complete || process->dev.fds[request->kind] >= 0)
		return 0;
	process->dev.fds[request->kind] = take_fd(fd);
	if (request->identity)
		process->dev.identity =
			*MESSAGE(ProcessIdentity, process_identity, .pid = request->identity->pid,
				 .guard_page = request->identity->guard_page,
				 .secret = request->identity->secret);
	process->is_complete = process->dev.fds[RBK__LEND_PROCESS__KIND__MAPPINGS] >= 0 &&
			       process->dev.fds[RBK__LEND_PROCESS__KIND__MEMORY] >= 0;
	return 0;
}

static int destroy(struct object *object)
{
	struct lent_process *process = (struct lent_process *)object;

	if (process->dev.state)
		object_context(object)->dev.backend->close_process(&process->dev);
	for (int i = 0; i < LENT_FDS; i++)
		close_fd(&process->dev.fds[i]);
	return 0;
}

/* It is never saved: if the keeper held the userfaultfd, munmap() would wait for the next daemon.
 */
static bool restore(const struct restoring *restoring)
{
	return false;
}

const struct object_type lent_process_type = {
	.name = "lent process",
	.size = sizeof(struct lent_process),
	.registry = &lent_processes,
	.end_stage = END_PDS,
	.restore = restore,
	.destroy = destroy,
};
