#include "daemon/record/fd-store.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/inherited.h"
#include "daemon/base/log.h"

/* In the order of the kinds, so that a region that is there under both names counts as kept. */
static const char *const prefixes[] = {
	[STORE_STATE] = "state-",     [STORE_CONTEXT] = "context-", [STORE_EVENTS] = "events-",
	[STORE_SESSION] = "session-", [STORE_LINK] = "link-",	    [STORE_REGION] = "region-",
	[STORE_KEPT] = "kept-",
};

/* They belong to inherited.c. */
static const char **names;
static size_t count;

int fd_store_read(keeper_item_handler *on_item)
{
	for (uint32_t kind = STORE_STATE; kind < ARRAY_SIZE(prefixes); kind++)
		for (const char *name; (name = inherited_find(prefixes[kind]));) {
			const char **longer = reallocarray(names, count + 1, sizeof(*names));
			struct keeper_message put = {
				.type = KEEPER_PUT,
				.kind = kind,
				.id = strtoull(name + strlen(prefixes[kind]), NULL, 10),
			};

			if (!longer)
				return -ENOMEM;
			names = longer;
			names[count++] = name;

			int result = on_item(&put, inherited_take(name));
			if (result < 0)
				return result;
		}
	return (int)count;
}

void fd_store_empty(void)
{
	for (size_t i = 0; i < count; i++)
		sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", names[i]);
	if (count)
		log_info("moved %zu fds from systemd's fd store to the keeper", count);
	free(names);
	names = NULL;
	count = 0;
}
