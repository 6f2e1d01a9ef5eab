#include "daemon/device/handles.h"

/* The kernel lists no more in one call, and cannot go on where it stopped. */
#define LISTED_MAX (UINT16_MAX / sizeof(uint32_t))
#define HANDLE_MAX (1U << 22)
/* Handles are given out lowest first, so an unrecorded one is never far past the last recorded. */
#define UNLISTED_SLACK 1024

#define CLAIMED 0x80

struct handles {
	struct dev_context *context;
	bool cut_short[HANDLE_KINDS];
	uint32_t end;
	/* Each one's kind plus 1, or CLAIMED. Only pages in use are touched. */
	uint8_t marks[HANDLE_MAX];
};

static void mark(struct handles *handles, uint32_t handle, uint8_t value)
{
	handles->marks[handle] = value;
	handles->end = MAX(handles->end, handle + 1);
}

static bool has_kind(const struct backend *backend, enum handle_kind kind)
{
	return (kind != HANDLE_SRQ || backend->features & RBK_FEATURE_SRQ) &&
	       (kind != HANDLE_AH || backend->features & RBK_FEATURE_UD);
}

struct handles *handles_list(struct dev_context *context)
{
	CLEANUP(free_pointer) uint32_t *listed = calloc(LISTED_MAX, sizeof(*listed));
	struct handles *handles = listed ? calloc(1, sizeof(*handles)) : NULL;

	for (enum handle_kind kind = 0; handles && kind < HANDLE_KINDS; kind++) {
		int count =
			has_kind(context->backend, kind)
				? context->backend->list_handles(context, kind, listed, LISTED_MAX)
				: 0;

		if (count < 0) {
			free(handles);
			return NULL;
		}
		handles->context = context;
		handles->cut_short[kind] = (size_t)count >= LISTED_MAX;
		for (int i = 0; i < count; i++)
			if (listed[i] < HANDLE_MAX)
				mark(handles, listed[i], (uint8_t)(kind + 1));
	}
	return handles;
}

static bool may_be(const struct handles *handles, enum handle_kind kind, uint32_t handle)
{
	return handles->marks[handle] == kind + 1 ||
	       (!handles->marks[handle] && handles->cut_short[kind]);
}

bool handles_can_claim(const struct handles *handles, enum handle_kind kind, uint32_t handle)
{
	return handles && handle < HANDLE_MAX && may_be(handles, kind, handle);
}

bool handles_claim(struct handles *handles, enum handle_kind kind, uint32_t handle)
{
	if (!handles_can_claim(handles, kind, handle))
		return false;
	mark(handles, handle, CLAIMED);
	return true;
}

static int destroy(struct dev_context *context, enum handle_kind kind, uint32_t handle)
{
	struct dev_client client = { .context = context, .fd = -1 };

	switch (kind) {
	case HANDLE_MW:
		return context->backend->dealloc_mw(context, &(struct dev_mw){ .handle = handle });
	case HANDLE_QP:
		return context->backend->destroy_qp(
			&client, &(struct dev_qp){ .handle = handle, .ring_fd = -1 });
	case HANDLE_SRQ:
		return context->backend->destroy_srq(
			&client, &(struct dev_srq){ .handle = handle, .ring_fd = -1 });
	case HANDLE_AH:
		return context->backend->destroy_ah(&client, &(struct dev_ah){ .handle = handle });
	case HANDLE_CQ:
		return context->backend->destroy_cq(
			&client,
			&(struct dev_cq){ .handle = handle, .notify_fd = -1, .ring_fd = -1 });
	case HANDLE_PD:
		return context->backend->dealloc_pd(context, &(struct dev_pd){ .handle = handle });
	case HANDLE_MR:
		return context->backend->dereg_mr(context, &(struct dev_mr){ .handle = handle });
	case HANDLE_KINDS:
		break;
	}
	return -EINVAL;
}

size_t handles_sweep(struct handles *handles)
{
	size_t count = 0;

	for (enum handle_kind kind = 0; handles && kind < HANDLE_KINDS; kind++)
		for (uint32_t handle = 0; handle < MIN(handles->end + UNLISTED_SLACK, HANDLE_MAX);
		     handle++)
			count += may_be(handles, kind, handle) &&
				 destroy(handles->context, kind, handle) == 0 &&
				 handles->marks[handle];
	free(handles);
	return count;
}
