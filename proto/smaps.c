#include "proto/smaps.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "proto/marks.h"
#include "proto/util.h"

/* The kernel walks the page tables of each mapping that it describes, so ask for few at a time. */
#define READ_SIZE 2048
/* The client chose the file. This is more than 65,530 mappings take. */
#define FILE_SIZE_MAX ((off_t)(128 * MIB))

struct search {
	uint64_t next; /* the first address that is still in doubt */
	uint64_t end;
	uint64_t mapping_start;
	uint64_t mapping_end;
	void (*found)(void *argument, uint64_t start, uint64_t end);
	void *argument;
};

static void advance(struct search *search, uint64_t to, bool is_marked)
{
	to = MIN(to, search->end);
	if (to <= search->next)
		return;
	if (!is_marked)
		search->found(search->argument, search->next, to);
	search->next = to;
}

/* A mapping's first line is its range, and its last is its flags. */
static void read_line(struct search *search, const char *line)
{
	static const char flags[] = "VmFlags:";
	char *rest;

	if (strncmp(line, flags, strlen(flags)) == 0) {
		advance(search, search->mapping_start, false);
		advance(search, search->mapping_end,
			strstr(line, MARK_FLAG) &&
				(strstr(line, MARK_USUAL_FLAG) || strstr(line, MARK_ODD_FLAG)));
	} else if (*line && strchr("0123456789abcdef", *line)) {
		search->mapping_start = strtoull(line, &rest, 16);
		search->mapping_end = *rest == '-' ? strtoull(rest + 1, NULL, 16) : 0;
	}
}

int smaps_find_unmarked(struct smaps *smaps, uint64_t start, uint64_t end,
			void (*found)(void *argument, uint64_t start, uint64_t end), void *argument)
{
	struct search search = { start, end, .found = found, .argument = argument };
	size_t held = 0;

	for (off_t offset = 0; search.next < end;) {
		if (offset > FILE_SIZE_MAX || held + READ_SIZE > sizeof(smaps->buffer))
			return -EFBIG;

		ssize_t length = pread(smaps->fd, smaps->buffer + held, READ_SIZE, offset);
		if (length < 0)
			return -errno;
		if (length == 0)
			advance(&search, end, false);
		offset += length;
		held += (size_t)length;

		char *line = smaps->buffer;
		for (char *last; (last = memchr(line, '\n', held)); line = last + 1) {
			*last = '\0';
			read_line(&search, line);
			held -= (size_t)(last + 1 - line);
		}
		memmove(smaps->buffer, line, held);
	}
	return 0;
}
