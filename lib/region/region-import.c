/* Registering memory that exists already: the program's memfd, or a region on one more device. */
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/region/region.h"

/* Some kinds of fd cannot be sent at all, so the daemon could not name the fault. */
static int check_memfd(int fd, uint64_t *size, struct error *error)
{
	struct stat file;

	if (fstat(fd, &file) < 0)
		return error_set(error, RBK_E_BAD_MEMFD, "fd",
				 "%d is not an open file descriptor; pass that of a memfd", fd);
	if (fcntl(fd, F_GET_SEALS) < 0)
		return error_set(error, RBK_E_BAD_MEMFD, "fd", "fd %d is not a memfd", fd);
	*size = (uint64_t)file.st_size;
	return 0;
}

static int import(struct rbk_session *handle, int fd, uint64_t offset, uint64_t length,
		  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
		  struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;
	uint64_t size = 0;

	if (!session ||
	    region_prepare_create(session, &create, length, access, &opts, given, error) < 0 ||
	    check_memfd(fd, &size, error) < 0)
		return -error->errnum;
	if (!mr)
		return api_null("mr", error);
	create.import_fd = true;
	create.offset = offset;

	struct acquisition acquisition =
		region_new_acquisition(session, &opts, length == RBK_TO_END ? 0 : length);
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return error_system(error, errno, "duplicate the memfd");
	acquisition.call.fds = (struct wire_fds){ .count = 1, .fd = { copy } };
	acquisition.call.extra_ms = patience_for_ms(MIN(length, size));
	return region_acquire(&acquisition, REQUEST(CREATE_REGION, create_region, &create), mr,
			      error);
}

int rbk_region_import(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, import(session, fd, offset, length, access, opts, mr, &error),
			  &error);
}

static int register_again(const struct ibv_mr *mr, const char *device, struct ibv_pd *pd,
			  struct ibv_mr **other, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);
	Rbk__OpenRegion open = RBK__OPEN_REGION__INIT;

	if (!session || device_check_name(device, error) < 0)
		return -error->errnum;
	if (!other)
		return api_null("other", error);
	open.id = region_of(mr)->id;
	open.device = api_text(device);
	open.read_only = !!(region_of(mr)->flags & RBK_REGION_READ_ONLY);
	if (pd_to_wire(session, pd, &open.pd, &open.device, error) < 0)
		return -error->errnum;

	struct acquisition acquisition =
		region_new_acquisition(session, &(struct rbk_region_opts){ 0 }, mr->length);
	acquisition.sibling = region_of(mr);
	acquisition.call.extra_ms = patience_for_ms(mr->length);
	return region_acquire(&acquisition, REQUEST(OPEN_REGION, open_region, &open), other, error);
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
