/* Hash tables and lists. After an add that ran out of memory, the handle's `tbl` is NULL. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>
