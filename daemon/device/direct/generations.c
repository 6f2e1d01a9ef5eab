#include "daemon/device/direct/generations.h"

#include <pthread.h>
#include <string.h>

/* The kernel gives out the lowest free handle, so they are dense. */
struct generations {
	size_t length;
	uint32_t counts[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* NULL past the table's end, where nothing has been noted. */
static uint32_t *count_of(const struct dev_context *context, uint32_t handle)
{
	struct generations *table = context->generations;

	return table && handle < table->length ? &table->counts[handle] : NULL;
}

static void grow(struct dev_context *context, size_t length)
{
	struct generations *old = context->generations;
	struct generations *larger = calloc(1, sizeof(*larger) + length * sizeof(*larger->counts));

	if (!larger)
		return;
	larger->length = length;
	if (old)
		memcpy(larger->counts, old->counts, old->length * sizeof(*old->counts));
	free(old);
	context->generations = larger;
}

/* Without memory the object goes unnoted, like one that an earlier daemon made. */
uint32_t generation_next(struct dev_context *context, uint32_t handle)
{
	pthread_mutex_lock(&lock);
	if (!count_of(context, handle))
		grow(context, 2 * (size_t)handle + 16);

	uint32_t *count = count_of(context, handle);
	uint32_t generation = count ? ++*count : 0;
	pthread_mutex_unlock(&lock);
	return generation;
}

bool generation_is_past(struct dev_context *context, uint32_t handle, uint32_t generation)
{
	pthread_mutex_lock(&lock);
	const uint32_t *count = count_of(context, handle);
	bool is_past = count && *count != generation;
	pthread_mutex_unlock(&lock);
	return is_past;
}

void generations_free(struct dev_context *context)
{
	free(context->generations);
	context->generations = NULL;
}
