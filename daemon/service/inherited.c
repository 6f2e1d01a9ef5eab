#include "daemon/service/inherited.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"

/* A name is freed and set to NULL as its fd is taken. */
static char **names;
static int count;

int inherited_collect(void)
{
	int result = sd_listen_fds_with_names(1, &names);

	count = MAX(result, 0);
	return MIN(result, 0);
}

static int take(int index)
{
	free(names[index]);
	names[index] = NULL;
	return SD_LISTEN_FDS_START + index;
}

int inherited_take(const char *name)
{
	for (int i = 0; i < count; i++)
		if (names[i] && strcmp(names[i], name) == 0)
			return take(i);
	return -1;
}

void inherited_close_rest(void)
{
	for (int i = 0; i < count; i++)
		if (names[i]) {
			log_warning("closing the inherited fd \"%s\", which has no use", names[i]);
			close(take(i));
		}
	free(names);
	names = NULL;
	count = 0;
}
