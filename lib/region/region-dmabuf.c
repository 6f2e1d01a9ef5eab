/* Registering a dma-buf. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "lib/region/region.h"

/*
 * Anything else stays here, and the daemon answers all the same. Programs pass -1 to learn whether
 * a device takes dma-bufs, and tell by EOPNOTSUPP or EBADF.
 */
static int attach_if_dmabuf(struct call *call, Rbk__CreateRegion *create, int fd,
			    struct error *error)
{
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) < 0 || filesystem.f_type != DMA_BUF_MAGIC)
		return 0;

	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return error_system(error, errno, "duplicate the dma-buf's fd");
	call->fds = (struct wire_fds){ .count = 1, .fd = { copy } };
	create->import_fd = true;
	return 0;
}

int rbk_region_import_dmabuf(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
			     uint64_t iova, uint32_t access, const struct rbk_region_opts *opts,
			     struct ibv_mr **mr)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = length, .access = access,
			.offset = offset, .dmabuf = true, .iova = iova);
	struct region_request request;

	if (!entered || region_prepare_create(session, create, opts, &request, &error) < 0 ||
	    api_require(mr, "mr", &error) < 0 ||
	    attach_if_dmabuf(&request.call, create, fd, &error) < 0 ||
	    region_request_run(&request, REQUEST(CREATE_REGION, create_region, create), mr,
			       &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
