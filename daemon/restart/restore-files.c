#include "daemon/region/file.h"
#include "daemon/restart/restore.h"

static bool is_sound(const State__File *state, const struct region *region)
{
	uint64_t length = region->memory.length;

	return state->room && state->offset <= length && state->room <= length - state->offset &&
	       state->length <= state->room && state->earlier_length <= state->room &&
	       state->version <= INHERITED_COUNT_MAX &&
	       !file_find(region, state->offset, state->room);
}

bool restore_file(const struct restoring *restoring)
{
	const State__File *state = restoring->entry->file;
	struct region *region = registry_find(&regions, restoring->entry->id);
	struct error unused;
	struct file *file = region && is_sound(state, region)
				    ? file_get(region, state->offset, state->room, &unused)
				    : NULL;

	if (!file)
		return false;
	file->length = state->length;
	file->earlier_length = state->earlier_length;
	file->digest = state->digest;
	file->version = state->version;
	file->ticket = state->ticket;
	file->writer = state->writer;
	file->finished = state->finished;
	file->slot = take_slot(restoring);
	return true;
}
