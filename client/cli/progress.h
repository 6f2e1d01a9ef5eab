/* A progress line on stderr, drawn only on a terminal and once a transfer has proved long. */
#pragma once

#include <stdint.h>

/* `total` is 0 if it is not known. */
void progress_begin(uint64_t total);
void progress_add(uint64_t bytes);
/* Finishes the line, if one was drawn. */
void progress_end(void);
