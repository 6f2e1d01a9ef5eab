/* Granting a key to a QP of `local`, so that its client can carry out requests itself. */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/queue/qp.h"
#include "daemon/region/region.h"
#include "daemon/requests/handlers.h"

struct grant_state {
	struct dev_grant grant;
	bool is_granted;
};

/* It holds only the region, and by its mode other users may reopen it to read but not to write. */
static bool import_is_dedicated(const struct memory *memory)
{
	int seals = fcntl(memory->fd, F_GET_SEALS);
	struct stat file;

	return seals > 0 && seals & F_SEAL_GROW && fstat(memory->fd, &file) == 0 &&
	       (uint64_t)file.st_size == memory->length && (file.st_mode & ALLPERMS) == 0644;
}

/* NULL unless the client may map its region. A hole in huge pages could raise SIGBUS there. */
static const struct registration *find_mappable(struct qp *qp, uint32_t key)
{
	const struct registration *registration =
		registration_find(object_context(&qp->object), key, 0);

	if (!registration || registration->region->domain != qp->object.session->domain)
		return NULL;

	const struct memory *memory = &registration->region->memory;
	if (memory->fd < 0 || memory->read_only || memory_is_huge(memory))
		return NULL;
	return !memory->imported || import_is_dedicated(memory) ? registration : NULL;
}

/* A key that is not granted is no failure: its requests take the relay. */
static int check_grant(struct call *call)
{
	const Rbk__GrantKey *request = call->request->grant_key;
	struct grant_state *state = call->state;
	struct qp *qp = registry_find(&qps, request->qp);

	if (!qp || qp->object.session != call->session || !object_is_live(&qp->object) ||
	    !qp_backend(qp)->grant_key ||
	    call->session->domain->policy.datapath == RBK_DATAPATH_RELAY)
		return STEP_LAST;
	state->grant = (struct dev_grant){ .key = request->key,
					   .is_remote = request->remote,
					   .slot = request->slot,
					   .may_map = find_mappable(qp, request->key),
					   .uid = call->session->identity.credentials.uid };
	counter_add(&qp->object.work);
	call->object = qp;
	return STEP_NEXT;
}

static int grant(struct call *call)
{
	struct grant_state *state = call->state;
	struct qp *qp = call->object;

	state->is_granted =
		qp_backend(qp)->grant_key(&qp->object.device->dev, &qp->dev, &state->grant) == 0;
	return 0;
}

static Rbk__Grant grant_message(const struct dev_grant *grant)
{
	Rbk__Grant message = RBK__GRANT__INIT;

	message.address = grant->address;
	message.length = grant->length;
	message.access = grant->access;
	return message;
}

/* It gives no right: the kernel decides whether the client may reach that process. */
static void send_own_memory(struct call *call, struct dev_grant *grant)
{
	struct wire_fds fds = { 2, { grant->life_fd, grant->life_fd } };
	Rbk__Grant reply = grant_message(grant);

	reply.process = &grant->process;
	reply.start = grant->start;
	call_reply_with_fds(call, &REPLY(GRANT, grant, &reply), &fds);
}

static void send_region(struct call *call, const struct dev_grant *grant)
{
	const struct registration *registration = find_mappable(call->object, grant->key);

	if (!registration)
		return;

	const struct memory *memory = &registration->region->memory;
	bool writes = grant->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	CLEANUP(close_fd) int read_only = writes ? -1 : memory_reopen(memory, O_RDONLY);
	struct wire_fds fds = { 2, { grant->life_fd, writes ? memory->fd : read_only } };
	Rbk__Grant reply = grant_message(grant);

	reply.offset = memory->offset + registration->offset;
	if (fds.fd[1] >= 0)
		call_reply_with_fds(call, &REPLY(GRANT, grant, &reply), &fds);
}

static int reply_with_grant(struct call *call)
{
	struct grant_state *state = call->state;
	struct qp *qp = call->object;
	bool is_granted = state->is_granted && object_is_live(&qp->object);

	if (is_granted && state->grant.start)
		send_own_memory(call, &state->grant);
	else if (is_granted)
		send_region(call, &state->grant);
	counter_done(&qp->object.work);
	return STEP_LAST;
}

const struct handler grant_key_handler = {
	.steps = { STEP(check_grant), WORKER_STEP(grant, reply_with_grant) },
	.state_size = sizeof(struct grant_state),
};
