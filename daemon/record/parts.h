/* A message that is too long for one slot of the record, kept as several entries. */
#pragma once

#include "daemon/record/record.h"

#define PARTS_MAX 24

/* It starts as zeros. */
struct parts {
	record_slot slots[PARTS_MAX];
	size_t count;
	/* What has been read so far. */
	uint8_t *bytes;
	size_t length;
};

/* All of it, or none. `owner` is the id of the entry that it belongs to. */
bool parts_save(struct parts *parts, uint64_t owner, const ProtobufCMessage *message);
/* Takes over the slot, unless the part is not the next one or memory has run out. */
bool parts_read(struct parts *parts, const State__Part *part, record_slot *slot);
/* Frees the bytes, once they are no longer needed. */
void parts_release(struct parts *parts);
void parts_drop(struct parts *parts);
