/* The entries of LD_PRELOAD by which `rdmabrokerctl run` loads the replacement libraries. */
#pragma once

#include <stdbool.h>

#define PRELOAD_VARIABLE "LD_PRELOAD"
#define PRELOAD_SEPARATORS " :"
#define PRELOAD_VERBS "libibverbs.so.1"
#define PRELOAD_CM "librdmacm.so.1"
/* ASan wants to be loaded first, in case an earlier library has a malloc(). Ours have none. */
#define PRELOAD_ASAN_OPTION "verify_asan_link_order=0"

/* Takes those of any installation out of a value of LD_PRELOAD. Says whether there were any. */
bool preload_remove(char *list);
