#include "daemon/region/takeover.h"

#include "daemon/region/hold.h"
#include "daemon/region/unheld.h"
#include "daemon/tenant/session-end.h"

static struct session *last_session_of(struct pd *pd)
{
	struct session_pd *first = list_first(&pd->sessions, struct session_pd, pd_link);

	return first && first->pd_link.next == &pd->sessions ? first->object.session : NULL;
}

static bool is_free(const struct pd *pd)
{
	return list_empty(&pd->sessions) && !pd->name && !pd->has_stuck_object;
}

/*
 * Connecting would end the PD's other registrations. So a PD that was made for one purpose, such as
 * that of `serve`, leaves another program's alone.
 */
static bool may_take(const struct session_pd *session_pd, const struct registration *registration)
{
	const struct pd *pd = registration->pd;

	return is_free(pd) &&
	       (session_pd_is_default(session_pd) || pd->unheld.next == pd->unheld.prev ||
		program_likeness(registration->program, session_pd->object.session->program));
}

static int find_by_region(struct call *call, struct session_pd *session_pd, struct region *region,
			  struct pd **result)
{
	struct registration *registration =
		unheld_choose(region, object_context(&session_pd->object), call->session->program);
	struct session *last = registration ? last_session_of(registration->pd) : NULL;

	if (last && last != call->session && last->is_dead)
		return session_end_and_wait(call, last, NULL);
	if (registration && may_take(session_pd, registration))
		*result = registration->pd;
	return 0;
}

static bool leaves_keys(struct session *session, const struct pd *pd)
{
	session_for_each(struct hold, hold, session, &hold_type)
		if (hold->region->kept)
			return true;
	return !list_empty(&pd->unheld);
}

/* The latest of those that are most like the caller. */
static int find_by_program(struct call *call, struct context *context, struct pd **result)
{
	int best = 1;

	list_for_each(struct pd, pd, &context->programs_pds, program_link) {
		int likeness = program_likeness(pd->program, call->session->program);
		struct session *last = last_session_of(pd);

		if (likeness < best)
			continue;
		if (last && last != call->session && last->is_dead && leaves_keys(last, pd))
			return session_end_and_wait(call, last, NULL);
		if (is_free(pd) && !list_empty(&pd->unheld)) {
			*result = pd;
			best = likeness;
		}
	}
	return 0;
}

int takeover_find(struct call *call, struct session_pd *session_pd, struct region *region,
		  struct pd **result)
{
	struct context *context = object_context(&session_pd->object);

	*result = NULL;
	if (context->dev.device->moves_mrs)
		return 0;
	sessions_find_dead();

	int found = region ? find_by_region(call, session_pd, region, result) : 0;
	if (found || *result || !session_pd_is_default(session_pd) || *session_pd->name)
		return found;
	return find_by_program(call, context, result);
}
