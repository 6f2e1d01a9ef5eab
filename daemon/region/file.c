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
	State__Entry entry = STATE__ENTRY__INIT;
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
	entry.id = region->id;
	entry.object_case = STATE__ENTRY__OBJECT_FILE;
	entry.file = &state;
	record_save(&file->slot, &entry);
	return file->slot ? 0 : error_system(error, ENOMEM, "record the file");
}

void file_destroy(struct region *region, struct file *file)
{
	record_drop(&file->slot);
	LL_DELETE(region->files, file);
	free(file);
}

void files_destroy(struct region *region)
{
	while (region->files)
		file_destroy(region, region->files);
}
