#include "lib/region/marks.h"

#include "lib/region/mapping.h"
#include "proto/marks.h"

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

/* The daemon notices that a marked mapping was replaced only within one session. */
static bool meets_another_session(const struct marks *marks)
{
	for (struct marks *other = marked; other && other->start < marks->end; other = other->next)
		if (other->end > marks->start && other->unforked != marks->unforked &&
		    *other->unforked)
			return true;
	return false;
}

/*
 * mremap() would carry the marks to other addresses, where they could pass for those of an old MR.
 * It refuses a range whose pages differ in their advice, and realloc() then copies.
 */
static int mark(struct marks *marks, const void *address, uint64_t length, uint64_t page)
{
	marks->start = round_down((uintptr_t)address, page);
	marks->end = round_up((uintptr_t)address + length, page);
	if (meets_another_session(marks))
		return -EBUSY;

	uint64_t odd = marks->start | page;
	int result = advise(marks->start, marks->end, MARK_USUAL_ADVICE);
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
			  "another session of this process has registered one of these pages; "
			  "release that MR, or give each session pages of its own");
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
