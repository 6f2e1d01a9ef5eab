/* The daemon's connection to the keeper, which it starts if there is none. */
#pragma once

#include "proto/error.h"
#include "proto/keeper.h"

/* Takes the fd over, which is -1 for a deadline. Returns 0 or a negative errno. */
typedef int keeper_item_handler(const struct keeper_message *put, int fd);

/* Waits until a keeper listens in `dir`. From then on the daemon starts none. */
void keeper_link_expect(const char *dir);
/*
 * Connects, and hands each item that the keeper holds to `on_item`. `on_lost` is called, from the
 * loop or from keeper_link_send(), each time that the connection has ended.
 */
int keeper_link_open(const char *dir, keeper_item_handler *on_item, void (*on_lost)(void),
		     struct error *error);
void keeper_link_close(void);

/* Looks whether the connection has ended, which the loop may not have noticed yet. */
void keeper_link_check(void);
/* Connects again if it must, and waits briefly for room. -EPIPE follows a call of `on_lost`. */
int keeper_link_send(const struct keeper_message *message, int fd);
/* 0 while no keeper has answered. */
uint32_t keeper_link_pid(void);
/* How many fds the latest keeper can hold. */
uint64_t keeper_link_capacity(void);
