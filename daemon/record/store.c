#include "daemon/record/store.h"

#include "daemon/base/array.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/record/keeper-link.h"

#define KIND_MASK 0x3f
#define HAND_OVER_WAIT_MS 5000
#define HAND_OVER_PAUSE_US 10000

/* There is one for each region, so it is kept small. */
struct __attribute__((packed)) stored {
	uint64_t id;
	uint8_t kind : 6; /* 0 if the fd is not stored */
	bool unsent : 1;
	bool was_sent : 1; /* to any keeper, which may have handed it on to the present one */
};

struct stored_deadline {
	struct list link;
	struct keeper_message put;
	bool was_sent;
};

/* By fd. */
static struct stored *table;
static size_t table_length;
static size_t table_room;
static size_t first_unsent; /* none before this is */
static size_t unsent_count;
static uint64_t used;

static struct list sent_deadlines = LIST_INIT_STATIC(sent_deadlines);
static struct list unsent_deadlines = LIST_INIT_STATIC(unsent_deadlines);
static size_t deadline_count;

/* Those that are yet to be sent. There is room for one for each item, so that removing cannot fail.
 */
static struct stored *removals;
static size_t removal_count;
static size_t removal_room;

static struct retry flushing;

static bool make_room_for_removal(void)
{
	return array_reserve(&removals, removal_count, &removal_room,
			     removal_count + used + deadline_count + 1);
}

static void mark_unsent(size_t fd)
{
	unsent_count += !table[fd].unsent;
	table[fd].unsent = true;
	first_unsent = MIN(first_unsent, fd);
}

static int send_item(uint32_t type, const struct stored *item, int fd)
{
	return keeper_link_send(
		&(struct keeper_message){ .type = type, .kind = item->kind, .id = item->id }, fd);
}

/* Removals go first: one that came late could take a newer item of the same name with it. */
static int send_all(void)
{
	int result;

	for (; removal_count; removal_count--)
		if ((result = send_item(KEEPER_REMOVE, &removals[removal_count - 1], -1)) < 0)
			return result;
	for (; unsent_count; first_unsent++) {
		struct stored *item = &table[first_unsent];

		if (!item->unsent)
			continue;
		if ((result = send_item(KEEPER_PUT, item, (int)first_unsent)) < 0)
			return result;
		item->unsent = false;
		item->was_sent = true;
		unsent_count--;
	}
	first_unsent = SIZE_MAX;
	list_for_each(struct stored_deadline, stored, &unsent_deadlines, link) {
		if ((result = keeper_link_send(&stored->put, -1)) < 0)
			return result;
		stored->was_sent = true;
		list_remove(&stored->link);
		list_append(&sent_deadlines, &stored->link);
	}
	return 0;
}

static void flush_again(struct retry *unused)
{
	store_flush();
}

int store_flush(void)
{
	static bool running;
	int result;

	/* A send that finds the keeper gone comes back here, through store_refill(). */
	if (running)
		return -EPIPE;
	running = true;
	/* The link limits how often it connects anew. */
	do
		result = send_all();
	while (result == -EPIPE);
	running = false;
	if (result < 0)
		loop_retry(&flushing, flush_again);
	return result;
}

void store_refill(void)
{
	for (size_t fd = 0; fd < table_length; fd++)
		if (table[fd].kind)
			mark_unsent(fd);
	list_for_each(struct stored_deadline, stored, &sent_deadlines, link) {
		list_remove(&stored->link);
		list_append(&unsent_deadlines, &stored->link);
	}
	store_flush();
}

enum store_kind store_kind_of(int fd)
{
	return (size_t)fd < table_length ? table[fd].kind : 0;
}

static bool note(enum store_kind kind, uint64_t id, int fd)
{
	if (!store_kind_of(fd)) {
		if (fd < 0 || !make_room_for_removal() ||
		    !array_reserve(&table, table_length, &table_room, (size_t)fd + 1))
			return false;
		while (table_length <= (size_t)fd)
			table[table_length++] = (struct stored){ 0 };
		used++;
	}
	table[fd].id = id;
	table[fd].kind = kind & KIND_MASK;
	return true;
}

bool store_adopt(enum store_kind kind, uint64_t id, int fd)
{
	if (!note(kind, id, fd))
		return false;
	table[fd].was_sent = true;
	return true;
}

bool store_put(enum store_kind kind, uint64_t id, int fd)
{
	static struct rate_limit warnings;

	if ((!store_kind_of(fd) && used >= store_capacity()) || !note(kind, id, fd)) {
		if (rate_limit_allows(&warnings, 1))
			log_warning("there is no room to give object %ju to the keeper",
				    (uintmax_t)id);
		return false;
	}
	mark_unsent((size_t)fd);
	store_flush();
	return true;
}

void store_drop(enum store_kind kind, uint64_t id)
{
	/* Only for an inherited item can the room be lacking. */
	if (array_reserve(&removals, removal_count, &removal_room, removal_count + 1))
		removals[removal_count++] = (struct stored){ .id = id, .kind = kind & KIND_MASK };
	store_flush();
}

static struct stored forget(int fd)
{
	if (!store_kind_of(fd))
		return (struct stored){ 0 };

	struct stored item = table[fd];
	table[fd] = (struct stored){ 0 };
	unsent_count -= item.unsent;
	used--;
	return item;
}

void store_remove(int fd)
{
	struct stored item = forget(fd);

	if (item.was_sent)
		store_drop(item.kind, item.id);
}

void store_hand_over(void)
{
	uint64_t deadline_ms = monotonic_ms() + HAND_OVER_WAIT_MS;

	for (keeper_link_check(); store_flush() < 0; keeper_link_check()) {
		if (monotonic_ms() >= deadline_ms) {
			log_error("no keeper has taken everything, so regions may be lost");
			return;
		}
		usleep(HAND_OVER_PAUSE_US);
	}
}

bool store_has(enum store_kind kind)
{
	for (size_t fd = 0; fd < table_length; fd++)
		if (table[fd].kind == kind)
			return true;
	return false;
}

void store_leave(enum store_kind kind)
{
	for (size_t fd = 0; fd < table_length; fd++)
		if (table[fd].kind == kind)
			forget((int)fd);
}

struct stored_deadline *store_put_deadline(uint64_t window, const struct keeper_deadline *deadline)
{
	struct stored_deadline *stored = make_room_for_removal() ? malloc(sizeof(*stored)) : NULL;

	if (!stored)
		return NULL;
	*stored = (struct stored_deadline){ .put = { KEEPER_PUT, STORE_DEADLINE, window,
						     .deadline = *deadline } };
	list_append(&unsent_deadlines, &stored->link);
	deadline_count++;
	store_flush();
	return stored;
}

void store_note_ending(struct stored_deadline *stored)
{
	if (!stored)
		return;
	stored->put.deadline.at_ms = 0;
	list_remove(&stored->link);
	list_append(&unsent_deadlines, &stored->link);
	store_flush();
}

void store_remove_deadline(struct stored_deadline **stored)
{
	if (!*stored)
		return;
	list_remove(&(*stored)->link);
	deadline_count--;
	if ((*stored)->was_sent)
		store_drop(STORE_DEADLINE, (*stored)->put.id);
	free(*stored);
	*stored = NULL;
}

void store_stop(void)
{
	loop_retry_cancel(&flushing);
	keeper_link_close();
	free(table);
	free(removals);
	table = removals = NULL;
	table_length = table_room = removal_room = removal_count = unsent_count = used = 0;
}

uint64_t store_capacity(void)
{
	return keeper_link_capacity();
}

uint64_t store_used(void)
{
	return used;
}

uint32_t store_keeper_pid(void)
{
	return unsent_count || !list_empty(&unsent_deadlines) ? 0 : keeper_link_pid();
}
