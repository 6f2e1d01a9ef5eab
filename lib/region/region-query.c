/* What a program can learn of a region that it holds. */
#include <inttypes.h>
#include <string.h>

#include "lib/region/region.h"
#include "proto/access.h"

#define QUOTED_SIZE (2 * RBK_NAME_MAX + 4)

static const char *device_name(const struct region *region)
{
	return region->device ? region->device->info.name : "";
}

static int query(const struct ibv_mr *mr, struct rbk_region_info *wanted, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);

	if (!session)
		return -error->errnum;

	const struct region *region = region_of(mr);
	struct rbk_region_info info = {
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

	if (region_is_at_own_address(region))
		info.flags |= RBK_REGION_SAME_ADDRESS;
	copy_string(info.name, sizeof(info.name), region->name);
	copy_string(info.device, sizeof(info.device), device_name(region));
	return api_write_info(wanted, &info, sizeof(info), error);
}

int rbk_region_query(const struct ibv_mr *mr, struct rbk_region_info *info)
{
	struct error error;

	return api_result(__func__, query(mr, info, &error), &error);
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

static int format(const struct ibv_mr *mr, char *text, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);

	if (!session)
		return -error->errnum;
	if (!text)
		return api_null("text", error);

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

int rbk_region_format(const struct ibv_mr *mr, char text[RBK_REGION_STRING_SIZE])
{
	struct error error;

	return api_result(__func__, format(mr, text, &error), &error);
}

static int describe(const struct ibv_mr *mr, struct rbk_descriptor *descriptor, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);

	if (!session)
		return -error->errnum;
	if (!descriptor)
		return api_null("descriptor", error);
	if (!mr->pd)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "mr",
			"the region was opened without keys; get some with rbk_region_register()");
	*descriptor = region_of(mr)->descriptor;
	return 0;
}

int rbk_region_describe(const struct ibv_mr *mr, struct rbk_descriptor *descriptor)
{
	struct error error;

	return api_result(__func__, describe(mr, descriptor, &error), &error);
}

static int take_memfd(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	(void)reply;
	*(int *)call->data = take_fd(&fds->fd[0]);
	return 0;
}

static int get_memfd(const struct ibv_mr *mr, int *fd, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);
	Rbk__Target target = RBK__TARGET__INIT;
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_DONE,
		.expect_fds = 1,
		.on_reply = take_memfd,
		.data = fd,
	};

	if (!session)
		return -error->errnum;
	if (!fd)
		return api_null("fd", error);
	target.id = region_of(mr)->object.id;
	call.extra_ms = patience_for_ms(mr->length);
	return transport_call(&call, REQUEST(GET_REGION_FD, get_region_fd, &target), error);
}

int rbk_region_fd(const struct ibv_mr *mr, int *fd)
{
	struct error error;

	return api_result(__func__, get_memfd(mr, fd, &error), &error);
}
