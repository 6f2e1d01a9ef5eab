/*
 * The public calls that always fail. They look at no argument, so they are defined without any, and
 * under names that no release of verbs.h can clash with.
 */
#include "lib/verbs/unsupported.h"

#include "lib/verbs/report.h"
#include "rdmabroker.h"

#define NO_IMPORT "objects cannot be shared between processes by their handles"
#define NO_DEVICE_MEMORY "the broker gives out no device memory"
#define NO_COUNTERS "the broker has no counters"
#define NO_BUFFERS "the broker has no provider's buffers; allocate the memory and use ibv_reg_mr()"
#define NO_DMA_HANDLES "the broker has no DMA handles"
#define NO_ECE "the broker has no vendor's connection options"
#define NO_KERNEL "it serves rdma-core's own way to the kernel"
#define NO_XRC "the broker has no XRC"
#define NO_FLOWS "the broker has no flow steering"
#define NO_WORK_QUEUES "the broker has no separate work queues"
#define NO_DOMAINS "the broker has no thread domains or parent domains"

#define FAILING(type, value, name, why)                                                            \
	EXPORT type refuse_##name(void) __asm__(#name);                                            \
	type refuse_##name(void)                                                                   \
	{                                                                                          \
		rbkv_unsupported(#name, why);                                                      \
		return value;                                                                      \
	}
#define GIVES_NULL(name, why) FAILING(void *, NULL, name, why)
#define GIVES_ERRNO(name, why) FAILING(int, EOPNOTSUPP, name, why)
#define GIVES_MINUS_ONE(name, why) FAILING(int, -1, name, why)
#define GIVES_NOTHING(name, why) FAILING(void, , name, why)

GIVES_NULL(ibv_import_device, NO_IMPORT)
GIVES_NULL(ibv_import_pd, NO_IMPORT)
GIVES_NULL(ibv_import_mr, NO_IMPORT)
GIVES_NULL(ibv_import_dm, NO_IMPORT)
GIVES_NOTHING(ibv_unimport_pd, NO_IMPORT)
GIVES_NOTHING(ibv_unimport_mr, NO_IMPORT)
GIVES_NOTHING(ibv_unimport_dm, NO_IMPORT)
GIVES_MINUS_ONE(ibv_dm_export_dmabuf_fd, NO_DEVICE_MEMORY)
GIVES_ERRNO(ibv_query_ece, NO_ECE)
GIVES_ERRNO(ibv_set_ece, NO_ECE)
GIVES_NULL(ibv_alloc_dmah, NO_DMA_HANDLES)
GIVES_ERRNO(ibv_dealloc_dmah, NO_DMA_HANDLES)
GIVES_NULL(ibv_alloc_buf, NO_BUFFERS)
GIVES_NULL(ibv_reg_buf_mr, NO_BUFFERS)
GIVES_MINUS_ONE(ibv_export_buf_dmabuf_fd, NO_BUFFERS)
GIVES_NOTHING(ibv_free_buf, NO_BUFFERS)
GIVES_ERRNO(_ibv_query_comp_cntr_caps, NO_COUNTERS)
GIVES_NULL(ibv_create_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_destroy_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_inc_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_inc_err_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_qp_attach_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_read_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_read_err_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_set_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_set_err_comp_cntr, NO_COUNTERS)
GIVES_ERRNO(ibv_query_port_speed, "use the width and speed that ibv_query_port() gives")
FAILING(int, -EOPNOTSUPP, ibv_resolve_eth_l2_from_gid, "the daemon finds a peer's MAC address")
FAILING(int, IBV_REREG_MR_ERR_CMD, ibv_rereg_mr, "deregister the memory and register it again")
GIVES_NOTHING(ibv_copy_ah_attr_from_kern, NO_KERNEL)
GIVES_NOTHING(ibv_copy_path_rec_from_kern, NO_KERNEL)
GIVES_NOTHING(ibv_copy_path_rec_to_kern, NO_KERNEL)
GIVES_NOTHING(ibv_copy_qp_attr_from_kern, NO_KERNEL)

/* Those that verbs.h calls inline. An object that cannot be made needs no other operations. */
#define OPERATION(type, value, name, why, ...)                                                     \
	static type name(__VA_ARGS__)                                                              \
	{                                                                                          \
		rbkv_unsupported("ibv_" #name, why);                                               \
		return value;                                                                      \
	}
#define MAKER(type, name, why, ...) OPERATION(struct type *, NULL, name, why, __VA_ARGS__)
#define ACTION(name, why, ...) OPERATION(int, EOPNOTSUPP, name, why, __VA_ARGS__)

MAKER(ibv_dm, alloc_dm, NO_DEVICE_MEMORY, struct ibv_context *c, struct ibv_alloc_dm_attr *a)
MAKER(ibv_mr, alloc_null_mr, "the broker has no null MRs", struct ibv_pd *p)
MAKER(ibv_pd, alloc_parent_domain, NO_DOMAINS, struct ibv_context *c,
      struct ibv_parent_domain_init_attr *a)
MAKER(ibv_td, alloc_td, NO_DOMAINS, struct ibv_context *c, struct ibv_td_init_attr *a)
MAKER(ibv_counters, create_counters, NO_COUNTERS, struct ibv_context *c,
      struct ibv_counters_init_attr *a)
MAKER(ibv_flow, create_flow, NO_FLOWS, struct ibv_qp *q, struct ibv_flow_attr *a)
MAKER(ibv_flow_action, create_flow_action_esp, NO_FLOWS, struct ibv_context *c,
      struct ibv_flow_action_esp_attr *a)
MAKER(ibv_rwq_ind_table, create_rwq_ind_table, NO_WORK_QUEUES, struct ibv_context *c,
      struct ibv_rwq_ind_table_init_attr *a)
MAKER(ibv_srq, create_srq_ex, "the broker has only basic SRQs", struct ibv_context *c,
      struct ibv_srq_init_attr_ex *a)
MAKER(ibv_wq, create_wq, NO_WORK_QUEUES, struct ibv_context *c, struct ibv_wq_init_attr *a)
MAKER(ibv_qp, open_qp, NO_XRC, struct ibv_context *c, struct ibv_qp_open_attr *a)
MAKER(ibv_xrcd, open_xrcd, NO_XRC, struct ibv_context *c, struct ibv_xrcd_init_attr *a)
ACTION(get_srq_num, NO_XRC, struct ibv_srq *s, uint32_t *n)
ACTION(advise_mr, "the broker has no on-demand paging", struct ibv_pd *p,
       enum ibv_advise_mr_advice a, uint32_t f, struct ibv_sge *s, uint32_t n)
ACTION(modify_cq, "the broker has no event moderation", struct ibv_cq *c,
       struct ibv_modify_cq_attr *a)
ACTION(modify_qp_rate_limit, "the broker has no rate limits", struct ibv_qp *q,
       struct ibv_qp_rate_limit_attr *a)
ACTION(post_srq_ops, "the broker has no tag matching", struct ibv_srq *s, struct ibv_ops_wr *w,
       struct ibv_ops_wr **b)
ACTION(query_rt_values, "the broker does not read a device's clock", struct ibv_context *c,
       struct ibv_values_ex *v)

#define FILL(member, name) (operations->member = operations->member ? operations->member : (name))

void unsupported_fill(struct verbs_context *operations)
{
	FILL(advise_mr, advise_mr);
	FILL(alloc_dm, alloc_dm);
	FILL(alloc_null_mr, alloc_null_mr);
	FILL(alloc_parent_domain, alloc_parent_domain);
	FILL(alloc_td, alloc_td);
	FILL(create_counters, create_counters);
	FILL(ibv_create_flow, create_flow);
	FILL(create_flow_action_esp, create_flow_action_esp);
	FILL(create_rwq_ind_table, create_rwq_ind_table);
	FILL(create_srq_ex, create_srq_ex);
	FILL(create_wq, create_wq);
	FILL(get_srq_num, get_srq_num);
	FILL(modify_cq, modify_cq);
	FILL(modify_qp_rate_limit, modify_qp_rate_limit);
	FILL(open_qp, open_qp);
	FILL(open_xrcd, open_xrcd);
	FILL(post_srq_ops, post_srq_ops);
	FILL(query_rt_values, query_rt_values);
}
