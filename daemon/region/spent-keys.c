#include "daemon/region/spent-keys.h"

#include <pthread.h>

#include "daemon/region/region.h"
#include "proto/access.h"

/* A ring. A key is of use to a peer only in the context where its QP is. */
struct spent_keys {
	uint64_t region;
	struct {
		uint64_t context;
		uint32_t lkey;
	} list[SPENT_KEYS_MAX];
	size_t count;
	UT_hash_handle hh;
};

/* Only the loop changes the table and its entries, so it may read them without the lock. */
static struct spent_keys *by_region;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct spent_keys *keys_of(const struct region *region)
{
	struct spent_keys *keys;

	HASH_FIND(hh, by_region, &region->id, sizeof(region->id), keys);
	return keys;
}

int spent_keys_prepare(const struct region *region, const struct context *context,
		       struct error *error)
{
	if (!context->dev.device->reuses_keys || keys_of(region))
		return 0;

	struct spent_keys *keys = calloc(1, sizeof(*keys));
	if (!keys)
		return error_no_memory(error);
	keys->region = region->id;
	pthread_mutex_lock(&lock);
	HASH_ADD(hh, by_region, region, sizeof(keys->region), keys);
	pthread_mutex_unlock(&lock);
	if (hash_added(keys))
		return 0;
	free(keys);
	return error_no_memory(error);
}

void spent_keys_free(const struct region *region)
{
	struct spent_keys *keys = keys_of(region);

	if (!keys)
		return;
	pthread_mutex_lock(&lock);
	HASH_DEL(by_region, keys);
	pthread_mutex_unlock(&lock);
	free(keys);
}

static bool concerns(const struct registration *registration)
{
	return registration->access & ACCESS_REMOTE &&
	       registration->context->dev.device->reuses_keys;
}

/* With no `lkey`, it looks for any. */
static bool find(const struct registration *registration, const uint32_t *lkey)
{
	bool found = false;

	if (!concerns(registration))
		return false;
	pthread_mutex_lock(&lock);

	const struct spent_keys *keys = keys_of(registration->region);
	for (size_t i = 0; i < MIN(keys->count, SPENT_KEYS_MAX); i++)
		found |= keys->list[i].context == registration->context->id &&
			 (!lkey || keys->list[i].lkey == *lkey);
	pthread_mutex_unlock(&lock);
	return found;
}

bool spent_keys_may_return(const struct registration *registration)
{
	return find(registration, NULL);
}

bool spent_keys_have(const struct registration *registration, uint32_t lkey)
{
	return find(registration, &lkey);
}

void spent_keys_note(const struct registration *registration)
{
	/* Until it is published, a worker may be writing its key, and no peer knows that. */
	if (!hash_added(registration) || !concerns(registration) ||
	    spent_keys_have(registration, registration->mr.lkey))
		return;

	struct spent_keys *keys = keys_of(registration->region);
	pthread_mutex_lock(&lock);
	keys->list[keys->count % SPENT_KEYS_MAX].context = registration->context->id;
	keys->list[keys->count++ % SPENT_KEYS_MAX].lkey = registration->mr.lkey;
	pthread_mutex_unlock(&lock);
}
