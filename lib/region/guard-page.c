#include "lib/region/guard-page.h"

#include <sys/mman.h>
#include <sys/random.h>

#include "lib/region/mapping.h"

/* `mappings_lock` guards these. A child of fork() inherits them, but not the page. */
static struct guard_page *page;
static pid_t owner;

static struct guard_page *map_at_random(void)
{
	uint64_t random[2];
	/* The second quarter of what lies under the stack has neither heaps nor libraries. */
	uint64_t quarter = (uintptr_t)__builtin_frame_address(0) / 4;

	if (getrandom(random, sizeof(random), GRND_NONBLOCK) != sizeof(random))
		return NULL;

	void *wanted =
		(void *)(uintptr_t)round_down(quarter + random[0] % quarter, base_page_size());
	struct guard_page *mapped = mmap(wanted, sizeof(*mapped), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapped == MAP_FAILED)
		return NULL;
	if (mapped != wanted || madvise(mapped, sizeof(*mapped), MADV_DONTFORK) < 0) {
		munmap(mapped, sizeof(*mapped));
		return NULL;
	}
	mapped->secret = random[1];
	return mapped;
}

const struct guard_page *guard_page_get(void)
{
	pthread_mutex_lock(&mappings_lock);
	if (!page || owner != getpid()) {
		page = map_at_random();
		owner = getpid();
	}

	const struct guard_page *found = page;
	pthread_mutex_unlock(&mappings_lock);
	return found;
}
