/* A state record and a keeper's fds, from which the daemon restores and then serves. */
#include <endian.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "daemon/record/store.h"
#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/clients.h"
#include "tests/fuzz/support/files.h"

/* The layout is that of docs/protocol.md. */
#define SLOT_SIZE 512
#define SLOT_HEAD 16
#define SLOTS_MAX 64
#define USUAL_ID_CEILING 24

static uint8_t record[SLOTS_MAX * SLOT_SIZE];
static size_t record_length;
static bool started;

/* The daemon watches a session's process, which must be this one or none. */
static uint64_t translate(const char *parent, const char *name, uint64_t number)
{
	if (strcmp(name, "pid") != 0 || (int32_t)number <= 0)
		return number;
	return number % 2 ? (uint64_t)getpid() : INT_MAX;
}

const struct script_language script_language = {
	&fuzz__record_step__descriptor,
	(const char *const[]){ "", "a", "b", "d", "r", "s", "local", "root", "recovered-3", "c",
			       "\x04\x04\x04\x03\x02\x01", NULL },
	translate,
};

void note_reply(const Rbk__Reply *reply)
{
}

static void put(uint8_t *to, uint64_t number, size_t size)
{
	memcpy(to, &(uint64_t){ htole64(number) }, size);
}

static uint64_t checksum(const uint8_t *bytes, size_t length)
{
	uint64_t sum = 0xcbf29ce484222325;

	while (length--)
		sum = (sum ^ *bytes++) * 0x100000001b3;
	return sum;
}

static void write_header(const Fuzz__Header *header)
{
	strcpy((char *)record, "RBKSTATE");
	put(record + 8, header->version ? header->version : 1, 4);
	put(record + 12, header->crashed != 0, 4);
	put(record + 16, header->epoch, 8);
	put(record + 24, header->id_ceiling ? header->id_ceiling : USUAL_ID_CEILING, 8);
	put(record + 32, checksum(record + 16, 16), 8);
}

static void write_entry(const struct item *entry)
{
	static uint8_t packed[PACKED_MAX];
	size_t length = item_pack_content(entry, packed);
	size_t at = round_up(record_length, SLOT_SIZE);

	if (at == sizeof(record))
		return;
	length = MIN(length, SLOT_SIZE - SLOT_HEAD);
	put(record + at, checksum(packed, length), 8);
	put(record + at + 8, length, 4);
	memcpy(record + at + SLOT_HEAD, packed, length);
	record_length = at + SLOT_SIZE;
}

static void store(const Fuzz__Stored *stored)
{
	Fuzz__File context = FUZZ__FILE__INIT;
	unsigned int is_readable = stored->file && stored->file->size;
	int fd;

	switch (stored->name_case) {
	case FUZZ__STORED__NAME_CONTEXT:
		if (stored->file)
			context.content = stored->file->content;
		broker_inherit(STORE_CONTEXT, stored->context, file_open(&context));
		break;
	case FUZZ__STORED__NAME_EVENTS:
		broker_inherit(STORE_EVENTS, stored->events, eventfd(is_readable, EFD_CLOEXEC));
		break;
	case FUZZ__STORED__NAME_LINK:
		broker_inherit(STORE_CM_ID, stored->link, eventfd(is_readable, EFD_CLOEXEC));
		break;
	case FUZZ__STORED__NAME_SESSION:
		if ((fd = clients_resume(stored->session)) >= 0)
			broker_inherit(STORE_SESSION, stored->session, fd);
		break;
	case FUZZ__STORED__NAME_KEPT:
		broker_inherit(STORE_KEPT, stored->kept, file_open(stored->file));
		break;
	case FUZZ__STORED__NAME_REGION:
		broker_inherit(STORE_REGION, stored->region, file_open(stored->file));
		break;
	default:
		break;
	}
}

static void start(void)
{
	if (started)
		return;
	started = true;

	int fd = memfd_create("record", MFD_CLOEXEC);
	require(write(fd, record, record_length) == (ssize_t)record_length);
	broker_inherit(STORE_STATE, 0, fd);
	broker_start();
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__RecordStep *step = message;

	if (step->step_case == FUZZ__RECORD_STEP__STEP_THEN) {
		start();
		clients_run_inner(item, step->then);
	} else if (started) {
		return;
	} else if (step->step_case == FUZZ__RECORD_STEP__STEP_HEADER) {
		write_header(step->header);
	} else if (step->step_case == FUZZ__RECORD_STEP__STEP_ENTRY) {
		write_entry(item);
		if (step->entry->object_case == STATE__ENTRY__OBJECT_CLIENT &&
		    step->entry->client->goodbye)
			clients_note_goodbye(step->entry->id);
	} else if (step->step_case == FUZZ__RECORD_STEP__STEP_STORED) {
		store(step->stored);
	} else {
		record_length = damage_apply(damage_from_step(step->damage), record, record_length,
					     sizeof(record));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	memset(record, 0, sizeof(record));
	record_length = SLOT_SIZE;
	started = false;
	write_header(&(Fuzz__Header){ .epoch = 1 });
	script_run(data, size, run_step);
	start();
	clients_finish();
	broker_stop();
	require_holdings(before);
	return 0;
}
