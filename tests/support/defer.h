/* Things that last until the end of the test. Any thread may use these. */
#pragma once

#include "proto/util.h"

/* Deferred calls run when the test has passed, the latest first. */
void defer(void (*function)(void *), void *argument);
void defer_cancel(void (*function)(void *), void *argument);
void defer_run(void);
/* For a child of fork(), whose parent makes the calls. */
void defer_forget(void);

/* Zeroed memory that is never freed, and is no leak. */
void *allocate(size_t size);
/* The same, shared with children. */
void *allocate_shared(size_t size);
char *format(const char *format, ...) PRINTF_LIKE(1, 2);
