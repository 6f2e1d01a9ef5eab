/* A note of where a file lies in a region. The daemon never looks at its bytes. */
#pragma once

#include "daemon/region/region.h"

/* A region has one for each room, which is the part of it that a load or put was given. */
struct file {
	uint64_t offset;
	uint64_t room;
	uint64_t length;	 /* of an unfinished one, as far as its bytes may reach */
	uint64_t earlier_length; /* of the one that it replaces */
	uint64_t digest;
	uint64_t version; /* the region's newest file has the highest */
	uint64_t ticket;
	uint64_t writer; /* a hold's id; 0 once it is abandoned */
	bool finished;
	record_slot slot;
	struct file *next;
};

static inline uint64_t file_end(const struct file *file)
{
	return file->offset + file->length;
}

/* Gives the room's file, or else a new one that is empty and unfinished. NULL if refused. */
struct file *file_get(struct region *region, uint64_t offset, uint64_t room, struct error *error);
struct file *file_find(const struct region *region, uint64_t offset, uint64_t room);
/* Fails if the region would outlast a restart and this note would not. */
int file_save(const struct region *region, struct file *file, struct error *error);
void file_destroy(struct region *region, struct file *file);
bool file_restore(const struct restoring *restoring);
