/* What a program can learn of a region that it holds. */
#include <inttypes.h>
#include <string.h>

#include "lib/core/wait.h"
#include "lib/region/region.h"
#include "proto/access.h"

#define QUOTED_SIZE (2 * RBK_NAME_MAX + 4)

static const char *device_name(const struct region *region)
{
	return region->device ? region->device->info.name : "";
}

int rbk_region_query(const struct ibv_mr *mr, struct rbk_region_info *info)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(mr, &region_type, &error);

	if (!session)
		return api_fail(__func__, &error);

	const struct region *region = region_of(mr);
	struct rbk_region_info known = {
		.id = region->id,
		.context = mr->context,
		.address = region->descriptor.address,
		.length = region->descriptor.length,
		.generation = region->descriptor.generation,
		.access = region->descriptor.access,
		.handle = region->handle,
		.lkey = region->lkey,
		.rkey = region->descriptor.rkey,
		.best_effort = region->best_effort,
		.page_size = region->page_size,
		.flags = region->flags,
	};

	if (region->mapping && region_is_at_own_address(region))
		known.flags |= RBK_REGION_SAME_ADDRESS;
	copy_string(known.name, sizeof(known.name), region->name);
	copy_string(known.device, sizeof(known.device), device_name(region));
	return api_result(__func__, api_write_info(info, &known, sizeof(known), &error), &error);
}

/* A space and the name in quotes, or nothing for an anonymous region. */
static void quote(char quoted[QUOTED_SIZE], const char *name)
{
	char *end = quoted;

	if (*name) {
		end = stpcpy(end, " \"");
		for (size_t i = 0; name[i] && i < RBK_NAME_MAX; i++) {
			if (name[i] == '"' || name[i] == '\\')
				*end++ = '\\';
			*end++ = name[i];
		}
		*end++ = '"';
	}
	*end = '\0';
}

int rbk_region_format(const struct ibv_mr *mr, char text[RBK_REGION_STRING_SIZE])
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(mr, &region_type, &error);

	if (!session || api_require(text, "text", &error) < 0)
		return api_fail(__func__, &error);

	const struct region *region = region_of(mr);
	const struct rbk_descriptor *own = &region->descriptor;
	char name[QUOTED_SIZE];

	quote(name, region->name);
	snprintf(text, RBK_REGION_STRING_SIZE,
		 "region %" PRIu64 "%s device=%s address=0x%" PRIx64 " length=%" PRIu64
		 " access=%s handle=%u lkey=0x%x rkey=0x%x",
		 region->id, name, device_name(region), own->address, own->length,
		 access_format(own->access).text, region->handle, region->lkey, own->rkey);
	return 0;
}

int rbk_region_describe(const struct ibv_mr *mr, struct rbk_descriptor *descriptor)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(mr, &region_type, &error);

	if (!session || api_require(descriptor, "descriptor", &error) < 0)
		return api_fail(__func__, &error);
	if (!mr->pd) {
		error_set(
			&error, RBK_E_INVALID_ARGUMENT, "mr",
			"the region was opened without keys; get some with rbk_region_register()");
		return api_fail(__func__, &error);
	}
	*descriptor = region_of(mr)->descriptor;
	return 0;
}

static int take_memfd(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	*(int *)call->data = take_fd(&fds->fd[0]);
	return 0;
}

int rbk_region_fd(const struct ibv_mr *mr, int *fd)
{
	struct error error;
	ENTERED struct rbk_session *session = region_enter(mr, &error);

	if (!session || api_require(fd, "fd", &error) < 0)
		return api_fail(__func__, &error);

	const struct object *hold = &region_of(mr)->object;
	struct call *call = CALL(session, DONE, .expect_fds = 1, .on_reply = take_memfd, .data = fd,
				 .slow = hold->slow);
	int result =
		call_run(call, REQUEST(GET_REGION_FD, get_region_fd, TARGET(hold->id)), &error);
	return api_result(__func__, result, &error);
}
