#include "daemon/record/parts.h"

#include <string.h>

#include "daemon/base/registry.h"
#include "proto/util.h"

/* It leaves room in a slot for the other fields. */
#define PART_SIZE ((size_t)448)

bool parts_save(struct parts *parts, uint64_t owner, const ProtobufCMessage *message)
{
	size_t length = protobuf_c_message_get_packed_size(message);
	State__Part part = STATE__PART__INIT;
	uint8_t bytes[PARTS_MAX * PART_SIZE];

	if (length > sizeof(bytes))
		return false;
	protobuf_c_message_pack(message, bytes);
	part.owner = owner;
	for (; !part.is_last; part.index++) {
		size_t offset = part.index * PART_SIZE;
		record_slot *slot = &parts->slots[parts->count++];

		part.bytes.data = bytes + offset;
		part.bytes.len = MIN(PART_SIZE, length - offset);
		part.is_last = offset + PART_SIZE >= length;
		record_save(slot, &ENTRY(PART, part, &part, .id = id_next()));
		if (!*slot) {
			parts_drop(parts);
			return false;
		}
	}
	return true;
}

bool parts_read(struct parts *parts, const State__Part *part, record_slot *slot)
{
	if (part->index != parts->count || parts->count == PARTS_MAX || part->bytes.len > PART_SIZE)
		return false;
	if (!parts->bytes && !(parts->bytes = malloc(PARTS_MAX * PART_SIZE)))
		return false;
	if (part->bytes.len)
		memcpy(parts->bytes + parts->length, part->bytes.data, part->bytes.len);
	parts->length += part->bytes.len;
	parts->slots[parts->count++] = *slot;
	*slot = 0;
	return true;
}

void parts_release(struct parts *parts)
{
	free(parts->bytes);
	parts->bytes = NULL;
	parts->length = 0;
}

void parts_drop(struct parts *parts)
{
	while (parts->count)
		record_drop(&parts->slots[--parts->count]);
	parts_release(parts);
}
