// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of user memory: rings, doorbell records, regions and windows. */
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>

#include "model.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
#define ib_umem_get_va ib_umem_get
#endif

static bool widens;
module_param(widens, bool, 0644);
MODULE_PARM_DESC(widens, "let REREG_MR add write rights without pinning again");

static bool reuses_keys;
module_param(reuses_keys, bool, 0644);
MODULE_PARM_DESC(reuses_keys, "give an MR the key that was given up last, as mlx5_ib's cache does");

static u32 free_keys[64];
static unsigned int free_key_count;

/* With no IOMMU, the device's address of a page is its physical one. It takes over `umem`. */
static int map_umem(struct pinned *memory, struct ib_umem *umem)
{
	size_t total = PFN_UP(ib_umem_offset(umem) + umem->length), count = 0;
	struct page **pages = kvmalloc_array(total, sizeof(*pages), GFP_KERNEL);
	struct sg_dma_page_iter iterator;
	u8 *bytes = NULL;

	if (pages) {
		for_each_sgtable_dma_page(&umem->sgt_append.sgt, &iterator, 0) if (count < total)
			pages[count++] = pfn_to_page(PHYS_PFN(sg_page_iter_dma_address(&iterator)));
		bytes = count == total ? vmap(pages, count, VM_MAP, PAGE_KERNEL) : NULL;
		kvfree(pages);
	}
	if (!bytes) {
		ib_umem_release(umem);
		return -ENOMEM;
	}
	*memory = (struct pinned){ umem, bytes + ib_umem_offset(umem) };
	return 0;
}

int pin(struct pinned *memory, u64 address, size_t length, int access)
{
	struct ib_umem *umem = ib_umem_get_va(&model->ib, address, length, access);

	return IS_ERR(umem) ? PTR_ERR(umem) : map_umem(memory, umem);
}

void unpin(struct pinned *memory)
{
	if (!memory->umem)
		return;
	vunmap(PTR_ALIGN_DOWN(memory->bytes, PAGE_SIZE));
	ib_umem_release(memory->umem);
}

/* Like mlx5_ib, this knows a page of doorbell records only by process and address. */
static struct record_page *record_page_at(struct model_context *context, unsigned long address)
{
	struct record_page *page;
	int result;

	list_for_each_entry(page, &context->record_pages, link)
		if (page->mm == current->mm && page->address == address)
			return page;
	page = kzalloc(sizeof(*page), GFP_KERNEL | __GFP_NOFAIL);
	result = pin(&page->memory, address, PAGE_SIZE, IB_ACCESS_LOCAL_WRITE);
	if (result) {
		kfree(page);
		return ERR_PTR(result);
	}
	page->address = address;
	page->mm = current->mm;
	mmgrab(page->mm);
	list_add(&page->link, &context->record_pages);
	return page;
}

int get_record(struct model_context *context, u64 address, struct record_page **found,
	       __be32 **record)
{
	struct record_page *page;

	lockdep_assert_held(&model->lock);
	if (!IS_ALIGNED(address, 8))
		return -EINVAL;
	page = record_page_at(context, address & PAGE_MASK);
	if (IS_ERR(page))
		return PTR_ERR(page);
	page->users++;
	*found = page;
	*record = (__be32 *)(page->memory.bytes + offset_in_page(address));
	return 0;
}

void release_queue(struct pinned *ring, struct record_page *page)
{
	mutex_lock(&model->lock);
	if (page && !--page->users) {
		list_del(&page->link);
		mmdrop(page->mm);
		unpin(&page->memory);
		kfree(page);
	}
	mutex_unlock(&model->lock);
	unpin(ring);
}

static int enter_key(struct model_key *key)
{
	u32 index = 0;
	int result;

	mutex_lock(&model->lock);
	if (reuses_keys && free_key_count && !key->is_window) {
		key->value = free_keys[--free_key_count];
		result = xa_insert(&model->keys, key->value >> 8, key, GFP_KERNEL);
	} else {
		result = enter(&model->keys, key, &index, XA_LIMIT(0x10, 0xffffff),
			       &model->next_key);
		key->value = index << 8 | (u8)get_random_u32();
	}
	mutex_unlock(&model->lock);
	return result;
}

static int dereg_mr(struct ib_mr *ib_mr, struct ib_udata *udata)
{
	struct model_mr *mr = to_model(mr, ib_mr);

	mutex_lock(&model->lock);
	if (xa_cmpxchg(&model->keys, mr->key.value >> 8, &mr->key, NULL, 0) == &mr->key &&
	    reuses_keys && free_key_count < ARRAY_SIZE(free_keys))
		free_keys[free_key_count++] = mr->key.value;
	mutex_unlock(&model->lock);
	unpin(&mr->memory);
	kfree(mr);
	return 0;
}

/* It takes over `memory`. */
static struct ib_mr *new_mr(struct ib_pd *pd, struct pinned memory, u64 iova, int access)
{
	struct model_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL | __GFP_NOFAIL);
	int result;

	mr->memory = memory;
	mr->key = (struct model_key){
		.pd = pd,
		.start = iova,
		.length = memory.umem->length,
		.bytes = memory.bytes,
		.access = access,
	};
	result = enter_key(&mr->key);
	if (result) {
		dereg_mr(&mr->ib, NULL);
		return ERR_PTR(result);
	}
	mr->ib.lkey = mr->ib.rkey = mr->key.value;
	return &mr->ib;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
				 struct ib_dmah *handle,
#endif
				 struct ib_udata *udata)
{
	struct pinned memory;
	int result = pin(&memory, start, length, access);

	return result ? ERR_PTR(result) : new_mr(pd, memory, iova, access);
}

/* mlx5_ib lets the exporter move the pages. The model pins them. */
static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
					int access,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
					struct ib_dmah *handle,
#endif
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
					struct uverbs_attr_bundle *attrs)
#else
					struct ib_udata *udata)
#endif
{
	struct ib_umem_dmabuf *buffer =
		ib_umem_dmabuf_get_pinned(&model->ib, offset, length, fd, access);
	struct pinned memory;
	int result = IS_ERR(buffer) ? PTR_ERR(buffer) : map_umem(&memory, &buffer->umem);

	return result ? ERR_PTR(result) : new_mr(pd, memory, iova, access);
}

/*
 * As mlx5_ib does by UMR, this keeps the key. Unless `widens`, it refuses to add write rights to
 * pages that were pinned for reading; older kernels do add them.
 */
static struct ib_mr *rereg_user_mr(struct ib_mr *ib_mr, int flags, u64 start, u64 length, u64 iova,
				   int access, struct ib_pd *pd, struct ib_udata *udata)
{
	struct model_mr *mr = to_model(mr, ib_mr);

	if (flags & IB_MR_REREG_TRANS)
		return ERR_PTR(-EOPNOTSUPP);
	if (flags & IB_MR_REREG_ACCESS && ib_access_writable(access) &&
	    !mr->memory.umem->writable && !widens)
		return ERR_PTR(-EACCES);
	mutex_lock(&model->lock);
	if (flags & IB_MR_REREG_PD)
		mr->key.pd = pd;
	if (flags & IB_MR_REREG_ACCESS)
		mr->key.access = access;
	mutex_unlock(&model->lock);
	return NULL;
}

static int alloc_mw(struct ib_mw *ib_mw, struct ib_udata *udata)
{
	struct model_key *key = &to_model(mw, ib_mw)->key;
	int result;

	*key = (struct model_key){ .pd = ib_mw->pd, .is_window = true, .is_free = true };
	result = enter_key(key);
	ib_mw->rkey = key->value;
	return result;
}

static int dealloc_mw(struct ib_mw *mw)
{
	leave(&model->keys, to_model(mw, mw)->key.value >> 8);
	return 0;
}

const struct ib_device_ops memory_ops = {
	.reg_user_mr = reg_user_mr,
	.reg_user_mr_dmabuf = reg_user_mr_dmabuf,
	.rereg_user_mr = rereg_user_mr,
	.dereg_mr = dereg_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, model_mw, ib),
};
