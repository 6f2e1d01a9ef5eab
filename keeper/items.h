/* What the keeper holds, by kind and id. */
#pragma once

#include <uthash.h>

#include "proto/keeper.h"

struct item {
	uint64_t key[2];
	struct keeper_message put;
	int fd; /* or -1 */
	UT_hash_handle hh;
};

/* The oldest. The others follow by hh.next. */
extern struct item *items;
/* The next to be sent by items_send(). */
extern struct item *next_to_send;

void items_start(void);
/* Takes the fd over. */
void item_put(const struct keeper_message *put, int fd);
struct item *item_find(uint32_t kind, uint64_t id);
/* NULL is ignored. */
void item_remove(struct item *item);
/* Sends from `next_to_send` on. Gives 0 after the last, or the error that stopped it. */
int items_send(int socket);
/* Whether there is more than a record of nothing. */
bool items_matter(void);
/* Counts the kept regions, and the memory that they take. */
void items_count_kept(uint64_t *count, uint64_t *bytes);
