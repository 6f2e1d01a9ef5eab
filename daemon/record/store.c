#include "daemon/record/store.h"

#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/inherited.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/shortage.h"

#define NAME_SIZE 48

static uint64_t capacity;
static uint64_t used;

/* Those that could not be sent, for which each message needs an fd. There is room for all. */
static struct removal {
	const char *kind;
	uint64_t id;
} *removals;
static size_t removal_count;
static size_t removal_room;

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

static bool make_room_for_removals(size_t count)
{
	if (count <= removal_room)
		return true;

	struct removal *larger = reallocarray(removals, 2 * count, sizeof(*larger));
	if (!larger)
		return false;
	removals = larger;
	removal_room = 2 * count;
	return true;
}

/* Returns false if it is worth trying again. */
static bool send_removal(const struct removal *removal)
{
	char message[NAME_SIZE + 32];

	snprintf(message, sizeof(message), "FDSTOREREMOVE=1\nFDNAME=%s-%" PRIu64, removal->kind,
		 removal->id);
	if (is_shortage(-sd_notify(0, message)))
		return false;
	used--;
	return true;
}

static void send_removals(struct retry *unused)
{
	static struct retry retry;

	while (removal_count && send_removal(&removals[removal_count - 1]))
		removal_count--;
	if (removal_count)
		loop_retry(&retry, send_removals);
}

bool store_put(const char *kind, uint64_t id, int fd)
{
	static struct rate_limit warnings;
	char message[NAME_SIZE + 32];

	/* A removal that came late could take this fd with it. */
	send_removals(NULL);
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
	if (removal_count || !make_room_for_removals(used + 1) ||
	    sd_pid_notify_with_fds(0, 0, message, &fd, 1) <= 0) {
		if (rate_limit_allows(&warnings, 1))
			log_warning("cannot give %s %" PRIu64
				    " to the fd store, so it may not survive a restart",
				    kind, id);
		return false;
	}
	used++;
	return true;
}

void store_remove(const char *kind, uint64_t id)
{
	struct removal removal = { kind, id };

	/* Only for inherited fds can the room be lacking. */
	if (send_removal(&removal) || !make_room_for_removals(removal_count + 1))
		return;
	removals[removal_count++] = removal;
	send_removals(NULL);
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
