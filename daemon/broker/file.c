#include "daemon/broker/file.h"

#include "proto/containers.h"

/* At this many they take about as much memory as the smallest region. */
#define FILES_MAX 64

struct file *file_find(const struct region *region, uint64_t offset, uint64_t room)
{
	struct file *file = region->files;

	while (file && (file->offset != offset || file->room != room))
		file = file->next;
	return file;
}

struct file *file_get(struct region *region, uint64_t offset, uint64_t room, struct error *error)
{
	struct file *file = file_find(region, offset, room);
	unsigned int count;

	if (file)
		return file;
	LL_COUNT(region->files, file, count);
	if (count >= FILES_MAX) {
		error_limit(error, RBK_E_QUOTA, "files", count + 1, FILES_MAX,
			    "the region already has files in %d different parts; use one of "
			    "those, or another region",
			    FILES_MAX);
		return NULL;
	}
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
