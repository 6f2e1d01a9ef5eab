#include "daemon/restart/store.h"

#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/service/inherited.h"

#define NAME_SIZE 48

static uint64_t capacity;
static uint64_t used;

void store_start(void)
{
	/* systemd says how large its store is from version 254; before that, the unit must. */
	const char *size =
		getenv("FDSTORE") ? getenv("FDSTORE") : getenv("RDMABROKER_FD_STORE_MAX");

	capacity = size && getenv("NOTIFY_SOCKET") ? strtoull(size, NULL, 10) : 0;
}

uint64_t store_capacity(void)
{
	return capacity;
}

uint64_t store_used(void)
{
	return used;
}

/* What matters less stops sooner, and leaves room for what the rest depends on. */
static uint64_t room_for(const char *kind)
{
	if (strcmp(kind, STORE_REGION) == 0)
		return capacity / 2;
	if (strcmp(kind, STORE_STATE) == 0 || strcmp(kind, STORE_CONTEXT) == 0 ||
	    strcmp(kind, STORE_EVENTS) == 0)
		return capacity;
	return capacity - capacity / 16;
}

bool store_put(const char *kind, uint64_t id, int fd)
{
	static struct rate_limit warnings;
	char message[NAME_SIZE + 32];

	if (used >= room_for(kind)) {
		if (capacity && rate_limit_allows(&warnings, 1))
			log_warning("the fd store has no room for %s %" PRIu64
				    ", which may not survive a restart; "
				    "raise FileDescriptorStoreMax= and RDMABROKER_FD_STORE_MAX",
				    kind, id);
		return false;
	}
	/* Without FDPOLL=0, systemd drops an fd that reports a hang-up or an error. */
	snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s-%" PRIu64, kind, id);
	if (sd_pid_notify_with_fds(0, 0, message, &fd, 1) <= 0)
		return false;
	used++;
	return true;
}

void store_remove(const char *kind, uint64_t id)
{
	sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s-%" PRIu64, kind, id);
	used--;
}

int store_take(const char *kind, uint64_t id)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "%s-%" PRIu64, kind, id);

	int fd = inherited_take(name);
	used += fd >= 0;
	return fd;
}

int store_take_any(const char *kind, uint64_t *id)
{
	char prefix[NAME_SIZE];

	snprintf(prefix, sizeof(prefix), "%s-", kind);

	const char *name = inherited_find(prefix);
	if (!name)
		return -1;
	*id = strtoull(name + strlen(prefix), NULL, 10);
	used++;
	return inherited_take(name);
}
