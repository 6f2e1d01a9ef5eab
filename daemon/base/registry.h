/*
 * Objects of one type, by id. Ids only grow, so the entries stay sorted, and a listing can resume
 * after an id whose object has gone since.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct registry {
	struct registry_entry *entries;
	size_t used; /* entries, counting those of removed objects */
	size_t capacity;
	size_t count;
};

/* No daemon ever counts this far. To go on from a larger number would risk wrapping to 0. */
#define INHERITED_COUNT_MAX (1ULL << 62)

/* Ids go on after `last`. `observer`, which may be NULL, sees each one before it is used. */
void ids_continue_after(uint64_t last, void (*observer)(uint64_t id));
void ids_reset(void);
uint64_t id_next(void);

/* If `*id` is 0 it becomes the next id. Else it is a restored object's, and must be free. */
int registry_add(struct registry *registry, void *object, uint64_t *id);
/* An id that is not there is ignored. */
void registry_remove(struct registry *registry, uint64_t id);
void *registry_find(const struct registry *registry, uint64_t id);
/* The first object with an id above `*id`, which becomes that id. NULL at the end. */
void *registry_next(const struct registry *registry, uint64_t *id);

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration */
/* The body may add and remove objects. */
#define registry_for_each(type, item, registry)                                                    \
	for (uint64_t item##_id = 0, item##_once = 1; item##_once; item##_once = 0)                \
		for (type * item; (item = registry_next(registry, &item##_id));)
/* NOLINTEND(bugprone-macro-parentheses) */
