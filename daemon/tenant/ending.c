#include "daemon/tenant/ending.h"

#include "daemon/base/hash.h"

struct ending {
	uint64_t id;
	UT_hash_handle hh; /* in its session */
	struct session *session;
	struct barrier barrier;
	struct barrier *outer;
	struct list waiters;
};

static void note_refusal(struct refused *refused, uint64_t id, int result)
{
	refused->first_id = refused->result ? MIN(refused->first_id, id) : id;
	refused->last_id = MAX(refused->last_id, id);
	refused->result = result;
}

static void ended(struct barrier *barrier)
{
	struct ending *ending = container_of(barrier, struct ending, barrier);
	struct session *session = ending->session;
	struct barrier *outer = ending->outer;
	int result = barrier->failure;
	struct list waiters;

	list_take_all(&waiters, &ending->waiters);
	if (result < 0)
		note_refusal(&session->refused, ending->id, result);
	HASH_DEL(session->endings, ending);
	free(ending);
	calls_resume(&waiters, NULL);
	barrier_leave_with(outer, result);
	barrier_leave(&session->teardown);
}

struct barrier *ending_begin(struct session *session, uint64_t id, struct barrier *outer)
{
	struct ending *ending = calloc(1, sizeof(*ending));

	if (ending) {
		*ending = (struct ending){ .id = id, .session = session, .outer = outer };
		HASH_ADD(hh, session->endings, id, sizeof(id), ending);
	}
	/* Ending access must not need memory. Without it, only `outer` learns how it went. */
	if (!ending || !hash_added(ending)) {
		free(ending);
		return barrier_enter(outer);
	}
	list_init(&ending->waiters);
	ending->barrier = barrier_open(ended);
	barrier_enter(outer);
	barrier_enter(&session->teardown);
	return &ending->barrier;
}

int ending_await(struct call *call, uint64_t id)
{
	struct ending *ending;

	HASH_FIND(hh, call->session->endings, &id, sizeof(id), ending);
	return ending ? call_wait(call, &ending->waiters) : 0;
}
