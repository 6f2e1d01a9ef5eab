/* Registering memory that exists already: the program's memfd, or a region on one more device. */
#include <fcntl.h>

#include "lib/region/region.h"

/* Some kinds of fd cannot be sent at all, so the daemon could not name the fault. */
static int attach_memfd(struct call *call, int fd, struct error *error)
{
	if (fcntl(fd, F_GETFD) < 0)
		return error_set(error, RBK_E_BAD_MEMFD, "fd",
				 "%d is not an open file descriptor; pass that of a memfd", fd);
	if (fcntl(fd, F_GET_SEALS) < 0)
		return error_set(error, RBK_E_BAD_MEMFD, "fd", "fd %d is not a memfd", fd);

	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return error_system(error, errno, "duplicate the memfd");
	call->fds = (struct wire_fds){ .count = 1, .fd = { copy } };
	return 0;
}

int rbk_region_import(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = length,
					    .access = access, .import_fd = true, .offset = offset);
	struct region_request request;

	if (!entered || region_prepare_create(session, create, opts, &request, &error) < 0 ||
	    api_require(mr, "mr", &error) < 0 || attach_memfd(&request.call, fd, &error) < 0 ||
	    region_request_run(&request, REQUEST(CREATE_REGION, create_region, create), mr,
			       &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

static int register_again(const struct ibv_mr *mr, const char *device, struct ibv_pd *pd,
			  struct ibv_mr **other, struct error *error)
{
	ENTERED struct rbk_session *session = region_enter(mr, error);
	Rbk__OpenRegion *open = MESSAGE(OpenRegion, open_region, .device = api_text(device));

	if (!session || device_check_name(device, error) < 0 ||
	    api_require(other, "other", error) < 0 ||
	    pd_to_wire(session, pd, &open->pd, &open->device, error) < 0)
		return error_result(error);
	open->id = region_of(mr)->id;
	open->read_only = !!(region_of(mr)->flags & RBK_REGION_READ_ONLY);
	open->dmabuf = !!(region_of(mr)->flags & RBK_REGION_DMABUF);

	struct region_request request =
		region_request_init(session, region_of(mr)->flags & RBK_REGION_DMABUF, mr->length);
	request.same_memory = region_of(mr);
	return region_request_run(&request, REQUEST(OPEN_REGION, open_region, open), other, error);
}

int rbk_region_register(const struct ibv_mr *mr, const char *device, struct ibv_mr **other)
{
	struct error error;

	return api_result(__func__, register_again(mr, device, NULL, other, &error), &error);
}

int rbk_pd_register(struct ibv_pd *pd, const struct ibv_mr *mr, struct ibv_mr **other)
{
	struct error error;
	int result = pd ? register_again(mr, NULL, pd, other, &error) : api_null("pd", &error);

	return api_result(__func__, result, &error);
}
