/* The fds and the damage that a script asks for. */
#pragma once

#include "proto/wire.h"
#include "tests/fuzz/steps.pb-c.h"

/* Only a target in which nothing writes to a passed file may set this. */
extern bool files_allow_own_memory;

/* NULL gives the usual memfd. */
int file_open(const Fuzz__File *file);
/* Does nothing once the packet has all the fds that it may. */
void file_attach(struct wire_fds *fds, const Fuzz__File *file);

struct damage {
	size_t at;
	size_t count;
	uint8_t bytes[16];
	size_t length;
};

/* It outlasts the step. */
struct damage damage_from_step(const Fuzz__Damage *step);
/* Returns the new length, which is at most `capacity`. */
size_t damage_apply(struct damage damage, uint8_t *bytes, size_t length, size_t capacity);
