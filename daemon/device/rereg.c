#include "daemon/device/rereg.h"

#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>

#include "proto/uverbs.h"

static int rereg(struct ibv_context *verbs, struct ib_uverbs_rereg_mr in,
		 struct ib_uverbs_rereg_mr_resp *out)
{
	return uverbs_write(verbs->cmd_fd,
			    &(struct uverbs_call){ .command = IB_USER_VERBS_CMD_REREG_MR,
						   UVERBS_IN(in),
						   UVERBS_OUT(*out) });
}

int rereg_move(struct ibv_mr *mr, struct ibv_pd *pd)
{
	struct ib_uverbs_rereg_mr_resp out;
	int result = rereg(mr->context,
			   (struct ib_uverbs_rereg_mr){ .mr_handle = mr->handle,
							.flags = IBV_REREG_MR_CHANGE_PD,
							.pd_handle = pd->handle },
			   &out);

	if (result < 0)
		return result;
	mr->pd = pd;
	mr->lkey = out.lkey;
	mr->rkey = out.rkey;
	return 0;
}

/* The page is put out of reach first, so a kernel that pins it again, for writing, refuses. */
static bool refuses_to_widen(struct ibv_mr *mr)
{
	struct ib_uverbs_rereg_mr_resp out;

	if (mprotect(mr->addr, mr->length, PROT_NONE) < 0)
		return false;

	int result = rereg(mr->context,
			   (struct ib_uverbs_rereg_mr){ .mr_handle = mr->handle,
							.flags = IBV_REREG_MR_CHANGE_ACCESS,
							.access_flags = IBV_ACCESS_LOCAL_WRITE |
									IBV_ACCESS_REMOTE_WRITE },
			   &out);
	return result < 0 && result != -ENOMEM;
}

/* A device that cannot be tried counts as one that does. */
static bool widens(struct ibv_context *verbs)
{
	void *page = mmap(NULL, base_page_size(), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_pd *pd = page == MAP_FAILED ? NULL : ibv_alloc_pd(verbs);
	struct ibv_mr *mr = pd ? ibv_reg_mr_iova2(pd, page, base_page_size(), (uintptr_t)page,
						  IBV_ACCESS_REMOTE_READ)
			       : NULL;
	bool refuses = mr && refuses_to_widen(mr);

	if (mr)
		ibv_dereg_mr(mr);
	if (pd)
		ibv_dealloc_pd(pd);
	if (page != MAP_FAILED)
		munmap(page, base_page_size());
	return !refuses;
}

void rereg_probe(struct device *device)
{
	struct ib_uverbs_rereg_mr_resp out;
	/* Only a driver that has the command gets as far as looking for the MR. */
	int result = rereg(device->verbs,
			   (struct ib_uverbs_rereg_mr){ .mr_handle = INT32_MAX,
							.flags = IBV_REREG_MR_CHANGE_PD },
			   &out);

	device->moves_mrs = result == -ENOENT;
	device->widens_mrs = device->direct && result != -EOPNOTSUPP && widens(device->verbs);
}
