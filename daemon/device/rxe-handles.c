#include "daemon/device/rxe-handles.h"

#include <pthread.h>
#include <string.h>

/* The kernel gives out the lowest free handle, so they are dense. */
struct births {
	size_t length;
	uint32_t counts[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* NULL past the table's end, where nothing has been noted. */
static uint32_t *count_of(const struct dev_context *context, uint32_t handle)
{
	struct births *births = context->state;

	return births && handle < births->length ? &births->counts[handle] : NULL;
}

static void grow(struct dev_context *context, size_t length)
{
	struct births *old = context->state;
	struct births *larger = calloc(1, sizeof(*larger) + length * sizeof(*larger->counts));

	if (!larger)
		return;
	larger->length = length;
	if (old)
		memcpy(larger->counts, old->counts, old->length * sizeof(*old->counts));
	free(old);
	context->state = larger;
}

/* Without memory the object goes unnoted, like one that an earlier daemon made. */
void *rxe_handle_born(struct dev_context *context, uint32_t handle)
{
	pthread_mutex_lock(&lock);
	if (!count_of(context, handle))
		grow(context, 2 * (size_t)handle + 16);

	uint32_t *count = count_of(context, handle);
	uintptr_t birth = count ? ++*count : 0;
	pthread_mutex_unlock(&lock);
	return (void *)birth;
}

bool rxe_handle_is_stale(struct dev_context *context, uint32_t handle, const void *state)
{
	pthread_mutex_lock(&lock);
	const uint32_t *count = count_of(context, handle);
	bool stale = count && *count != (uintptr_t)state;
	pthread_mutex_unlock(&lock);
	return stale;
}

void rxe_handles_free(struct dev_context *context)
{
	free(context->state);
	context->state = NULL;
}
