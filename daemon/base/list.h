/* Intrusive circular lists. An unlinked node points to itself, so removing it again is harmless. */
#pragma once

#include <stdbool.h>

#include "proto/util.h"

struct list {
	struct list *prev;
	struct list *next;
};

#define LIST_INIT_STATIC(name) { &(name), &(name) }

#define list_first(head, type, member)                                                             \
	(list_empty(head) ? NULL : container_of((head)->next, type, member))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration */
/* The body may remove `item`, and no other. */
#define list_for_each(type, item, head, member)                                                    \
	for (type *item = list_first(head, type, member), *item##_next;                            \
	     item && (item##_next = item->member.next == (head)                                    \
					    ? NULL                                                 \
					    : container_of(item->member.next, type, member),       \
		     true);                                                                        \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *node)
{
	node->prev = node->next = node;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Moves every node of `from` to `to`, which need not be initialised. */
static inline void list_take_all(struct list *to, struct list *from)
{
	list_append(from, to);
	list_remove(from);
}

static inline size_t list_length(const struct list *head)
{
	size_t length = 0;

	for (const struct list *node = head->next; node != head; node = node->next)
		length++;
	return length;
}
