#include "client/transfer/file.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "client/cli/progress.h"

#define SCAN_STEP (4 * MIB)
#define TURN_WAIT_MS 3000
#define PAUSE_MIN_MS 25
#define PAUSE_MAX_MS 500

/*
 * Zeros add nothing, so the zeros that end one room and not another make no difference. Digests
 * outlast upgrades: this must not change.
 */
static uint64_t digest_word(uint64_t word, uint64_t position)
{
	if (!word)
		return 0;
	word ^= word >> 32;
	word *= (2 * position + 1) * 0x9e3779b97f4a7c15ULL;
	word ^= word >> 29;
	word *= 0xd6e8feb86659fd93ULL;
	return word ^ word >> 32;
}

static uint64_t digest_bytes(const char *region, uint64_t start, uint64_t end)
{
	uint64_t digest = 0;
	uint64_t word;

	for (; end - start >= sizeof(word); start += sizeof(word)) {
		memcpy(&word, region + start, sizeof(word));
		digest += digest_word(word, start);
	}
	word = 0;
	memcpy(&word, region + start, end - start);
	return digest + digest_word(word, start);
}

/* Of the room after its first `length` bytes. */
static int digest_rest(const struct file *file, uint64_t length, uint64_t *digest,
		       struct error *error)
{
	uint64_t end = file->offset + file->room;

	*digest = 0;
	for (uint64_t at = file->offset + length; at < end; at += SCAN_STEP) {
		if (file->cancel && *file->cancel)
			return error_set(error, RBK_E_CANCELLED, NULL, "the peer has gone");
		*digest += digest_bytes(file->mr->addr, at, MIN(at + SCAN_STEP, end));
	}
	return 0;
}

int file_find(struct file *file, bool all, uint64_t *length, struct error *error)
{
	struct rbk_file_info info = RBK_INIT(rbk_file_info);
	uint64_t digest = 0;

	if (rbk_file_find(file->mr, file->offset, file->room, &info) < 0)
		return api_last_failure(error);
	if (!all && digest_rest(file, info.length, &digest, error) < 0)
		return error_result(error);
	*length = all || (digest && digest != info.digest) ? file->room : info.length;
	file->version = info.version;
	if (info.readable < MAX(*length, 1))
		return error_set(error, RBK_E_UNFINISHED, NULL,
				 "the file at byte %" PRIu64 " of the region is unfinished",
				 file->offset + info.readable);
	return 0;
}

int file_check(const struct file *file, struct error *error)
{
	struct rbk_file_info info = RBK_INIT(rbk_file_info);

	if (rbk_file_find(file->mr, file->offset, file->room, &info) < 0)
		return api_last_failure(error);
	if (info.version != file->version)
		return error_set(error, RBK_E_UNFINISHED, NULL,
				 "a load or put changed the region during the copy; copy it again");
	return 0;
}

static int mark(const struct file *file, enum rbk_file_step step, uint64_t length, uint64_t digest,
		uint64_t *earlier_length)
{
	return rbk_file_mark(file->mr,
			     RBK_OPTS(rbk_file_mark, .offset = file->offset, .room = file->room,
				      .ticket = file->ticket, .length = length, .digest = digest,
				      .step = step),
			     earlier_length);
}

int file_reserve(struct file *file, uint64_t length, uint64_t *earlier_length, struct error *error)
{
	static _Atomic uint64_t tickets;

	if (!file->ticket)
		file->ticket = ++tickets;
	return mark(file, RBK_FILE_RESERVE, length, 0, earlier_length) < 0 ? api_last_failure(error)
									   : 0;
}

bool file_wait_for_turn(uint32_t code, int *waited_ms)
{
	int pause_ms = MIN(MAX(*waited_ms, PAUSE_MIN_MS), PAUSE_MAX_MS);

	if (code != RBK_E_IN_USE || *waited_ms >= TURN_WAIT_MS)
		return false;
	poll(NULL, 0, pause_ms);
	*waited_ms += pause_ms;
	progress_add(0);
	return true;
}

int file_finish(struct file *file, uint64_t length, struct error *error)
{
	uint64_t digest;

	if (digest_rest(file, MIN(length, file->room), &digest, error) < 0)
		return error_result(error);
	if (mark(file, RBK_FILE_FINISH, length, digest, NULL) < 0)
		return api_last_failure(error);
	file->ticket = 0;
	return 0;
}

void file_abandon(struct file *file)
{
	if (file->ticket)
		mark(file, RBK_FILE_ABANDON, 0, 0, NULL);
	file->ticket = 0;
}
