/*
 * Symbols that exist only so that other objects load. libmlx5 and its like bind libibverbs's
 * private ones at once, but call them only for a device of their own. They have no version here,
 * and so satisfy that of any release; the version script has the empty nodes.
 */
#include <stdbool.h>

#include "lib/verbs/report.h"

static int fail_with_errno(void)
{
	return rbkv_unsupported("a provider's own call", "no provider drives a brokered device");
}

static void *fail_with_null(void)
{
	fail_with_errno();
	return NULL;
}

/* Each provider's constructor calls one of these. */
static void ignore(void)
{
}

#define ALIAS(type, target, name) EXPORT type name(void) __attribute__((alias(#target)));
#define PRIVATE(name) ALIAS(int, fail_with_errno, name)
#define PRIVATE_MAKER(name) ALIAS(void *, fail_with_null, name)
#define IGNORED(name) ALIAS(void, ignore, name)

/* It must be a variable, since rdma-core's own libibverbs writes to it. */
EXPORT bool verbs_allow_disassociate_destroy;

/* clang-format off */
#define TEN_DRIVERS(tens) \
	IGNORED(verbs_register_driver_##tens##0) IGNORED(verbs_register_driver_##tens##1) \
	IGNORED(verbs_register_driver_##tens##2) IGNORED(verbs_register_driver_##tens##3) \
	IGNORED(verbs_register_driver_##tens##4) IGNORED(verbs_register_driver_##tens##5) \
	IGNORED(verbs_register_driver_##tens##6) IGNORED(verbs_register_driver_##tens##7) \
	IGNORED(verbs_register_driver_##tens##8) IGNORED(verbs_register_driver_##tens##9)

TEN_DRIVERS(2) TEN_DRIVERS(3) TEN_DRIVERS(4) TEN_DRIVERS(5)
TEN_DRIVERS(6) TEN_DRIVERS(7) TEN_DRIVERS(8) TEN_DRIVERS(9)
IGNORED(__verbs_log)

PRIVATE_MAKER(_verbs_init_and_alloc_context) PRIVATE_MAKER(verbs_open_device)
PRIVATE_MAKER(ibv_dmabuf_heap_alloc) PRIVATE_MAKER(ibv_dmabuf_heap_cc_shared_init)

PRIVATE(__ioctl_final_num_attrs) PRIVATE(execute_ioctl) PRIVATE(ibv_cmd_advise_mr)
PRIVATE(ibv_cmd_alloc_dm) PRIVATE(ibv_cmd_alloc_dmah) PRIVATE(ibv_cmd_alloc_mw)
PRIVATE(ibv_cmd_alloc_pd) PRIVATE(ibv_cmd_attach_mcast) PRIVATE(ibv_cmd_close_xrcd)
PRIVATE(ibv_cmd_create_ah) PRIVATE(ibv_cmd_create_comp_cntr) PRIVATE(ibv_cmd_create_counters)
PRIVATE(ibv_cmd_create_cq) PRIVATE(ibv_cmd_create_cq_ex) PRIVATE(ibv_cmd_create_cq_ex2)
PRIVATE(ibv_cmd_create_flow) PRIVATE(ibv_cmd_create_flow_action_esp) PRIVATE(ibv_cmd_create_qp)
PRIVATE(ibv_cmd_create_qp_ex) PRIVATE(ibv_cmd_create_qp_ex2) PRIVATE(ibv_cmd_create_rwq_ind_table)
PRIVATE(ibv_cmd_create_srq) PRIVATE(ibv_cmd_create_srq_ex) PRIVATE(ibv_cmd_create_wq)
PRIVATE(ibv_cmd_dealloc_mw) PRIVATE(ibv_cmd_dealloc_pd) PRIVATE(ibv_cmd_dereg_mr)
PRIVATE(ibv_cmd_destroy_ah) PRIVATE(ibv_cmd_destroy_comp_cntr) PRIVATE(ibv_cmd_destroy_counters)
PRIVATE(ibv_cmd_destroy_cq) PRIVATE(ibv_cmd_destroy_flow) PRIVATE(ibv_cmd_destroy_flow_action)
PRIVATE(ibv_cmd_destroy_qp) PRIVATE(ibv_cmd_destroy_rwq_ind_table) PRIVATE(ibv_cmd_destroy_srq)
PRIVATE(ibv_cmd_destroy_wq) PRIVATE(ibv_cmd_detach_mcast) PRIVATE(ibv_cmd_export_dmabuf_fd)
PRIVATE(ibv_cmd_free_dm) PRIVATE(ibv_cmd_free_dmah) PRIVATE(ibv_cmd_get_context)
PRIVATE(ibv_cmd_inc_comp_cntr) PRIVATE(ibv_cmd_inc_err_comp_cntr) PRIVATE(ibv_cmd_modify_cq)
PRIVATE(ibv_cmd_modify_flow_action_esp) PRIVATE(ibv_cmd_modify_qp) PRIVATE(ibv_cmd_modify_qp_ex)
PRIVATE(ibv_cmd_modify_srq) PRIVATE(ibv_cmd_modify_wq) PRIVATE(ibv_cmd_open_qp)
PRIVATE(ibv_cmd_open_xrcd) PRIVATE(ibv_cmd_poll_cq) PRIVATE(ibv_cmd_post_recv)
PRIVATE(ibv_cmd_post_send) PRIVATE(ibv_cmd_post_srq_recv) PRIVATE(ibv_cmd_qp_attach_comp_cntr)
PRIVATE(ibv_cmd_query_comp_cntr_caps) PRIVATE(ibv_cmd_query_context) PRIVATE(ibv_cmd_query_device)
PRIVATE(ibv_cmd_query_device_any) PRIVATE(ibv_cmd_query_device_ex) PRIVATE(ibv_cmd_query_mr)
PRIVATE(ibv_cmd_query_port) PRIVATE(ibv_cmd_query_port_speed) PRIVATE(ibv_cmd_query_qp)
PRIVATE(ibv_cmd_query_srq) PRIVATE(ibv_cmd_read_comp_cntr) PRIVATE(ibv_cmd_read_counters)
PRIVATE(ibv_cmd_read_err_comp_cntr) PRIVATE(ibv_cmd_reg_dm_mr) PRIVATE(ibv_cmd_reg_dmabuf_mr)
PRIVATE(ibv_cmd_reg_mr) PRIVATE(ibv_cmd_reg_mr_ex) PRIVATE(ibv_cmd_req_notify_cq)
PRIVATE(ibv_cmd_rereg_mr) PRIVATE(ibv_cmd_resize_cq) PRIVATE(ibv_cmd_set_comp_cntr)
PRIVATE(ibv_cmd_set_err_comp_cntr) PRIVATE(ibv_dmabuf_heap_destroy) PRIVATE(ibv_dmabuf_heap_free)
PRIVATE(ibv_get_fw_ver) PRIVATE(ibv_read_ibdev_sysfs_file) PRIVATE(verbs_init_cq)
PRIVATE(verbs_set_ops) PRIVATE(verbs_uninit_context)

/* Programs that were linked before 2007 have other structures, and find no device. */
#define OLD_AS(type, value, name, version) \
	EXPORT type old_##name(void); \
	type old_##name(void) \
	{ \
		rbkv_unsupported(#name "@" version, "link the program with a newer libibverbs"); \
		return value; \
	} \
	__asm__(".symver old_" #name ", " #name "@" version);
#define OLD(name) OLD_AS(int, EOPNOTSUPP, name, "IBVERBS_1.0")
#define OLD_MAKER(name) OLD_AS(void *, NULL, name, "IBVERBS_1.0")

OLD_AS(void, , ibv_register_driver, "IBVERBS_1.1")
OLD(ibv_ack_async_event) OLD(ibv_ack_cq_events) OLD_MAKER(ibv_alloc_pd) OLD(ibv_attach_mcast)
OLD(ibv_close_device) OLD_MAKER(ibv_create_ah) OLD_MAKER(ibv_create_cq) OLD_MAKER(ibv_create_qp)
OLD_MAKER(ibv_create_srq) OLD(ibv_dealloc_pd) OLD(ibv_dereg_mr) OLD(ibv_destroy_ah)
OLD(ibv_destroy_cq) OLD(ibv_destroy_qp) OLD(ibv_destroy_srq) OLD(ibv_detach_mcast)
OLD(ibv_free_device_list) OLD(ibv_get_async_event) OLD(ibv_get_cq_event)
OLD_MAKER(ibv_get_device_guid) OLD_MAKER(ibv_get_device_list) OLD_MAKER(ibv_get_device_name)
OLD(ibv_modify_qp) OLD(ibv_modify_srq) OLD_MAKER(ibv_open_device) OLD(ibv_query_device)
OLD(ibv_query_gid) OLD(ibv_query_pkey) OLD(ibv_query_port) OLD(ibv_query_qp) OLD(ibv_query_srq)
OLD_MAKER(ibv_reg_mr) OLD(ibv_resize_cq)
	/* clang-format on */
