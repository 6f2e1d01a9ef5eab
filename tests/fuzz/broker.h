/* The daemon inside a fuzz target, started anew for each input. It opens no listening socket. */
#pragma once

#include "proto/keeper.h"

/* Leaves an fd with the keeper for the next start, or closes it if there are too many. */
void broker_inherit(enum store_kind kind, uint64_t id, int fd);
void broker_start(void);
/* Its clients have hung up. Fails unless all that it held has been given back. */
void broker_stop(void);

void broker_choose_policy(unsigned int number);
/* Runs the loop and the workers until both have nothing left to do. */
void broker_settle(void);
