#include "daemon/record/inheritance.h"

#include <sys/stat.h>

#include "daemon/base/array.h"
#include "daemon/base/log.h"
#include "daemon/record/fd-store.h"
#include "daemon/record/keeper-link.h"

/* Past any id that a daemon has given out. */
#define DISPLACED_IDS (1ULL << 48)

struct item {
	uint64_t id;
	uint32_t kind;
	uint32_t order; /* of arrival */
	int fd;
	bool taken;
};

/* By kind and id, once indexed. */
static struct item *items;
static size_t count;
static size_t room;
static size_t last_found;
static bool keeper_was_lost;

int inheritance_add(const struct keeper_message *put, int fd)
{
	if (!array_reserve(&items, count, &room, count + 1)) {
		close_fd(&fd);
		return -ENOMEM;
	}
	items[count] = (struct item){ put->id, put->kind, (uint32_t)count, fd, false };
	count++;
	return 0;
}

static int by_name(const void *a, const void *b)
{
	const struct item *first = a;
	const struct item *second = b;

	if (store_kind_key(first->kind) != store_kind_key(second->kind))
		return store_kind_key(first->kind) < store_kind_key(second->kind) ? -1 : 1;
	return (first->id > second->id) - (first->id < second->id);
}

static int by_name_and_order(const void *a, const void *b)
{
	int order = by_name(a, b);

	return order ? order
		     : (int)((const struct item *)a)->order - (int)((const struct item *)b)->order;
}

static bool is_same_file(int a, int b)
{
	struct stat first;
	struct stat second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/*
 * Of two with one name, the later counts. They are different files only after a return to a release
 * that has no keeper, and then the earlier kept region gets an id under which it is recovered.
 */
static bool drop_duplicates(void)
{
	bool displaced = false;
	size_t kept = 0;

	qsort(items, count, sizeof(*items), by_name_and_order);
	for (size_t i = 0; i < count; i++) {
		struct item *item = &items[i];

		if (i + 1 < count && by_name(item, item + 1) == 0) {
			if (item->kind != STORE_KEPT || is_same_file(item->fd, item[1].fd)) {
				close_fd(&item->fd);
				continue;
			}
			item->id += DISPLACED_IDS;
			displaced = true;
		}
		items[kept++] = *item;
	}
	count = kept;
	return displaced;
}

int inheritance_index(void)
{
	while (count && drop_duplicates())
		continue;
	for (size_t i = 0; i < count; i++)
		if (items[i].fd >= 0 && !store_adopt(items[i].kind, items[i].id, items[i].fd))
			return -ENOMEM;
	return 0;
}

static void on_keeper_lost(void)
{
	keeper_was_lost = true;
	store_refill();
}

int inheritance_collect(const char *dir, struct error *error)
{
	if (keeper_link_open(dir, inheritance_add, on_keeper_lost, error) < 0)
		return error_result(error);

	int found = fd_store_read(inheritance_add);
	int result = found < 0 ? found : inheritance_index();
	if (result == 0 && (found || keeper_was_lost)) {
		store_refill();
		result = store_flush();
	}
	if (result < 0)
		return error_system(error, -result, "take over what the last daemon left");
	fd_store_empty();
	if (found)
		log_info("moved %d fds from systemd's fd store to the keeper", found);
	return 0;
}

static struct item *find(enum store_kind kind, uint64_t id)
{
	struct item wanted = { .id = id, .kind = kind };
	struct item *item = count ? bsearch(&wanted, items, count, sizeof(*items), by_name) : NULL;

	return item && !item->taken ? item : NULL;
}

bool inheritance_has(enum store_kind kind, uint64_t id)
{
	return find(kind, id);
}

static int take(struct item *item)
{
	if (!item)
		return -1;
	item->taken = true;
	return item->fd;
}

int inheritance_take(enum store_kind kind, uint64_t id)
{
	return take(find(kind, id));
}

int inheritance_take_any(enum store_kind kind, uint64_t *id)
{
	/* Callers take all of a kind in turn, so the search goes on from the last. */
	for (size_t i = 0; i < count; i++) {
		struct item *item = &items[(last_found + i) % count];

		if (item->kind == kind && !item->taken) {
			last_found = (size_t)(item - items);
			*id = item->id;
			return take(item);
		}
	}
	return -1;
}

void inheritance_drop_rest(void)
{
	for (struct item *item = items; count; item++, count--) {
		if (item->taken)
			continue;
		if (item->fd >= 0)
			store_remove(item->fd);
		else
			store_drop(item->kind, item->id);
		close_fd(&item->fd);
	}
	free(items);
	items = NULL;
	room = last_found = 0;
}
