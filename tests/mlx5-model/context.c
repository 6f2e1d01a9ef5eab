// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of contexts, their doorbell pages (UARs) and protection domains. */
#include <linux/module.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/uverbs_std_types.h>

#include "model.h"

#define UVERBS_MODULE_NAME mlx5_model
#include <rdma/uverbs_named_ioctl.h>

static bool blueflame = true;
module_param(blueflame, bool, 0644);
MODULE_PARM_DESC(blueflame, "0 acts as on a host without write combining");

/* mlx5_ib has its commands in bits 8 to 15 of a page offset, and UARs begin at command 9. */
#define FIRST_UAR_PAGE (9 << 8)

static struct mlx5_ib_alloc_ucontext_resp describe(struct model_context *context)
{
	return (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 17,
		.bf_reg_size = blueflame ? BF_REG_SIZE : 0,
		.cache_line_size = 64,
		.max_sq_desc_sz = MAX_WQE_SIZE,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = MAX_QUEUE,
		.max_recv_wr = MAX_QUEUE,
		.max_srq_recv_wr = MAX_QUEUE,
		.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.num_ports = 1,
		.cqe_version = context->cqe_version,
		.log_uar_size = PAGE_SHIFT,
		.num_uars_per_page = 1,
		.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
	};
}

static int check_command(const struct mlx5_ib_alloc_ucontext_req_v2 *command)
{
	if (command->flags & ~MLX5_IB_ALLOC_UCTX_DEVX || command->comp_mask || command->reserved0 ||
	    command->reserved1 || command->reserved2)
		return -EOPNOTSUPP;
	if (command->num_low_latency_bfregs > ALIGN(command->total_num_bfregs, 2) - 1)
		return -EINVAL;
	/* The static UARs of libraries before rdma-core 29 are left out. */
	return command->lib_caps & MLX5_LIB_CAP_DYN_UAR ? 0 : -EOPNOTSUPP;
}

static int alloc_ucontext(struct ib_ucontext *ib_context, struct ib_udata *udata)
{
	struct model_context *context = to_model(context, ib_context);
	struct mlx5_ib_alloc_ucontext_req_v2 command = {};
	struct mlx5_ib_alloc_ucontext_resp response;
	int result;

	if (read_command(command, udata))
		return -EFAULT;
	trace_command("context: bfregs %u low %u flags %#x cqe_version %u caps %#llx",
		      command.total_num_bfregs, command.num_low_latency_bfregs, command.flags,
		      command.max_cqe_version, command.lib_caps);
	result = check_command(&command);
	if (result)
		return result;
	INIT_LIST_HEAD(&context->record_pages);
	context->is_raw = !(command.flags & MLX5_IB_ALLOC_UCTX_DEVX);
	context->cqe_version =
		command.max_cqe_version && !has_fault(context->is_raw, FAULT_CQE_VERSION_0);
	response = describe(context);
	return answer(udata, response);
}

static int query_ucontext(struct ib_ucontext *context, struct uverbs_attr_bundle *attrs)
{
	struct mlx5_ib_alloc_ucontext_resp response = describe(to_model(context, context));

	return uverbs_copy_to_struct_or_zero(attrs, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, &response,
					     sizeof(response));
}

static void forget_context(struct ib_ucontext *context)
{
}

static int map_uar(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get_pgoff(context, vma->vm_pgoff);
	struct model_uar *uar;
	int result;

	if (!entry)
		return -EINVAL;
	uar = container_of(entry, struct model_uar, entry);
	result = rdma_user_mmap_io(context, vma, PHYS_PFN(__pa(uar->page)), PAGE_SIZE,
				   vma->vm_page_prot, entry);
	rdma_user_mmap_entry_put(entry);
	return result;
}

static void free_uar(struct rdma_user_mmap_entry *entry)
{
	struct model_uar *uar = container_of(entry, struct model_uar, entry);

	mutex_lock(&model->uar_lock);
	xa_erase(&model->uars, uar->index);
	mutex_unlock(&model->uar_lock);
	free_page((unsigned long)uar->page);
	kfree(uar);
}

static struct model_uar *new_uar(struct ib_ucontext *context)
{
	struct model_uar *uar = kzalloc(sizeof(*uar), GFP_KERNEL | __GFP_NOFAIL);
	int result;

	uar->page = (u8 *)get_zeroed_page(GFP_KERNEL | __GFP_NOFAIL);
	mutex_lock(&model->lock);
	result = enter(&model->uars, uar, &uar->index, XA_LIMIT(1, U16_MAX), &model->next_uar);
	mutex_unlock(&model->lock);
	if (!result)
		result = rdma_user_mmap_entry_insert_range(context, &uar->entry, PAGE_SIZE,
							   FIRST_UAR_PAGE, U16_MAX);
	if (!result)
		return uar;
	free_uar(&uar->entry);
	return ERR_PTR(result);
}

static int describe_uar(struct model_uar *uar, struct uverbs_attr_bundle *attrs)
{
	u64 offset = rdma_user_mmap_get_offset(&uar->entry);
	u32 length = PAGE_SIZE;
	int result;

	result = uverbs_copy_to(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset,
				sizeof(offset));
	if (result)
		return result;
	result = uverbs_copy_to(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length,
				sizeof(length));
	if (result)
		return result;
	return uverbs_copy_to(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &uar->index,
			      sizeof(uar->index));
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_UAR_OBJ_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object =
		uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE);
	enum mlx5_ib_uapi_uar_alloc_type type;
	struct model_uar *uar;
	int result = uverbs_get_const(&type, attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE);

	if (result)
		return result;
	if (type != MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC && !blueflame)
		return -EOPNOTSUPP;
	uar = new_uar(object->context);
	if (IS_ERR(uar))
		return PTR_ERR(uar);
	trace_command("uar %u: type %d", uar->index, type);
	object->object = uar;
	uverbs_finalize_uobj_create(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE);
	return describe_uar(uar, attrs);
}

static int destroy_uar(struct ib_uobject *object, enum rdma_remove_reason why,
		       struct uverbs_attr_bundle *attrs)
{
	rdma_user_mmap_entry_remove(&((struct model_uar *)object->object)->entry);
	return 0;
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	struct mlx5_ib_alloc_pd_resp response = { .pdn = 1 };

	/* mlx5_ib writes the whole answer, however little room there is. */
	return udata ? ib_copy_to_udata(udata, &response, sizeof(response)) : 0;
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_PD_QUERY)(struct uverbs_attr_bundle *attrs)
{
	u32 pdn = 1;

	return uverbs_copy_to(attrs, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, &pdn, sizeof(pdn));
}

const struct ib_device_ops context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.query_ucontext = query_ucontext,
	.dealloc_ucontext = forget_context,
	.disassociate_ucontext = forget_context,
	.mmap = map_uar,
	.mmap_free = free_uar,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, model_context, ib),
	INIT_RDMA_OBJ_SIZE(ib_pd, model_pd, ib),
};

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC,
			    UVERBS_ATTR_IDR(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, MLX5_IB_OBJECT_UAR,
					    UVERBS_ACCESS_NEW, UA_MANDATORY),
			    UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE,
						 enum mlx5_ib_uapi_uar_alloc_type, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET,
						UVERBS_ATTR_TYPE(u64), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH,
						UVERBS_ATTR_TYPE(u32), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID,
						UVERBS_ATTR_TYPE(u32), UA_MANDATORY));
DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_UAR_OBJ_DESTROY,
				    UVERBS_ATTR_IDR(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE,
						    MLX5_IB_OBJECT_UAR, UVERBS_ACCESS_DESTROY,
						    UA_MANDATORY));
DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_UAR, UVERBS_TYPE_ALLOC_IDR(destroy_uar),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_DESTROY));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_PD_QUERY,
			    UVERBS_ATTR_IDR(MLX5_IB_ATTR_QUERY_PD_HANDLE, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_QUERY_PD_RESP_PDN,
						UVERBS_ATTR_TYPE(u32), UA_MANDATORY));
ADD_UVERBS_METHODS(pd_methods, UVERBS_OBJECT_PD, &UVERBS_METHOD(MLX5_IB_METHOD_PD_QUERY));

ADD_UVERBS_ATTRIBUTES_SIMPLE(
	context_attributes, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
	UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
			    UVERBS_ATTR_STRUCT(struct mlx5_ib_alloc_ucontext_resp, dump_fill_mkey),
			    UA_MANDATORY));

const struct uapi_definition context_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_UAR),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_PD, &pd_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &context_attributes),
	{},
};
