#include "daemon/base/registry.h"

#include "daemon/base/array.h"

struct registry_entry {
	uint64_t id;
	void *object; /* NULL once removed */
};

static uint64_t last_id;
static void (*id_observer)(uint64_t id);

void ids_continue_after(uint64_t last, void (*observer)(uint64_t id))
{
	last_id = MAX(last_id, last);
	id_observer = observer;
}

void ids_reset(void)
{
	last_id = 0;
	id_observer = NULL;
}

static uint64_t use_id(uint64_t id)
{
	last_id = MAX(last_id, id);
	if (id_observer)
		id_observer(id);
	return id;
}

uint64_t id_next(void)
{
	return use_id(last_id + 1);
}

/* The index of the first entry whose id is at least `id`. */
static size_t lower_bound(const struct registry *registry, uint64_t id)
{
	size_t low = 0;
	size_t high = registry->used;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (registry->entries[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct registry_entry *find_entry(const struct registry *registry, uint64_t id)
{
	size_t index = lower_bound(registry, id);

	if (index == registry->used || registry->entries[index].id != id)
		return NULL;
	return &registry->entries[index];
}

int registry_add(struct registry *registry, void *object, uint64_t *id)
{
	if (*id && find_entry(registry, *id)) {
		*id = 0;
		return -EEXIST;
	}
	if (!array_reserve(&registry->entries, registry->used, &registry->capacity,
			   registry->used + 1))
		return -ENOMEM;
	*id = *id ? use_id(*id) : id_next();

	size_t index = registry->used++;
	for (; index && registry->entries[index - 1].id > *id; index--)
		registry->entries[index] = registry->entries[index - 1];
	registry->entries[index] = (struct registry_entry){ *id, object };
	registry->count++;
	return 0;
}

static void compact(struct registry *registry)
{
	size_t kept = 0;

	for (size_t i = 0; i < registry->used; i++)
		if (registry->entries[i].object)
			registry->entries[kept++] = registry->entries[i];
	registry->used = kept;
	if (!kept) {
		free(registry->entries);
		*registry = (struct registry){ 0 };
	}
}

void registry_remove(struct registry *registry, uint64_t id)
{
	struct registry_entry *entry = find_entry(registry, id);

	if (!entry || !entry->object)
		return;
	entry->object = NULL;
	/* Waiting until half are gaps keeps the cost of a removal constant on average. */
	if (--registry->count * 2 < registry->used)
		compact(registry);
}

void *registry_find(const struct registry *registry, uint64_t id)
{
	struct registry_entry *entry = find_entry(registry, id);

	return entry ? entry->object : NULL;
}

void *registry_next(const struct registry *registry, uint64_t *id)
{
	if (*id == UINT64_MAX)
		return NULL;
	for (size_t i = lower_bound(registry, *id + 1); i < registry->used; i++)
		if (registry->entries[i].object) {
			*id = registry->entries[i].id;
			return registry->entries[i].object;
		}
	return NULL;
}
