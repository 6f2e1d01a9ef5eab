/* What earlier daemons have left, from this one's start until it has restored their objects. */
#pragma once

#include "daemon/record/store.h"

/* Fetches it from the keeper in `dir`, and from systemd if release 0.1.0 has left it there. */
int inheritance_collect(const char *dir, struct error *error);
/* Adds an item. It takes the fd over. */
int inheritance_add(const struct keeper_message *put, int fd);
/* Makes the items that have been added ready to be taken. */
int inheritance_index(void);

bool inheritance_has(enum store_kind kind, uint64_t id);
/* The fd, now the caller's, or -1. It stays in the store until it is removed. */
int inheritance_take(enum store_kind kind, uint64_t id);
/* The same for any one of that kind that nobody has taken. */
int inheritance_take_any(enum store_kind kind, uint64_t *id);
/* Removes from the store what nobody has taken. */
void inheritance_drop_rest(void);
