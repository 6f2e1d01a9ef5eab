// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The module and its device: parameters, registration, and what the device says of itself. */
#include <linux/dma-mapping.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_mad.h>

#include "model.h"

static char *netdev = "";
module_param(netdev, charp, 0444);
MODULE_PARM_DESC(netdev, "be a RoCE device on this interface; else InfiniBand, without rdma_cm");
static bool trace;
module_param(trace, bool, 0644);
MODULE_PARM_DESC(trace, "log the driver's part of each command");
bool swaps_atomics;
module_param(swaps_atomics, bool, 0644);
MODULE_PARM_DESC(swaps_atomics,
		 "give an atomic's result in big-endian order, and so report no atomics");
static unsigned int fault;
module_param(fault, uint, 0644);
MODULE_PARM_DESC(fault, "without libmlx5: 1 ignores send doorbells, 2 corrupts writes, "
			"3 raises no CQ events, 4 offers only CQE version 0");

/* mlx5_ib counts max_qp_wr in its largest request with one SGE, a UMR, which takes 4 blocks. */
#define MAX_QP_WR (MAX_QUEUE / 4)

struct model *model;
static struct task_struct *engine;
/* It makes the link device/driver in sysfs read as on a real adapter, and dma-bufs attach to it. */
static struct platform_driver parent_driver = { .driver.name = "mlx5_core" };
static struct platform_device *parent;

void trace_command(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (trace)
		pr_info("mlx5_model: %pV\n", &(struct va_format){ format, &arguments });
	va_end(arguments);
}

enum ib_mtu active_mtu(void)
{
	return *netdev ? IB_MTU_1024 : IB_MTU_4096;
}

bool has_fault(bool is_raw, enum fault which)
{
	return is_raw && READ_ONCE(fault) == which;
}

/* Numbers an object, and shows it to the engine. */
int enter(struct xarray *table, void *object, u32 *id, struct xa_limit limit, u32 *next)
{
	int result;

	lockdep_assert_held(&model->lock);
	result = xa_alloc_cyclic(table, id, object, limit, next, GFP_KERNEL);
	wake_up(&model->wake);
	return min(result, 0);
}

/* Once this returns, the engine no longer touches the object. */
void leave(struct xarray *table, u32 id)
{
	mutex_lock(&model->lock);
	xa_erase(table, id);
	mutex_unlock(&model->lock);
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = device->node_guid,
		.vendor_id = 0x2c9,
		.vendor_part_id = 4119,
		.max_mr_size = ~0ull,
		.page_size_cap = PAGE_MASK,
		.max_pkeys = 1,
		.device_cap_flags = IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_MEM_WINDOW |
				    IB_DEVICE_MEM_WINDOW_TYPE_2B | IB_DEVICE_MEM_MGT_EXTENSIONS,
		.max_qp = 1 << 17,
		.max_qp_wr = MAX_QP_WR,
		.max_send_sge = 30,
		.max_recv_sge = 32,
		.max_sge_rd = 30,
		.max_cq = 1 << 24,
		.max_cqe = MAX_CQ - 1,
		.max_mr = 1 << 24,
		.max_mw = 1 << 24,
		.max_pd = 1 << 23,
		.max_qp_rd_atom = MAX_READS,
		.max_qp_init_rd_atom = MAX_READS,
		.max_res_rd_atom = 1 << 21,
		.atomic_cap = swaps_atomics ? IB_ATOMIC_NONE : IB_ATOMIC_HCA,
		.max_ah = INT_MAX,
		.max_srq = 1 << 23,
		.max_srq_wr = MAX_QUEUE - 1,
		.max_srq_sge = MAX_SRQ_SGE,
		.max_mcast_grp = 1 << 21,
		.max_mcast_qp_attach = 240,
		.max_total_mcast_qp_attach = 240 << 21,
	};
	return 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	*attr = (struct ib_port_attr){
		.state = IB_PORT_ACTIVE,
		.phys_state = IB_PORT_PHYS_STATE_LINK_UP,
		.max_mtu = IB_MTU_4096,
		.active_mtu = active_mtu(),
		.gid_tbl_len = *netdev ? 16 : 1,
		.pkey_tbl_len = 1,
		.max_msg_sz = SZ_1G,
		.port_cap_flags = IB_PORT_CM_SUP,
		.ip_gids = *netdev,
		.lid = *netdev ? 0 : PORT_LID,
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_EDR,
		.max_vl_num = 1,
	};
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port, struct ib_port_immutable *fixed)
{
	fixed->pkey_tbl_len = 1;
	fixed->gid_tbl_len = *netdev ? 16 : 1;
	fixed->max_mad_size = *netdev ? IB_MGMT_MAD_SIZE : 0;
	fixed->core_cap_flags = *netdev ? RDMA_CORE_PORT_IBA_ROCE : RDMA_CORE_CAP_PROT_IB;
	if (*netdev)
		fixed->core_cap_flags |= RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *device, u32 port)
{
	return *netdev ? IB_LINK_LAYER_ETHERNET : IB_LINK_LAYER_INFINIBAND;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(0xfe80ull << 48);
	gid->global.interface_id = device->node_guid;
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return index ? -EINVAL : 0;
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_MLX5,
	.uverbs_abi_ver = MLX5_IB_UVERBS_ABI_VERSION,
	.query_device = query_device,
	.query_port = query_port,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
};

static int attach_netdev(void)
{
	struct net_device *interface = dev_get_by_name(&init_net, netdev);
	int result = interface ? ib_device_set_netdev(&model->ib, interface, 1) : -ENODEV;

	dev_put(interface);
	ib_set_device_ops(&model->ib, &mad_ops);
	return result;
}

static void __init set_up_model(void)
{
	mutex_init(&model->lock);
	init_waitqueue_head(&model->wake);
	mutex_init(&model->uar_lock);
	xa_init_flags(&model->uars, XA_FLAGS_ALLOC1);
	xa_init_flags(&model->keys, XA_FLAGS_ALLOC1);
	xa_init_flags(&model->cqs, XA_FLAGS_ALLOC1);
	xa_init_flags(&model->qps, XA_FLAGS_ALLOC1);
	xa_init_flags(&model->srqs, XA_FLAGS_ALLOC1);
	strscpy(model->ib.node_desc, "software model of mlx5", sizeof(model->ib.node_desc));
	model->ib.node_type = RDMA_NODE_IB_CA;
	model->ib.node_guid = cpu_to_be64(0x0200000000000005);
	model->ib.phys_port_cnt = 1;
	model->ib.num_comp_vectors = 4;
	model->ib.driver_def = context_definitions;
	model->ib.dev.parent = &parent->dev;
	ib_set_device_ops(&model->ib, &device_ops);
	ib_set_device_ops(&model->ib, &context_ops);
	ib_set_device_ops(&model->ib, &memory_ops);
	ib_set_device_ops(&model->ib, &cq_ops);
	ib_set_device_ops(&model->ib, &qp_ops);
	ib_set_device_ops(&model->ib, &srq_ops);
	ib_set_device_ops(&model->ib, &address_ops);
}

static int __init register_device(void)
{
	int result = *netdev ? attach_netdev() : 0;

	if (result)
		return result;
	engine = kthread_run(engine_run, NULL, "mlx5_model");
	if (IS_ERR(engine))
		return PTR_ERR(engine);
	result = ib_register_device(&model->ib, "mlx5_%d", &parent->dev);
	if (result)
		kthread_stop(engine);
	return result;
}

static int __init add_device(void)
{
	int result;

	model = ib_alloc_device(model, ib);
	if (!model)
		return -ENOMEM;
	set_up_model();
	result = register_device();
	if (result)
		ib_dealloc_device(&model->ib);
	return result;
}

static int probe_parent(struct platform_device *device)
{
	dma_set_max_seg_size(&device->dev, SZ_2G);
	return dma_coerce_mask_and_coherent(&device->dev, DMA_BIT_MASK(64));
}

static void remove_parent(void)
{
	platform_device_unregister(parent);
	platform_driver_unregister(&parent_driver);
}

static int __init model_init(void)
{
	int result;

	parent = platform_create_bundle(&parent_driver, probe_parent, NULL, 0, NULL, 0);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	result = add_device();
	if (result)
		remove_parent();
	return result;
}

static void __exit model_exit(void)
{
	ib_unregister_device(&model->ib);
	kthread_stop(engine);
	ib_dealloc_device(&model->ib);
	remove_parent();
}

module_init(model_init);
module_exit(model_exit);
MODULE_DESCRIPTION("Software model of an mlx5 adapter, for tests");
MODULE_LICENSE("Dual MIT/GPL");
