/* Decides which of the daemon's calls fails, and keeps count of what it has allocated. */
#pragma once

#include <errno.h>
#include <stddef.h>

#include "tests/faults/orders.h"

enum call_kind {
	CALL_ALLOCATES,
	CALL_SYSTEM,
	CALL_DEVICE,
	CALL_DESTROYS, /* an object of the device */
};

/* Declares real_NAME() and wrapped_NAME(). Makefile.inc must list NAME for the linker. */
#define WRAP(name)                                                                                 \
	__typeof__(name) real_##name __asm__("__real_" #name);                                     \
	__typeof__(name) wrapped_##name __asm__("__wrap_" #name)

#define CALLER __builtin_return_address(0)

/* In a wrapper: whether this call is to fail. If so, errno is set. */
#define STRIKES(name, kind, errnum) injector_strikes(#name, kind, errnum, CALLER)

/* A whole wrapper, for a call that gives `failure` and needs nothing else. */
#define FALLIBLE(type, name, parameters, arguments, kind, errnum, failure)                         \
	WRAP(name);                                                                                \
	type wrapped_##name parameters                                                             \
	{                                                                                          \
		return STRIKES(name, kind, errnum) ? (failure) : real_##name arguments;            \
	}

/* Without this call, nothing fails and nothing is counted. */
void injector_start(void);
bool injector_strikes(const char *call, enum call_kind kind, int errnum, const void *caller);
/* Takes up an order, and gives the fault that the one before has led to. */
struct fault injector_obey(const struct order *next);
/* A daemon may wait for memory to return, so after many of its retries it does. */
void injector_note_retry(void);
bool injector_hurries(void);
/* True once for each order that asks for it. */
bool injector_congests(void);

/* Gives `block`, which may be NULL. */
void *block_add(void *block, const void *caller);
/* One that is not counted is ignored. */
void block_remove(const void *block);
void blocks_report(struct report *report);
