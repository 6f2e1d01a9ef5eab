/* The process's mappings of regions. Holds on one region share the mapping at its address. */
#pragma once

#include <pthread.h>

#include "proto/error.h"

struct mapping;

/*
 * Maps the region at its own address if that is free, else anywhere, and gives its first byte.
 * `daemon` tells whose address range it is from. On failure it gives NULL.
 */
struct mapping *mapping_get(const Rbk__Region *region, int fd, pid_t daemon, void **address,
			    struct error *error);
/* One more hold on a mapping that the caller holds. */
struct mapping *mapping_hold(struct mapping *mapping);
void mapping_put(struct mapping *mapping);

/*
 * These bracket a request to release a hold. The daemon may give the address to a new region before
 * its answer is read, and that region then displaces this one.
 */
void mapping_begin_release(struct mapping *mapping);
void mapping_end_release(struct mapping *mapping, bool released);

/* For fork(). The threads that were releasing do not exist in a child. */
extern pthread_mutex_t mappings_lock;
void mappings_forget_releases(void);
