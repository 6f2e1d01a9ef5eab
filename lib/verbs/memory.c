/* PDs and MRs. */
#include <stdbool.h>

#include "lib/verbs/context.h"
#include "lib/verbs/report.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* The argument of ibv_reg_mr_ex(), which older releases of verbs.h lack. */
struct mr_attributes {
	size_t length;
	int access;
	uint64_t given;
	uint64_t iova;
	void *address;
	int fd;
	uint64_t fd_offset;
};

enum {
	GIVEN_IOVA = 1,
	GIVEN_ADDRESS = 2,
	GIVEN_FD = 4,
	GIVEN_FD_OFFSET = 8
};

EXPORT struct ibv_mr *reg_mr_ex(struct ibv_pd *pd,
				const struct mr_attributes *attr) __asm__("ibv_reg_mr_ex");
/* Programs use these, although verbs.h lacks them. */
EXPORT int ibv_dontfork_range(void *address, size_t length);
EXPORT int ibv_dofork_range(void *address, size_t length);

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = NULL;

	context = context_current(context);
	return AS_POINTER(
		rbk_pd_create(rbk_context_session(context),
			      RBK_OPTS(rbk_pd_opts, .device = rbk_context_device(context)), &pd),
		pd);
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return AS_ERRNO(rbk_pd_destroy(pd));
}

/* A device ignores those of the optional flags that it does not know. */
static uint32_t known_access(unsigned int access)
{
	return access & ~(uint32_t)(IBV_ACCESS_OPTIONAL_RANGE & ~IBV_ACCESS_RELAXED_ORDERING);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			     unsigned int access)
{
	struct ibv_mr *mr;

	if (rbk_memory_register(pd, address, length, iova, known_access(access), &mr) == 0)
		return mr;
	rbkv_failed("ibv_reg_mr");
	return NULL;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return reg_mr(pd, address, length, (uintptr_t)address, (unsigned int)access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length,
				      uint64_t iova, int access)
{
	return reg_mr(pd, address, length, iova, (unsigned int)access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
				       uint64_t iova, unsigned int access)
{
	return reg_mr(pd, address, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	struct ibv_mr *mr = NULL;

	return AS_POINTER(rbk_region_import_dmabuf(rbk_context_session(pd ? pd->context : NULL), fd,
						   offset, length, iova,
						   known_access((unsigned int)access),
						   RBK_OPTS(rbk_region_opts, .pd = pd), &mr),
			  mr);
}

struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, const struct mr_attributes *attr)
{
	bool has_iova = attr->given & GIVEN_IOVA;

	if ((attr->given & ~(uint64_t)GIVEN_IOVA) == GIVEN_ADDRESS)
		return reg_mr(pd, attr->address, attr->length,
			      has_iova ? attr->iova : (uintptr_t)attr->address,
			      (unsigned int)attr->access);
	if (attr->given == (GIVEN_IOVA | GIVEN_FD | GIVEN_FD_OFFSET))
		return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
					 attr->access);
	rbkv_unsupported("ibv_reg_mr_ex",
			 "it takes an address, or an fd with an offset and an iova");
	return NULL;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	return AS_ERRNO(rbk_region_release(mr));
}

/* A registration stays with the parent on every data path, so fork() needs no preparing. */
EXPORT int ibv_fork_init(void)
{
	return 0;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

int ibv_dontfork_range(void *address, size_t length)
{
	return 0;
}

int ibv_dofork_range(void *address, size_t length)
{
	return 0;
}
