// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of address handles and multicast groups. */
#include "model.h"

/* A request carries its whole address, so user space needs only the MAC that the core has found. */
static int create_user_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct mlx5_ib_create_ah_resp response = {
		.response_length = offsetofend(struct mlx5_ib_create_ah_resp, dmac),
	};

	if (init->ah_attr->type != RDMA_AH_ATTR_TYPE_ROCE)
		return 0;
	if (udata->outlen < response.response_length)
		return -EINVAL;
	memcpy(response.dmac, init->ah_attr->roce.dmac, ETH_ALEN);
	return ib_copy_to_udata(udata, &response, response.response_length);
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

struct membership *find_membership(struct model_qp *qp, const void *gid)
{
	struct membership *membership;

	lockdep_assert_held(&model->lock);
	list_for_each_entry(membership, &qp->groups, link)
		if (!memcmp(&membership->gid, gid, sizeof(membership->gid)))
			return membership;
	return NULL;
}

static int attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	struct membership *membership = kzalloc(sizeof(*membership), GFP_KERNEL | __GFP_NOFAIL);

	membership->gid = *gid;
	mutex_lock(&model->lock);
	list_add(&membership->link, &to_model(qp, qp)->groups);
	mutex_unlock(&model->lock);
	return 0;
}

static int detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	struct membership *membership;
	int result = -EINVAL;

	mutex_lock(&model->lock);
	membership = find_membership(to_model(qp, qp), gid);
	if (membership) {
		list_del(&membership->link);
		kfree(membership);
		result = 0;
	}
	mutex_unlock(&model->lock);
	return result;
}

const struct ib_device_ops address_ops = {
	.create_user_ah = create_user_ah,
	.destroy_ah = destroy_ah,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_ah, model_ah, ib),
};
