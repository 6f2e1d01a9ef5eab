#include "daemon/region/file.h"

#include "proto/containers.h"

/* At this many they take about as much memory as the smallest region. */
#define FILES_MIN 64
/* Each request walks them all. */
#define FILES_MAX 1024
#define BYTES_PER_FILE (64 * KIB)

struct file *file_find(const struct region *region, uint64_t offset, uint64_t room)
{
	struct file *file = region->files;

	while (file && (file->offset != offset || file->room != room))
		file = file->next;
	return file;
}

/* The whole region always has a place, since a file there is how the others are cleared. */
static int check_one_more(const struct region *region, uint64_t room, struct error *error)
{
	uint64_t whole = region->memory.length;
	unsigned int limit = (unsigned int)MIN(MAX(whole / BYTES_PER_FILE, FILES_MIN), FILES_MAX);
	unsigned int count = 0;

	for (const struct file *file = region->files; file; file = file->next)
		count += file->room != whole;
	if (room == whole || count < limit)
		return 0;
	return error_limit(error, RBK_E_QUOTA, "files", count + 1, limit,
			   "the region already has files in %u different parts; use one of those, "
			   "or another region",
			   limit);
}

struct file *file_get(struct region *region, uint64_t offset, uint64_t room, struct error *error)
{
	struct file *file = file_find(region, offset, room);

	if (file)
		return file;
	if (check_one_more(region, room, error) < 0)
		return NULL;
	file = calloc(1, sizeof(*file));
	if (!file) {
		error_no_memory(error);
		return NULL;
	}
	file->offset = offset;
	file->room = room;
	LL_PREPEND(region->files, file);
	return file;
}

int file_save(const struct region *region, struct file *file, struct error *error)
{
	State__File state = STATE__FILE__INIT;

	if (!region->slot)
		return 0;
	state.offset = file->offset;
	state.room = file->room;
	state.length = file->length;
	state.earlier_length = file->earlier_length;
	state.digest = file->digest;
	state.version = file->version;
	state.ticket = file->ticket;
	state.writer = file->writer;
	state.finished = file->finished;
	record_save(&file->slot, &ENTRY(FILE, file, &state, .id = region->id));
	return file->slot ? 0 : error_system(error, ENOMEM, "record the file");
}

void file_destroy(struct region *region, struct file *file)
{
	record_drop(&file->slot);
	LL_DELETE(region->files, file);
	free(file);
}

static bool is_sound(const State__File *state, const struct region *region)
{
	uint64_t length = region->memory.length;

	return state->room && state->offset <= length && state->room <= length - state->offset &&
	       state->length <= state->room && state->earlier_length <= state->room &&
	       state->version <= INHERITED_COUNT_MAX &&
	       !file_find(region, state->offset, state->room);
}

bool file_restore(const struct restoring *restoring)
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
