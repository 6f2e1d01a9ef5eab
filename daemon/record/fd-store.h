/* Release 0.1.0 had no keeper, and left its fds with systemd, each named KIND-ID. */
#pragma once

#include "daemon/record/keeper-link.h"

/* Hands each to `on_item`. Gives how many there were, or a negative errno. */
int fd_store_read(keeper_item_handler *on_item);
/* Has systemd close those that were read. Call it once the keeper has them. */
void fd_store_empty(void);
