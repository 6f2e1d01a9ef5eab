#include "daemon/record/fd-store.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/inherited.h"
#include "proto/util.h"

/* In the order of the kinds, so that a region that is there under both names counts as kept. */
static const char *const prefixes[] = {
	[STORE_STATE] = "state-",     [STORE_CONTEXT] = "context-", [STORE_EVENTS] = "events-",
	[STORE_SESSION] = "session-", [STORE_CM_ID] = "link-",	    [STORE_REGION] = "region-",
	[STORE_KEPT] = "kept-",
};

/* 0 if the name is not one of the fd store's. */
static uint32_t kind_of(const char *name)
{
	for (uint32_t kind = STORE_STATE; kind < ARRAY_SIZE(prefixes); kind++)
		if (strncmp(name, prefixes[kind], strlen(prefixes[kind])) == 0)
			return kind;
	return 0;
}

int fd_store_read(keeper_item_handler *on_item)
{
	int count = 0;

	for (uint32_t kind = STORE_STATE; kind < ARRAY_SIZE(prefixes); kind++)
		for (size_t i = 0; i < inherited_fd_count; i++) {
			struct inherited_fd *item = &inherited_fds[i];

			if (kind_of(item->name) != kind)
				continue;

			uint64_t id = strtoull(item->name + strlen(prefixes[kind]), NULL, 10);
			int result = on_item(&(struct keeper_message){ .type = KEEPER_PUT,
								       .kind = kind,
								       .id = id },
					     take_fd(&item->fd));
			if (result < 0)
				return result;
			count++;
		}
	return count;
}

void fd_store_empty(void)
{
	for (size_t i = 0; i < inherited_fd_count; i++)
		if (kind_of(inherited_fds[i].name))
			sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", inherited_fds[i].name);
}
