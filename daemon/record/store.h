/*
 * The fds that the keeper holds for the daemon's successor. The daemon remembers which they are, so
 * that it can give them all to a new keeper. What cannot be sent at once is sent later.
 */
#pragma once

#include "proto/error.h"
#include "proto/keeper.h"

/* The fd stays the caller's, and must be removed before it is closed. False if there is no room. */
bool store_put(enum store_kind kind, uint64_t id, int fd);
/* An fd that is not stored is ignored, as is -1. */
void store_remove(int fd);
/* 0 if it is not stored. */
enum store_kind store_kind_of(int fd);
/* Gives 0 if a keeper has been sent everything, and else the negative errno that prevents it. */
int store_flush(void);

/* The keeper ends this window if its deadline passes and the daemon does not. NULL without room. */
struct stored_deadline *store_put_deadline(uint64_t window, const struct keeper_deadline *deadline);
/* The daemon has begun to end it, so the keeper need only finish that if the daemon dies. */
void store_note_ending(struct stored_deadline *stored);
void store_remove_deadline(struct stored_deadline **stored);

/* Before an exit: waits a few seconds, if it must, for a keeper to be sent everything. */
void store_hand_over(void);
bool store_has(enum store_kind kind);
/* The keeper goes on holding all of that kind, whatever becomes of them here. */
void store_leave(enum store_kind kind);
/* Hangs up, and leaves to the keeper all that is still stored. */
void store_stop(void);

uint64_t store_capacity(void);
uint64_t store_used(void);
/* 0 unless a keeper runs and has been sent everything. */
uint32_t store_keeper_pid(void);

/* The rest is for what the daemon inherits. */

/* Notes that the keeper holds this already. */
bool store_adopt(enum store_kind kind, uint64_t id, int fd);
/* Removes an item that has not been adopted. */
void store_drop(enum store_kind kind, uint64_t id);
/* A new keeper is to be sent everything. */
void store_refill(void);
