#include "keeper/deadlines.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>

#include "keeper/items.h"
#include "proto/util.h"
#include "proto/uverbs.h"

/* A daemon that runs is given this long to end the window itself. */
#define GRACE_MS 1000
/* Each look goes through all items. */
#define LOOKS_APART_MS 100
#define NEVER UINT64_MAX

static uint64_t next_look_ms = NEVER;

void deadlines_note(const struct keeper_deadline *deadline)
{
	if (deadline->at_ms)
		next_look_ms = MIN(next_look_ms, deadline->at_ms);
}

void deadlines_review(void)
{
	next_look_ms = 0;
}

int deadlines_wait_ms(void)
{
	uint64_t now = monotonic_ms();

	return next_look_ms == NEVER ? -1 : (int)MIN(MAX(next_look_ms, now) - now, INT_MAX);
}

/* The kernel gives a handle out again, so the key tells whether it is still the window's. */
static bool is_still_there(int context, const struct keeper_deadline *deadline)
{
	uint32_t lkey = 0;
	uint32_t rkey = 0;
	uint64_t length = 0;
	const struct uverbs_attribute attributes[] = {
		{ UVERBS_ATTR_QUERY_MR_HANDLE, 0, deadline->handle, NULL },
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LKEY, lkey),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_RKEY, rkey),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, length),
	};

	return uverbs_call_method(context, deadline->driver, UVERBS_OBJECT_MR,
				  UVERBS_METHOD_QUERY_MR, attributes,
				  ARRAY_SIZE(attributes)) == 0 &&
	       lkey == deadline->lkey;
}

/* Returns whether that ended it. */
static bool end_window(const struct item *item)
{
	const struct keeper_deadline *deadline = &item->put.deadline;
	const struct item *context = item_find(STORE_CONTEXT, deadline->context);
	struct ib_uverbs_dereg_mr in = { .mr_handle = deadline->handle };

	if (!context || !is_still_there(context->fd, deadline))
		return false;

	int result = uverbs_invoke(
		context->fd, deadline->driver,
		&(struct uverbs_call){ .command = IB_USER_VERBS_CMD_DEREG_MR, UVERBS_IN(in) });
	if (result < 0)
		warnx("cannot end window %" PRIu64 ": %s", item->put.id, strerror(-result));
	return result == 0;
}

static void end_those_due(uint64_t by_ms, bool has_daemon)
{
	struct item *item;
	struct item *next;
	size_t ended = 0;

	next_look_ms = NEVER;
	HASH_ITER(hh, items, item, next) {
		uint64_t at_ms = item->put.deadline.at_ms;

		if (item->put.kind != STORE_DEADLINE || (has_daemon && !at_ms))
			continue;
		at_ms += has_daemon ? GRACE_MS : 0;
		if (at_ms > by_ms) {
			next_look_ms = MIN(next_look_ms, MAX(at_ms, by_ms + LOOKS_APART_MS));
			continue;
		}
		ended += end_window(item);
		item_remove(item);
	}
	if (ended)
		warnx("ended %zu window%s in the daemon's absence", ended, ended == 1 ? "" : "s");
}

void deadlines_enforce(bool has_daemon)
{
	uint64_t now = monotonic_ms();

	if (now >= next_look_ms)
		end_those_due(now, has_daemon);
}

void deadlines_enforce_all(void)
{
	end_those_due(NEVER, false);
}
