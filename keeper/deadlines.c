#include "keeper/deadlines.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>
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

/* Returns whether that ended it. */
static bool end_window(const struct item *item)
{
	const struct keeper_deadline *deadline = &item->put.deadline;
	const struct item *context = item_find(STORE_CONTEXT, deadline->context);
	int result = context ? uverbs_dereg_mr_if_same(context->fd, deadline->driver,
						       deadline->handle, deadline->lkey)
			     : -ENOENT;

	if (result < 0 && result != -ENOENT)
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
		at_ms += has_daemon ? MIN(GRACE_MS, NEVER - at_ms) : 0;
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
