/*
 * The file in a region, or in the part of it that is served. The daemon knows where the file ends;
 * a digest of the bytes after it shows whether anyone has written there since.
 */
#pragma once

#include "lib/session/control.h"

struct file {
	const struct ibv_mr *mr;
	uint64_t offset;
	uint64_t room;
	uint64_t version;	    /* that file_find() saw */
	uint64_t ticket;	    /* 0 unless a file is being written */
	const _Atomic bool *cancel; /* optional: ends a long scan */
};

/* Gives how much to read: the file, or the whole room if `all` is set or it holds newer bytes. */
int file_find(struct file *file, bool all, uint64_t *length, struct error *error);
/* After reading: fails if a load or put has come between. */
int file_check(const struct file *file, struct error *error);

/* Before writing up to `length`. What is left of `earlier_length` must be zeroed too. */
int file_reserve(struct file *file, uint64_t length, uint64_t *earlier_length, struct error *error);
/* After a refused reservation: pauses and gives true, unless it is of no use to try again. */
bool file_wait_for_turn(uint32_t code, int *waited_ms);
int file_finish(struct file *file, uint64_t length, struct error *error);
/* Lets others write, once nothing more can arrive of an unfinished file. */
void file_abandon(struct file *file);
