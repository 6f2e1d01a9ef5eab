/* The daemon inside a fuzz target, started anew for each input. It opens no listening socket. */
#pragma once

#include "proto/keeper.h"

/* Leaves an fd with the keeper for the next start, or closes it if there are too many. */
void broker_inherit(enum store_kind kind, uint64_t id, int fd);
void broker_start(void);
/* With the default policy and no direct path, so that `local` offers its shortcut. */
void broker_start_plain(void);
/* Its clients have hung up. Fails unless all that it held has been given back. */
void broker_stop(void);

void broker_choose_policy(unsigned int number);
/* Runs the loop and the workers until both have nothing left to do. */
void broker_settle(void);

/* Gives a socket that is connected to the daemon's of that name. */
int broker_connect(const char *name);
/* For a daemon that outlasts an input: the second fails unless the quotas are as at the first. */
void broker_note_usage(void);
void broker_require_usage(void);
