/* uthash, made to survive a failed allocation: check hash_added() after each HASH_ADD. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define hash_added(item) ((item)->hh.tbl != NULL)
