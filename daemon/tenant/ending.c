#include "daemon/tenant/ending.h"

#include "daemon/base/hash.h"

struct ending {
	uint64_t id;
	UT_hash_handle hh; /* in its session */
	struct session *session;
	struct completion_counter pending;
	struct completion_counter *outer;
	struct list waiters;
};

static void note_refusal(struct refused *refused, uint64_t id, int result)
{
	refused->first_id = refused->result ? MIN(refused->first_id, id) : id;
	refused->last_id = MAX(refused->last_id, id);
	refused->result = result;
}

static void ended(struct completion_counter *pending)
{
	struct ending *ending = container_of(pending, struct ending, pending);
	struct session *session = ending->session;
	struct completion_counter *outer = ending->outer;
	int result = pending->failure;
	struct list waiters;

	list_take_all(&waiters, &ending->waiters);
	if (result < 0)
		note_refusal(&session->refused, ending->id, result);
	HASH_DEL(session->endings, ending);
	free(ending);
	calls_resume(&waiters, NULL);
	counter_done_with(outer, result);
	counter_done(&session->teardown);
}

struct completion_counter *ending_begin(struct session *session, uint64_t id,
					struct completion_counter *outer)
{
	struct ending *ending = calloc(1, sizeof(*ending));

	if (ending) {
		*ending = (struct ending){ .id = id, .session = session, .outer = outer };
		HASH_ADD(hh, session->endings, id, sizeof(id), ending);
	}
	/* Ending access must not need memory. Without it, only `outer` learns how it went. */
	if (!ending || !hash_added(ending)) {
		free(ending);
		return counter_add(outer);
	}
	list_init(&ending->waiters);
	ending->pending = counter_start(ended);
	counter_add(outer);
	counter_add(&session->teardown);
	return &ending->pending;
}

int ending_await(struct call *call, uint64_t id)
{
	struct ending *ending;

	HASH_FIND(hh, call->session->endings, &id, sizeof(id), ending);
	return ending ? call_wait(call, &ending->waiters) : 0;
}
