/* The requests that keep the writers and readers of a region's files out of each other's way. */
#include "daemon/region/file.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region/region.h"
#include "daemon/tenant/session-end.h"

struct range {
	uint64_t start;
	uint64_t end;
};

/* An empty file still owns its place. */
static struct range range_of(uint64_t offset, uint64_t length)
{
	return (struct range){ offset, offset + MAX(length, 1) };
}

static bool overlap(struct range a, struct range b)
{
	return a.start < b.end && b.start < a.end;
}

static int find_room(struct call *call, uint64_t id, uint64_t offset, uint64_t room,
		     struct hold **hold)
{
	int result = hold_find(call, id, hold);

	if (result)
		return result;

	uint64_t length = (*hold)->region->memory.length;
	if (!room || offset > length || room > length - offset)
		return error_limit(&call->error, RBK_E_BAD_RANGE, "room", room, length,
				   "%" PRIu64 " bytes at offset %" PRIu64
				   " are not a part of the region's %" PRIu64,
				   room, offset, length);
	return 0;
}

static const struct file *newest_at(const struct region *region, uint64_t offset)
{
	const struct file *newest = NULL;

	for (const struct file *file = region->files; file; file = file->next)
		if (file->finished &&
		    overlap(range_of(file->offset, file->length), range_of(offset, 1)) &&
		    (!newest || file->version > newest->version))
			newest = file;
	return newest;
}

static void describe_room(const struct region *region, struct range room, Rbk__File *reply)
{
	const struct file *first = newest_at(region, room.start);

	reply->length = (first ? MIN(file_end(first), room.end) : room.end) - room.start;
	reply->digest = first ? first->digest : 0;
	reply->readable = RBK_TO_END;
	for (const struct file *file = region->files; file; file = file->next) {
		struct range bytes = range_of(file->offset, file->length);
		bool is_older = first && file->version <= first->version;

		if (overlap(range_of(file->offset, file->room), room))
			reply->version = MAX(reply->version, file->version);
		/* `first` has replaced that much of it. */
		if (is_older)
			bytes.start = MAX(bytes.start, range_of(first->offset, first->length).end);
		if (bytes.start >= bytes.end || !overlap(bytes, room))
			continue;
		if (!file->finished)
			reply->readable =
				MIN(reply->readable, MAX(bytes.start, room.start) - room.start);
		/* One that was stored beyond `first` counts as data, even if it is all zeros. */
		if (!is_older && file_end(file) > room.start + reply->length && file->length)
			reply->length = room.end - room.start;
	}
}

static int find_file(struct call *call)
{
	const Rbk__FindFile *request = call->request->find_file;
	Rbk__File reply = RBK__FILE__INIT;
	struct hold *hold = NULL;
	int result = find_room(call, request->hold, request->offset, request->room, &hold);

	if (result)
		return result;
	describe_room(hold->region, range_of(request->offset, request->room), &reply);
	return CALL_REPLY(call, -1, FILE, file, &reply);
}

const struct handler find_file_handler = { .steps = { STEP(find_file) } };

static bool is_marked_by(const struct file *file, const Rbk__MarkFile *request)
{
	return file && file->writer == request->hold && file->ticket == request->ticket;
}

/* It may return STEP_REPEAT. */
static int check_no_other_writer(struct call *call, const struct region *region, struct range bytes)
{
	for (const struct file *file = region->files; file; file = file->next) {
		const struct hold *hold = registry_find(&holds, file->writer);

		if (file->finished || !hold || !object_is_live(&hold->object) ||
		    is_marked_by(file, call->request->mark_file) ||
		    !overlap(range_of(file->offset, file->length), bytes))
			continue;

		struct session *writer = hold->object.session;
		sessions_find_dead();
		/* Peers of a writer that has died can write until its QPs are gone. */
		if (writer != call->session && writer->is_dead)
			return session_end_and_wait(call, writer, NULL);
		return error_limit(&call->error, RBK_E_IN_USE, "offset", file->offset, 0,
				   "another load or put is writing to the region, through "
				   "session %" PRIu64 "; wait until it has finished",
				   writer->id);
	}
	return 0;
}

static uint64_t next_version(const struct region *region)
{
	uint64_t newest = 0;

	for (const struct file *file = region->files; file; file = file->next)
		newest = MAX(newest, file->version);
	return newest + 1;
}

static uint64_t longest_at(const struct region *region, uint64_t offset)
{
	uint64_t longest = 0;

	for (const struct file *file = region->files; file; file = file->next)
		if (file->offset == offset)
			longest = MAX(longest, file->length);
	return longest;
}

static int save_or_undo(struct region *region, struct file *file, const struct file *was,
			struct error *error)
{
	if (file_save(region, file, error) == 0)
		return 0;
	*file = *was;
	file->slot = 0;
	/* A new one has no version yet. */
	if (was->version)
		file_save(region, file, error);
	else
		file_destroy(region, file);
	return error_result(error);
}

/* It may return STEP_REPEAT. */
static int reserve(struct call *call, struct region *region, struct file *file)
{
	const Rbk__MarkFile *request = call->request->mark_file;
	bool goes_on = is_marked_by(file, request) && !file->finished;
	uint64_t before =
		goes_on ? file->length : MIN(longest_at(region, request->offset), request->room);
	uint64_t length = MAX(before, request->length);
	int result = check_no_other_writer(call, region, range_of(request->offset, length));

	if (result)
		return result;
	file = file_get(region, request->offset, request->room, &call->error);
	if (!file)
		return error_result(&call->error);

	struct file was = *file;
	/* A file that grows can reach bytes that someone is reading. */
	if (!goes_on || length > file->length)
		file->version = next_version(region);
	file->length = length;
	if (!goes_on) {
		file->earlier_length = before;
		file->writer = request->hold;
		file->ticket = request->ticket;
		file->finished = false;
	}
	return save_or_undo(region, file, &was, &call->error);
}

static void forget_overwritten(struct region *region, const struct file *newer)
{
	struct range written = range_of(newer->offset, MAX(newer->length, newer->earlier_length));

	for (struct file *file = region->files, *next; file; file = next) {
		struct range bytes = range_of(file->offset, file->length);

		next = file->next;
		if (file != newer && bytes.start >= written.start && bytes.end <= written.end)
			file_destroy(region, file);
	}
}

static int finish(struct call *call, struct region *region, struct file *file)
{
	const Rbk__MarkFile *request = call->request->mark_file;

	if (!is_marked_by(file, request) || request->length > file->length)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "ticket",
				 "the file's bytes are not reserved with this ticket; reserve them "
				 "before writing");
	if (file->finished)
		return 0;

	struct file was = *file;
	file->length = request->length;
	file->digest = request->digest;
	file->version = next_version(region);
	file->finished = true;
	if (save_or_undo(region, file, &was, &call->error) < 0)
		return error_result(&call->error);
	forget_overwritten(region, file);
	return 0;
}

static int abandon(struct call *call, struct region *region, struct file *file)
{
	if (!is_marked_by(file, call->request->mark_file))
		return 0;
	file->writer = 0;
	return file_save(region, file, &call->error);
}

static int (*const marks[])(struct call *call, struct region *region, struct file *file) = {
	[RBK_FILE_RESERVE] = reserve,
	[RBK_FILE_FINISH] = finish,
	[RBK_FILE_ABANDON] = abandon,
};

static int check_mark(struct call *call)
{
	const Rbk__MarkFile *request = call->request->mark_file;
	struct hold *hold;
	int result = find_room(call, request->hold, request->offset, request->room, &hold);

	if (result)
		return result;
	if (hold_may_only_read(hold) || hold->region->memory.read_only)
		return error_set(&call->error, RBK_E_READ_ONLY, "mr",
				 "the region is read-only here, so no file can be stored in it");
	if (!request->ticket)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "ticket",
				 "the ticket is 0; give each file a number of its own");
	if (request->length > request->room)
		return error_limit(&call->error, RBK_E_BAD_RANGE, "length", request->length,
				   request->room,
				   "a file of %" PRIu64 " bytes does not fit in %" PRIu64,
				   request->length, request->room);
	if (request->step >= ARRAY_SIZE(marks) || !marks[request->step])
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "step", request->step,
				   RBK_FILE_ABANDON,
				   "there is no step %u; reserve, finish or abandon",
				   request->step);
	return STEP_NEXT;
}

/* It starts afresh after waiting for a writer that has died. */
static int mark(struct call *call)
{
	const Rbk__MarkFile *request = call->request->mark_file;
	Rbk__File reply = RBK__FILE__INIT;
	struct hold *hold;
	int result = hold_find(call, request->hold, &hold);

	if (result == 0)
		result = marks[request->step](
			call, hold->region,
			file_find(hold->region, request->offset, request->room));
	if (result)
		return result;

	const struct file *file = file_find(hold->region, request->offset, request->room);
	reply.earlier_length = file ? file->earlier_length : 0;
	return CALL_REPLY(call, -1, FILE, file, &reply);
}

const struct handler mark_file_handler = { .steps = { STEP(check_mark), STEP(mark) } };
