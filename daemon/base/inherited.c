#include "daemon/base/inherited.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"

struct inherited_fd *inherited_fds;
size_t inherited_fd_count;

int inherited_collect(void)
{
	CLEANUP(free_pointer) char **names = NULL;
	int count = sd_listen_fds_with_names(1, &names);

	if (count <= 0)
		return count;
	inherited_fds = calloc((size_t)count, sizeof(*inherited_fds));
	if (!inherited_fds)
		return -ENOMEM;
	for (int i = 0; i < count; i++)
		inherited_fds[inherited_fd_count++] =
			(struct inherited_fd){ names[i], SD_LISTEN_FDS_START + i };
	return 0;
}

int inherited_take(const char *name)
{
	for (size_t i = 0; i < inherited_fd_count; i++)
		if (strcmp(inherited_fds[i].name, name) == 0)
			return take_fd(&inherited_fds[i].fd);
	return -1;
}

void inherited_close_rest(void)
{
	while (inherited_fd_count) {
		struct inherited_fd *last = &inherited_fds[--inherited_fd_count];

		if (last->fd >= 0)
			log_warning("closing the inherited fd \"%s\", which has no use",
				    last->name);
		close_fd(&last->fd);
		free(last->name);
	}
	free(inherited_fds);
}
