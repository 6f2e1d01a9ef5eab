#include "daemon/base/inherited.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"

struct passed {
	char *name;
	int fd; /* -1 once taken */
};

/* Sorted by name: a restart can bring thousands. */
static struct passed *passed;
static size_t count;

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct passed *)a)->name, ((const struct passed *)b)->name);
}

int inherited_collect(void)
{
	CLEANUP(free_pointer) char **names = NULL;
	int result = sd_listen_fds_with_names(1, &names);

	if (result <= 0)
		return result;
	passed = calloc((size_t)result, sizeof(*passed));
	if (!passed)
		return -ENOMEM;
	for (; count < (size_t)result; count++)
		passed[count] = (struct passed){ names[count], SD_LISTEN_FDS_START + (int)count };
	qsort(passed, count, sizeof(*passed), by_name);
	return 0;
}

/* The first that is not yet taken, and whose name begins with `prefix`. */
static struct passed *find(const char *prefix)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(passed[middle].name, prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count && strncmp(passed[low].name, prefix, strlen(prefix)) == 0; low++)
		if (passed[low].fd >= 0)
			return &passed[low];
	return NULL;
}

const char *inherited_find(const char *prefix)
{
	const struct passed *found = find(prefix);

	return found ? found->name : NULL;
}

int inherited_take(const char *name)
{
	struct passed *found = find(name);

	return found && strcmp(found->name, name) == 0 ? take_fd(&found->fd) : -1;
}

void inherited_close_rest(void)
{
	for (size_t i = 0; i < count; i++) {
		if (passed[i].fd >= 0) {
			log_warning("closing the inherited fd \"%s\", which has no use",
				    passed[i].name);
			close(passed[i].fd);
		}
		free(passed[i].name);
	}
	free(passed);
	passed = NULL;
	count = 0;
}
