/*
 * A client's address space, which `local` reaches through the fds that the client has lent. They
 * stand for that address space alone: after an exit or an exec they reach nothing.
 *
 * Nothing pins a registered range, so it must be noticed when a page is unmapped. A userfaultfd
 * reports that where it can. Elsewhere the client marks the pages, and each access looks for marks.
 *
 * All of these can block for as long as the client likes. One thread at a time may call them.
 */
#pragma once

#include "daemon/device/backend.h"
#include "proto/smaps.h"

struct shortcuts;

struct address_space {
	int memory_fd;
	int unmaps_fd;	    /* or -1 */
	struct list ranges; /* by their start */
	struct smaps smaps;
	/* For grants. Without an identity there are none. */
	const Rbk__ProcessIdentity *identity;
	uid_t uid;
	struct shortcuts *shortcuts;
	int (*end_key)(struct shortcuts *shortcuts, uint32_t key);
};

/* The pages of one MR. */
struct own_range {
	struct list link;
	struct address_space *space;
	uint64_t start;
	uint64_t end;
	bool needs_marks;
	bool is_watched; /* false until it has its marks */
	bool is_all_lost;
	uint8_t *lost; /* a bit for each page that has been unmapped; NULL for none */
	_Atomic bool is_grantable;
	_Atomic uint32_t granted_key; /* or 0 */
};

/* The fds stay the caller's. Gives -EBADF if one is not what it should be. */
int space_open(struct address_space *space, struct dev_process *process);
/* The program's munmap() waits for this. Returns whether there may be more. */
bool space_take_unmaps(struct address_space *space);

/* These two give a negative errno. */
int range_add(struct address_space *space, uint64_t address, uint64_t length,
	      struct own_range **added);
int range_confirm_marks(struct own_range *range);
void range_remove(struct own_range *range);

/*
 * Whether posters may copy to and from the range themselves. Any thread may ask, and must record
 * the grant before it lets go of the lock of `shortcuts`.
 */
static inline bool range_allow_grant(struct own_range *range, uint32_t key)
{
	range->granted_key = key;
	return range->is_grantable;
}

/* These fail unless the bytes are still of the mapping that was registered. */
bool range_read(struct own_range *range, uint64_t address, void *bytes, size_t length);
bool range_write(struct own_range *range, uint64_t address, const void *bytes, size_t length);
