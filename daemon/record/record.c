#include "daemon/record/record.h"

#include <endian.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/base/array.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/registry.h"
#include "daemon/record/inheritance.h"
#include "daemon/record/store.h"

#define MAGIC "RBKSTATE"
#define RECORD_VERSION 2
#define SLOT_SIZE 512
#define SLOTS_MAX (1U << 23)
/* Ids are reserved in blocks, so that the header need not be written for each. */
#define IDS_PER_BLOCK 1000
#define MARKER_ID 1

/* Slot 0. All numbers are little-endian. */
struct header {
	char magic[8];
	uint32_t version;
	uint32_t crashed; /* a daemon crashed while it was restoring from this */
	uint64_t epoch;
	uint64_t id_ceiling;
	uint64_t checksum; /* of the epoch and the ceiling */
};

struct slot {
	uint64_t checksum; /* of the entry's bytes */
	uint32_t length;   /* 0 if the slot is free */
	uint32_t reserved;
	uint8_t entry[SLOT_SIZE - 16];
};

static const int fatal_signals[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };
static struct sigaction usual_actions[ARRAY_SIZE(fatal_signals)];

static int record_fd = -1;
static int marker_fd = -1;
static uint64_t epoch = 1;
static uint64_t id_ceiling;
static uint64_t inherited_ids;
static record_slot slot_count = 1;
static record_slot *free_slots;
static size_t free_count;
static size_t free_room; /* enough for every slot, so that dropping one needs no memory */
static struct retry mending;
static bool is_loading;

static uint64_t checksum(const void *bytes, size_t length)
{
	return htole64(fnv_add(FNV_START, bytes, length));
}

static uint64_t header_checksum(const struct header *header)
{
	return checksum(&header->epoch, sizeof(header->epoch) + sizeof(header->id_ceiling));
}

static bool write_at(record_slot slot, const void *bytes, size_t length)
{
	return pwrite(record_fd, bytes, length, (off_t)slot * SLOT_SIZE) == (ssize_t)length;
}

static bool write_header(void)
{
	struct header header = { .version = htole32(RECORD_VERSION),
				 .epoch = htole64(epoch),
				 .id_ceiling = htole64(id_ceiling) };

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	header.checksum = header_checksum(&header);
	return write_at(0, &header, sizeof(header));
}

static bool write_blank(record_slot slot)
{
	static const struct slot blank;

	return write_at(slot, &blank, offsetof(struct slot, entry));
}

/* After a failed write. Else a successor would use ids again, or bring back what has ended. */
static void mend(struct retry *retry)
{
	bool whole = write_header();

	for (size_t i = 0; whole && i < free_count; i++)
		whole = write_blank(free_slots[i]);
	if (!whole)
		loop_retry(retry, mend);
}

static void note_id(uint64_t id)
{
	if (id <= id_ceiling)
		return;
	id_ceiling = id + IDS_PER_BLOCK;
	if (!write_header())
		loop_retry(&mending, mend);
}

void record_drop(record_slot *slot)
{
	if (!*slot)
		return;
	if (record_fd >= 0 && !write_blank(*slot))
		loop_retry(&mending, mend);
	if (free_count < free_room)
		free_slots[free_count++] = *slot;
	*slot = 0;
}

/* 0 if there is none. */
static record_slot take_slot(void)
{
	if (free_count)
		return free_slots[--free_count];
	if (slot_count >= SLOTS_MAX || !array_reserve(&free_slots, 0, &free_room, slot_count))
		return 0;
	return slot_count++;
}

void record_save(record_slot *slot, const State__Entry *entry)
{
	static struct rate_limit warnings;
	size_t length = state__entry__get_packed_size(entry);
	struct slot content = { .length = htole32((uint32_t)length) };

	if (!record_is_kept())
		return;
	if (!*slot)
		*slot = take_slot();
	if (*slot && length <= sizeof(content.entry)) {
		state__entry__pack(entry, content.entry);
		content.checksum = checksum(content.entry, length);
		if (write_at(*slot, &content, sizeof(content)))
			return;
	}
	if (is_loading)
		record_exit_if_short_of_memory();
	if (rate_limit_allows(&warnings, 1))
		log_warning("cannot record object %ju, which will not survive a restart",
			    (uintmax_t)entry->id);
	record_drop(slot);
}

/* NULL if the header is sound, and else what is wrong. */
static const char *read_header(void)
{
	struct header header;

	if (pread(record_fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
		return "is damaged: it has no header";
	if (le32toh(header.version) > RECORD_VERSION)
		return "is too new: it was written by a later release";
	if (!header.version || header.checksum != header_checksum(&header) ||
	    MAX(le64toh(header.epoch), le64toh(header.id_ceiling)) > INHERITED_COUNT_MAX)
		return "is damaged: its header is wrong";
	epoch = le64toh(header.epoch) + 1;
	inherited_ids = id_ceiling = le64toh(header.id_ceiling);
	return header.crashed ? "is damaged: it made the last daemon crash" : NULL;
}

static bool read_slot(record_slot slot, struct slot *content)
{
	return pread(record_fd, content, sizeof(*content), (off_t)slot * SLOT_SIZE) ==
	       sizeof(*content);
}

static State__Entry *parse(const struct slot *content)
{
	size_t length = le32toh(content->length);

	if (length > sizeof(content->entry) ||
	    content->checksum != checksum(content->entry, length))
		return NULL;
	return state__entry__unpack(NULL, length, content->entry);
}

/* The kinds are restored in the order of their numbers, but for those that were added later. */
static unsigned int rank(const State__Entry *entry)
{
	if (entry->object_case == STATE__ENTRY__OBJECT_PART)
		return 2 * STATE__ENTRY__OBJECT_DEFINITION + 1;
	if (entry->object_case == STATE__ENTRY__OBJECT_DEVICE_PD)
		return 2 * STATE__ENTRY__OBJECT_DEVICE_CONTEXT + 1;
	if (entry->object_case == STATE__ENTRY__OBJECT_SESSION_PD)
		return 2 * STATE__ENTRY__OBJECT_CLIENT + 1;
	if (entry->object_case == STATE__ENTRY__OBJECT_CHANNEL)
		return 2 * STATE__ENTRY__OBJECT_CQ - 1;
	if (entry->object_case == STATE__ENTRY__OBJECT_SRQ)
		return 2 * STATE__ENTRY__OBJECT_CQ + 1;
	return 2 * entry->object_case;
}

static int by_kind_and_id(const void *a, const void *b)
{
	const State__Entry *first = ((const struct loaded_entry *)a)->entry;
	const State__Entry *second = ((const struct loaded_entry *)b)->entry;

	if (first->object_case != second->object_case)
		return rank(first) < rank(second) ? -1 : 1;
	return (first->id > second->id) - (first->id < second->id);
}

void record_exit_if_short_of_memory(void)
{
	if (errno != ENOMEM)
		return;
	log_error("out of memory while taking over; the keeper holds everything for the next try");
	_exit(EXIT_FAILURE);
}

static const char *read_entries(struct loaded_record *loaded)
{
	struct stat file;
	size_t damaged = 0;

	if (fstat(record_fd, &file) < 0 || file.st_size / SLOT_SIZE > SLOTS_MAX)
		return "is damaged: it is too long";
	slot_count = (record_slot)MAX(1, file.st_size / SLOT_SIZE);
	if (array_reserve(&free_slots, free_count, &free_room, slot_count))
		loaded->entries = calloc(slot_count, sizeof(*loaded->entries));
	if (!loaded->entries)
		return "cannot be read: out of memory";
	for (record_slot slot = slot_count - 1; slot; slot--) {
		struct slot content;

		errno = 0;

		bool read = read_slot(slot, &content);
		State__Entry *entry = read && content.length ? parse(&content) : NULL;

		if (!entry)
			record_exit_if_short_of_memory();
		damaged += !entry && (!read || content.length);
		if (entry)
			loaded->entries[loaded->count++] = (struct loaded_entry){ entry, slot };
		else
			record_drop(&(record_slot){ slot });
	}
	qsort(loaded->entries, loaded->count, sizeof(*loaded->entries), by_kind_and_id);
	if (damaged)
		log_error("the state record is damaged: %zu of its entries cannot be read, and "
			  "their objects are lost",
			  damaged);
	return NULL;
}

static void put_back_signals(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i], &usual_actions[i], NULL);
}

/* The next daemon then starts afresh, instead of crashing in the same way for ever. */
static void on_crash(int number)
{
	uint32_t crashed = htole32(1);

	(void)!pwrite(record_fd, &crashed, sizeof(crashed), offsetof(struct header, crashed));
	put_back_signals();
	raise(number);
}

static void start_afresh(void)
{
	slot_count = 1;
	record_fd = memfd_create("rdmabroker-state", MFD_CLOEXEC);
	if (record_fd >= 0 && write_header() && store_put(STORE_STATE, 0, record_fd))
		return;
	log_warning("cannot start a state record, so nothing will survive a restart");
	close_fd(&record_fd);
}

void record_open(int fd, struct loaded_record *loaded)
{
	const char *fault = NULL;

	*loaded = (struct loaded_record){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i],
			  fd < 0 ? NULL : &(struct sigaction){ .sa_handler = on_crash },
			  &usual_actions[i]);
	record_fd = fd;
	is_loading = fd >= 0;
	errno = 0;
	if (fd >= 0 && ((fault = read_header()) || (fault = read_entries(loaded)))) {
		record_exit_if_short_of_memory();
		log_error("the state record %s; its sessions end, and kept regions are recovered "
			  "by their memfds",
			  fault);
		store_remove(record_fd);
		close_fd(&record_fd);
	}
	if (record_fd >= 0 && !write_header())
		loop_retry(&mending, mend);
	if (record_fd < 0)
		start_afresh();
	ids_continue_after(inherited_ids, record_fd >= 0 ? note_id : NULL);
}

void record_finish_loading(struct loaded_record *loaded)
{
	for (size_t i = 0; i < loaded->count; i++) {
		record_drop(&loaded->entries[i].slot);
		state__entry__free_unpacked(loaded->entries[i].entry, NULL);
	}
	free(loaded->entries);
	is_loading = false;
	put_back_signals();
}

/* A keeper that a daemon has started ends when the record is its only item. So it gets another. */
bool record_retain(void)
{
	if (marker_fd >= 0 || record_fd < 0)
		return true;
	marker_fd = inheritance_take(STORE_STATE, MARKER_ID);
	if (marker_fd >= 0)
		return true;
	marker_fd = eventfd(0, EFD_CLOEXEC);
	if (marker_fd >= 0 && !store_put(STORE_STATE, MARKER_ID, marker_fd))
		close_fd(&marker_fd);
	return marker_fd >= 0;
}

void record_release(void)
{
	store_remove(marker_fd);
	close_fd(&marker_fd);
}

bool record_outlasts_a_stop(const State__Entry *entry)
{
	return entry->object_case == STATE__ENTRY__OBJECT_DEFINITION ||
	       entry->object_case == STATE__ENTRY__OBJECT_PART ||
	       entry->object_case == STATE__ENTRY__OBJECT_SHARE ||
	       entry->object_case == STATE__ENTRY__OBJECT_FILE ||
	       (entry->object_case == STATE__ENTRY__OBJECT_REGION && entry->region->kept);
}

void record_leave(void)
{
	/* With nothing that outlasts a stop, there is no use in the record either. */
	if (record_fd < 0 || (marker_fd < 0 && !store_has(STORE_KEPT)))
		return;
	for (record_slot slot = 1; slot < slot_count; slot++) {
		struct slot content;
		State__Entry *entry =
			read_slot(slot, &content) && content.length ? parse(&content) : NULL;

		if (!entry)
			continue;
		if (!record_outlasts_a_stop(entry))
			write_blank(slot);
		state__entry__free_unpacked(entry, NULL);
	}
	store_hand_over();
	store_leave(STORE_KEPT);
	store_leave(STORE_STATE);
	close_fd(&record_fd);
	ids_continue_after(0, NULL);
	loop_retry_cancel(&mending);
}

void record_close(void)
{
	store_remove(record_fd);
	close_fd(&record_fd);
	ids_reset();
	free(free_slots);
	free_slots = NULL;
	free_count = free_room = 0;
	loop_retry_cancel(&mending);
	epoch = 1;
	inherited_ids = id_ceiling = 0;
}

bool record_is_kept(void)
{
	return record_fd >= 0;
}

uint64_t record_epoch(void)
{
	return epoch;
}

uint64_t record_inherited_ids(void)
{
	return inherited_ids;
}
