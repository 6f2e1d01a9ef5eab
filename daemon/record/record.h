/*
 * The state record: a memfd in the store, with a slot for each object. A slot is replaced by one
 * write inside one page, which a signal cannot cut short, so the record is whole at every moment.
 */
#pragma once

#include <stdbool.h>

#include "daemon/record/state.pb-c.h"

/* Where an object's entry is. 0 for nowhere. */
typedef uint32_t record_slot;

struct loaded_entry {
	State__Entry *entry;
	record_slot slot; /* whoever restores the object takes this over, and sets it to 0 */
};

struct loaded_record {
	struct loaded_entry *entries; /* by kind, then by id */
	size_t count;
};

/* Reads the predecessor's record from `fd`, which it takes over; or, given -1, starts one. */
void record_open(int fd, struct loaded_record *loaded);
/* Drops the entries that nobody took over. */
void record_finish_loading(struct loaded_record *loaded);
bool record_outlasts_a_stop(const State__Entry *entry);
/*
 * For a step of taking over that has failed, and would lose something for good. If errno says that
 * memory ran out, the daemon ends as in a crash, and the next one tries again. Clear errno before.
 */
void record_exit_if_short_of_memory(void);
/* Until record_release(), the record outlasts the daemon even if nothing else does. */
bool record_retain(void);
void record_release(void);
/*
 * At a stop, once the sessions have ended: leaves the kept regions and the created domains to the
 * keeper. Nothing that happens afterwards is recorded.
 */
void record_leave(void);
void record_close(void);

/* False if the record could not be made, or has been left. */
bool record_is_kept(void);
/* Which run of the daemon this is, from 1. */
uint64_t record_epoch(void);
/* Ids up to this are of earlier runs. */
uint64_t record_inherited_ids(void);

/* The arguments after `message` set other fields, as in `.id = 7`. */
#define ENTRY(KIND, field, message, ...)                                                           \
	((State__Entry){ PROTOBUF_C_MESSAGE_INIT(&state__entry__descriptor),                       \
			 .object_case = STATE__ENTRY__OBJECT_##KIND, .field = (message),           \
			 __VA_ARGS__ })

/*
 * An entry is saved after its kernel object is made and before the client hears of it, and dropped
 * before that object is destroyed. So a crash leaves at worst a kernel object without an entry,
 * which the next daemon destroys.
 *
 * If it cannot be written, the slot is dropped: no entry is better than an old one.
 */
void record_save(record_slot *slot, const State__Entry *entry);
void record_drop(record_slot *slot);
