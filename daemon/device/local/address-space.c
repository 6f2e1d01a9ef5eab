#include "daemon/device/local/address-space.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "daemon/base/interrupt.h"
#include "proto/marks.h"

/* Linux 6.7: any kind of mapping can be watched. */
#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

#define EVENTS_PER_READ 16
/* How long an access waits for the program's unmapping to pause. */
#define UNMAPPING_MAX_MS 10000
#define STOPPED_POSTER_PAUSE_US 10000

static int check_in_proc(int fd)
{
	struct statfs system;

	if (fstatfs(fd, &system) < 0)
		return errno == ENOMEM ? -ENOMEM : -EBADF;
	return system.f_type == PROC_SUPER_MAGIC ? 0 : -EBADF;
}

/* Writing to another file there would use the daemon's rights. No other takes any offset. */
static bool is_process_memory(int fd)
{
	const off_t offset = INT64_MIN;

	return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR && lseek(fd, offset, SEEK_SET) == offset;
}

static bool is_userfaultfd(int fd)
{
	static const char expected[] = "anon_inode:[userfaultfd]";
	char path[32];
	char target[sizeof(expected)];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target)) == sizeof(expected) - 1 &&
	       memcmp(target, expected, sizeof(expected) - 1) == 0;
}

/* The daemon chooses the features, since some would have it receive fds. */
static bool ask_for_unmaps(int fd, uint64_t features)
{
	struct uffdio_api api = { UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP | features };

	return ioctl(fd, UFFDIO_API, &api) == 0;
}

int space_open(struct address_space *space, struct dev_process *process)
{
	int *unmaps = &process->fds[RBK__LEND_PROCESS__KIND__UNMAPS];

	space->memory_fd = process->fds[RBK__LEND_PROCESS__KIND__MEMORY];
	space->smaps.fd = process->fds[RBK__LEND_PROCESS__KIND__MAPPINGS];
	list_init(&space->ranges);

	int result = check_in_proc(space->memory_fd);
	if (result < 0 || (result = check_in_proc(space->smaps.fd)) < 0)
		return result;
	if (!is_process_memory(space->memory_fd))
		return -EBADF;

	bool is_lent = *unmaps >= 0 && is_userfaultfd(*unmaps);
	bool is_async = is_lent && ask_for_unmaps(*unmaps, UFFD_FEATURE_WP_ASYNC);
	space->unmaps_fd = is_async || (is_lent && ask_for_unmaps(*unmaps, 0)) ? *unmaps : -1;
	/* Only of this kind can a poster ask the kernel whether it still watches a page. */
	space->identity = is_async && process->identity.guard_page ? &process->identity : NULL;
	space->uid = process->uid;
	return 0;
}

static uint64_t page_of(const struct own_range *range, uint64_t address)
{
	return (address - range->start) / base_page_size();
}

/* The rest stays usable: a registration cache may have merged several buffers into one MR. */
static void lose(struct own_range *range, uint64_t start, uint64_t end)
{
	start = MAX(start, range->start);
	end = MIN(end, range->end);
	if (start >= end || range->is_all_lost)
		return;
	if (!range->lost && end - start < range->end - range->start)
		range->lost = calloc(page_of(range, range->end) / CHAR_BIT + 1, 1);
	range->is_all_lost = !range->lost;
	for (uint64_t page = page_of(range, start); range->lost && page <= page_of(range, end - 1);
	     page++)
		range->lost[page / CHAR_BIT] |= (uint8_t)(1U << page % CHAR_BIT);
}

static bool has_lost(const struct own_range *range, uint64_t start, uint64_t end)
{
	for (uint64_t page = page_of(range, start); range->lost && page <= page_of(range, end - 1);
	     page++)
		if (range->lost[page / CHAR_BIT] & 1U << page % CHAR_BIT)
			return true;
	return range->is_all_lost;
}

static void lose_unmarked(void *argument, uint64_t start, uint64_t end)
{
	struct address_space *space = argument;

	list_for_each(struct own_range, range, &space->ranges, link)
		if (range->needs_marks && range->is_watched)
			lose(range, start, end);
}

static bool suits_grants(const struct own_range *range)
{
	return range->space->identity && !range->needs_marks && !range->lost && !range->is_all_lost;
}

/* Of all ranges, or of those that have lost a page. False if a poster has stopped in a copy. */
static bool end_grants(struct address_space *space, bool of_all)
{
	list_for_each(struct own_range, range, &space->ranges, link) {
		if (!of_all && suits_grants(range))
			continue;
		range->is_grantable = false;

		uint32_t key = range->granted_key;
		if (key && space->end_key(space->shortcuts, key) < 0)
			return false;
		range->granted_key = 0;
	}
	return true;
}

static bool take_unmaps(struct address_space *space, int wait_ms)
{
	struct pollfd any = { space->unmaps_fd, POLLIN, 0 };
	struct uffd_msg events[EVENTS_PER_READ];

	/* The kernel reports an error instead if a read could block. */
	if (poll(&any, 1, wait_ms) <= 0 || any.revents != POLLIN)
		return false;

	/* Reading a report lets munmap() return, and only then is it known which pages went. */
	if (!end_grants(space, true)) {
		usleep(STOPPED_POSTER_PAUSE_US);
		return true;
	}

	/* A client that kept the fd can make it block after the poll. */
	ssize_t length = read_briefly(space->unmaps_fd, events, sizeof(events));
	for (ssize_t i = 0; i < length / (ssize_t)sizeof(*events); i++)
		list_for_each(struct own_range, range, &space->ranges, link)
			if (events[i].event == UFFD_EVENT_UNMAP)
				lose(range, events[i].arg.remove.start, events[i].arg.remove.end);
	list_for_each(struct own_range, range, &space->ranges, link)
		range->is_grantable = suits_grants(range);
	/* After a failure, the next poll says whether a report still waits. */
	return length < 0 || length == sizeof(events);
}

/*
 * Another thread can map an address anew before the kernel has reported its unmapping, and shmdt()
 * is never reported. Lifting a protection that was never set tells of both, and changes nothing.
 * Gives -ENOENT if the page is no longer watched.
 */
static int settle(struct address_space *space, uint64_t address)
{
	struct uffdio_writeprotect probe = {
		{ round_down(address, base_page_size()), base_page_size() },
		UFFDIO_WRITEPROTECT_MODE_DONTWAKE,
	};

	for (uint64_t deadline_ms = 0, tries = 0;; tries++) {
		/* A part of a huge page is invalid, but only once the rest has been checked. */
		if (ioctl(space->unmaps_fd, UFFDIO_WRITEPROTECT, &probe) == 0 || errno == EINVAL)
			return 0;
		if (errno != EAGAIN)
			return -errno;
		if (!deadline_ms)
			deadline_ms = monotonic_ms() + UNMAPPING_MAX_MS;
		else if (monotonic_ms() > deadline_ms)
			return -EBUSY;
		take_unmaps(space, tries > 0);
	}
}

bool space_take_unmaps(struct address_space *space)
{
	return take_unmaps(space, 0);
}

/* Watching the new range would make an old one at its address look alive again. */
static int review_overlaps(struct address_space *space, const struct own_range *fresh)
{
	uint64_t start = round_down(fresh->start, MARK_HUGE_PAGE);
	uint64_t end = round_up(fresh->end, MARK_HUGE_PAGE);
	bool has_marked = false;

	list_for_each(struct own_range, old, &space->ranges, link) {
		uint64_t first = MAX(old->start, fresh->start);

		has_marked |= old->needs_marks && old->start < end && old->end > start;
		if (old->needs_marks || first >= MIN(old->end, fresh->end) ||
		    has_lost(old, first, first + 1))
			continue;

		int result = settle(space, first);
		if (result < 0 && result != -ENOENT)
			return result;
		/* Unless a report has just said which pages went, all may have. */
		if (result < 0 && !has_lost(old, first, first + 1))
			lose(old, fresh->start, fresh->end);
	}
	return has_marked ? smaps_find_unmarked(&space->smaps, start, end, lose_unmarked, space)
			  : 0;
}

static int watch(struct address_space *space, struct own_range *range)
{
	/* In this mode no access faults, as no page is ever protected. */
	struct uffdio_register wanted = { { range->start, range->end - range->start },
					  .mode = UFFDIO_REGISTER_MODE_WP };
	int result = review_overlaps(space, range);

	if (result < 0)
		return result;
	if (!end_grants(space, false))
		return -EBUSY;
	range->space = space;
	range->is_watched =
		space->unmaps_fd >= 0 && ioctl(space->unmaps_fd, UFFDIO_REGISTER, &wanted) == 0;
	range->needs_marks = !range->is_watched;
	/* A report that is still on its way is about what was there before. */
	result = range->is_watched ? settle(space, range->start) : 0;
	return result == -ENOENT ? 0 : result;
}

int range_add(struct address_space *space, uint64_t address, uint64_t length,
	      struct own_range **added)
{
	struct own_range *range = calloc(1, sizeof(*range));

	if (!range)
		return -ENOMEM;
	range->start = round_down(address, base_page_size());
	range->end = round_up(address + length, base_page_size());

	int result = watch(space, range);
	if (result < 0) {
		free(range);
		return result;
	}

	struct list *next = space->ranges.next;
	while (next != &space->ranges &&
	       container_of(next, struct own_range, link)->start < range->start)
		next = next->next;
	list_append(next, &range->link);
	range->is_grantable = suits_grants(range);
	*added = range;
	return 0;
}

/* Gives -EFAULT if a page has been unmapped. */
static int check_intact(struct own_range *range, uint64_t start, uint64_t end)
{
	struct address_space *space = range->space;

	if (!range->is_watched || has_lost(range, start, end))
		return -EFAULT;

	int result = range->needs_marks
			     ? smaps_find_unmarked(&space->smaps, start, end, lose_unmarked, space)
			     : settle(space, start);
	return result == 0 && has_lost(range, start, end) ? -EFAULT : result;
}

int range_confirm_marks(struct own_range *range)
{
	range->is_watched = true;
	return check_intact(range, range->start, range->end);
}

static void stop_watching(struct address_space *space, uint64_t start, uint64_t end)
{
	if (start < end)
		ioctl(space->unmaps_fd, UFFDIO_UNREGISTER,
		      &(struct uffdio_range){ start, end - start });
}

void range_remove(struct own_range *range)
{
	struct address_space *space = range->space;
	uint64_t next = range->start;

	/* Where pages were lost, another userfaultfd of the program may be watching now. */
	if (!range->needs_marks && check_intact(range, range->start, range->end) == 0) {
		list_for_each(struct own_range, other, &space->ranges, link) {
			if (other == range || other->needs_marks || other->start >= range->end)
				continue;
			stop_watching(space, next, other->start);
			next = MAX(next, other->end);
		}
		stop_watching(space, next, range->end);
	}
	list_remove(&range->link);
	free(range->lost);
	free(range);
}

/* The check comes last, so that nothing of a new mapping is ever passed on. */
bool range_read(struct own_range *range, uint64_t address, void *bytes, size_t length)
{
	return !has_lost(range, address, address + length) &&
	       pread(range->space->memory_fd, bytes, length, (off_t)address) == (ssize_t)length &&
	       check_intact(range, address, address + length) == 0;
}

bool range_write(struct own_range *range, uint64_t address, const void *bytes, size_t length)
{
	return check_intact(range, address, address + length) == 0 &&
	       pwrite(range->space->memory_fd, bytes, length, (off_t)address) == (ssize_t)length;
}
