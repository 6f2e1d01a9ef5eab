#include "lib/queue/process-copy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "lib/core/session.h"
#include "lib/region/guard-page.h"
#include "lib/region/mapping.h"
#include "proto/containers.h"

/* Each takes one of the program's fds. */
#define PROCESSES_MAX 128

/* PAGEMAP_SCAN of Linux 6.7, which older headers lack. */
struct page_scan {
	uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
	uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};
#define PAGE_SCAN _IOWR('f', 16, struct page_scan)
#define PAGE_SCAN_FAIL_IF_UNWATCHED (1 << 1)
#define PAGE_SCAN_WATCHED (1 << 0)

struct process {
	pid_t pid;
	struct guard_page *guard; /* an address in that process */
	uint64_t secret;
	int pagemap_fd;
	pid_t opener; /* which a child of fork() is not */
	unsigned int users;
	struct process *prev, *next;
};

/* `mappings_lock` guards the list and the counts. */
static struct process *processes;

/*
 * Whether a userfaultfd still watches the pages. The daemon's watches the mapping that was
 * registered and none that replaces it, and the kernel knows that before the daemon does.
 */
static bool is_watched(const struct process *process, const void *start, size_t length)
{
	/* Asking for unwatched pages makes the kernel skip the page tables. */
	struct page_scan scan = {
		.size = sizeof(scan),
		.flags = PAGE_SCAN_FAIL_IF_UNWATCHED,
		.start = round_down((uintptr_t)start, base_page_size()),
		.end = (uintptr_t)start + length,
		.category_inverted = PAGE_SCAN_WATCHED,
		.category_mask = PAGE_SCAN_WATCHED,
	};

	return ioctl(process->pagemap_fd, PAGE_SCAN, &scan) == 0;
}

static bool is_intact(struct process_bytes bytes, size_t length)
{
	return !bytes.process || is_watched(bytes.process, bytes.start, length);
}

/* The kernel finds the address space once for a call, and stops at the first part that fails. */
static bool transfer(const struct process *process, bool writes, void *there, void *here,
		     size_t length)
{
	uint64_t word = 0;
	struct iovec ours[] = { { &word, sizeof(word) }, { here, length } };
	struct iovec theirs[] = {
		{ writes ? &process->guard->scratch : &process->guard->secret, sizeof(word) },
		{ there, length },
	};
	ssize_t done = writes ? process_vm_writev(process->pid, ours, 2, theirs, 2, 0)
			      : process_vm_readv(process->pid, ours, 2, theirs, 2, 0);

	return done == (ssize_t)(sizeof(word) + length) && (writes || word == process->secret);
}

static bool is_foreign(struct process_bytes bytes)
{
	return bytes.process && bytes.process->pid != bytes.process->opener;
}

/* Even this process's memory goes through the kernel, which reports a fault instead of raising it.
 */
bool process_copy(struct process_bytes to, struct process_bytes from, size_t length)
{
	if ((is_foreign(to) && is_foreign(from)) || !is_intact(to, length) ||
	    !is_intact(from, length))
		return false;

	bool is_copied = to.process && !is_foreign(from)
				 ? transfer(to.process, true, to.start, from.start, length)
				 : transfer(from.process, false, from.start, to.start, length);
	return is_copied && (!is_foreign(from) || is_intact(from, length));
}

/* In a /proc of another pid namespace, the same numbers are other processes. */
static bool proc_shows_as(pid_t pid)
{
	char target[16] = { 0 };

	return readlink("/proc/self", target, sizeof(target) - 1) > 0 &&
	       strtol(target, NULL, 10) == pid;
}

/* The secret is read after the file is opened, and so proves whose file it is. */
static struct process *process_open(const struct process *wanted)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/pagemap", (int)wanted->pid);

	CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !proc_shows_as(wanted->opener) || !transfer(wanted, false, NULL, NULL, 0))
		return NULL;

	struct process *process = malloc(sizeof(*process));
	if (process) {
		*process = *wanted;
		process->pagemap_fd = take_fd(&fd);
		DL_APPEND(processes, process);
	}
	return process;
}

static struct process *find_or_open(const struct process *wanted)
{
	unsigned int count = 0;

	for (struct process *process = processes; process; process = process->next, count++)
		if (process->pid == wanted->pid && process->secret == wanted->secret &&
		    process->opener == wanted->opener)
			return process;
	return count < PROCESSES_MAX ? process_open(wanted) : NULL;
}

struct process *process_get(const Rbk__ProcessIdentity *identity)
{
	struct process wanted = { .pid = identity->pid,
				  .guard = (void *)(uintptr_t)identity->guard_page,
				  .secret = identity->secret,
				  .opener = getpid() };

	pthread_mutex_lock(&mappings_lock);

	struct process *process = find_or_open(&wanted);
	if (process)
		process->users++;
	pthread_mutex_unlock(&mappings_lock);
	return process;
}

void process_put(struct process *process)
{
	/* A post calls this with its queue locked, and close() is a cancellation point. */
	cancel_hold();
	pthread_mutex_lock(&mappings_lock);
	if (--process->users == 0) {
		DL_DELETE(processes, process);
		close_fd(&process->pagemap_fd);
		free(process);
	}
	pthread_mutex_unlock(&mappings_lock);
	cancel_release();
}
