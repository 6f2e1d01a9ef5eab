#include "lib/region/marks.h"

#include <fcntl.h>

#include "lib/region/mapping.h"
#include "proto/marks.h"
#include "proto/smaps.h"

struct marks {
	uint64_t start;
	uint64_t end;
	const bool *unforked; /* its session's */
	struct marks *prev, *next;
};

/* By their start. `mappings_lock` guards it. */
static struct marks *marked;

static int advise(uint64_t start, uint64_t end, int advice)
{
	return start < end && madvise((void *)(uintptr_t)start, end - start, advice) < 0 ? -errno
											 : 0;
}

static void unmark(uint64_t start, uint64_t end)
{
	advise(start, end, MADV_NORMAL);
	advise(start, end, MADV_DODUMP);
}

/* What the parent of a fork() marked does not count. */
static void unmark_unshared(const struct marks *marks)
{
	uint64_t next = marks->start;

	for (struct marks *other = marked; other && other->start < marks->end; other = other->next)
		if (*other->unforked) {
			unmark(next, other->start);
			next = MAX(next, other->end);
		}
	unmark(next, marks->end);
}

static bool meets_another_session(const struct marks *marks, uint64_t start, uint64_t end)
{
	for (struct marks *other = marked; other && other->start < end; other = other->next)
		if (other->end > start && other->unforked != marks->unforked && *other->unforked)
			return true;
	return false;
}

struct search {
	const struct marks *marks;
	bool found_stale;
};

static void note_unmarked(void *argument, uint64_t start, uint64_t end)
{
	struct search *search = argument;

	search->found_stale |= meets_another_session(search->marks, start, end);
}

/*
 * New marks would make an MR of an earlier mapping look alive. The daemon rules that out only
 * within one session, so this gives -EBUSY if another session's pages have lost their marks.
 */
static int check_other_sessions(const struct marks *marks)
{
	if (!meets_another_session(marks, marks->start, marks->end))
		return 0;

	struct search search = { .marks = marks };
	CLEANUP(free_pointer) struct smaps *smaps = malloc(sizeof(*smaps));

	if (!smaps)
		return -ENOMEM;
	smaps->fd = open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);
	if (smaps->fd < 0)
		return -errno;

	int result = smaps_find_unmarked(smaps, marks->start, marks->end, note_unmarked, &search);
	close_fd(&smaps->fd);
	return search.found_stale ? -EBUSY : result;
}

/*
 * mremap() would carry the marks to other addresses, where they could pass for those of an old MR.
 * It refuses a range whose pages differ in their advice, and realloc() then copies.
 */
static int mark(struct marks *marks, const void *address, uint64_t length, uint64_t page)
{
	marks->start = round_down((uintptr_t)address, page);
	marks->end = round_up((uintptr_t)address + length, page);

	int result = check_other_sessions(marks);
	if (result < 0)
		return result;

	uint64_t odd = marks->start | page;
	result = advise(marks->start, marks->end, MARK_USUAL_ADVICE);
	if (result == 0)
		result = advise(odd, MIN(odd + page, marks->end), MARK_ODD_ADVICE);
	if (result == 0)
		result = advise(marks->start, marks->end, MARK_ADVICE);
	if (result < 0)
		unmark_unshared(marks);
	return result;
}

static int by_start(const struct marks *a, const struct marks *b)
{
	return a->start < b->start ? -1 : 1;
}

struct marks *marks_put(const struct rbk_session *session, const void *address, uint64_t length,
			struct error *error)
{
	struct marks *marks = calloc(1, sizeof(*marks));

	if (!marks) {
		error_no_memory(error);
		return NULL;
	}
	marks->unforked = session->unforked;
	pthread_mutex_lock(&mappings_lock);

	int result = mark(marks, address, length, base_page_size());
	if (result == -EINVAL)
		result = mark(marks, address, length, MARK_HUGE_PAGE);
	if (result == 0)
		DL_INSERT_INORDER(marked, marks, by_start);
	pthread_mutex_unlock(&mappings_lock);
	if (result == 0)
		return marks;
	free(marks);
	if (result == -EBUSY)
		error_set(error, RBK_E_IN_USE, "address",
			  "another session of this process still has an MR of memory that was "
			  "unmapped from this address; release that MR");
	else
		error_system(error, result == -EAGAIN ? ENOMEM : -result,
			     "mark the memory with madvise()");
	return NULL;
}

void marks_remove(struct marks *marks)
{
	if (!marks)
		return;
	pthread_mutex_lock(&mappings_lock);
	DL_DELETE(marked, marks);
	if (*marks->unforked)
		unmark_unshared(marks);
	pthread_mutex_unlock(&mappings_lock);
	free(marks);
}
