/* Making a QP from the arguments of ibv_create_qp_ex(). */
#include <inttypes.h>

#include "lib/extended/batch.h"
#include "proto/qp.h"

#define KNOWN_FIELDS                                                                               \
	(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
/* What ibv_qp_to_qp_ex() of libibverbs looks for. */
#define FEATURE_EXTENDED (1U << 1)

static uint64_t offered_send_ops(enum ibv_qp_type type, const struct device *device)
{
#define OPERATION(NAME) { IBV_WR_##NAME, IBV_QP_EX_WITH_##NAME }
	static const struct {
		enum ibv_wr_opcode opcode;
		uint64_t flag;
	} operations[] = {
		OPERATION(SEND),
		OPERATION(SEND_WITH_IMM),
		OPERATION(SEND_WITH_INV),
		OPERATION(RDMA_WRITE),
		OPERATION(RDMA_WRITE_WITH_IMM),
		OPERATION(RDMA_READ),
		OPERATION(ATOMIC_CMP_AND_SWP),
		OPERATION(ATOMIC_FETCH_AND_ADD),
		OPERATION(ATOMIC_WRITE),
		OPERATION(LOCAL_INV),
		OPERATION(BIND_MW),
	};
	uint32_t opcodes = device_opcodes(device, type);
	uint64_t flags = 0;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (opcodes & 1U << operations[i].opcode)
			flags |= operations[i].flag;
	return flags;
}

static int check_supported(const struct device *device, const struct ibv_qp_init_attr_ex *attr,
			   struct error *error)
{
	const struct qp_kind *kind = qp_kind(attr->qp_type);

	if (!kind)
		return error_set(error, RBK_E_UNSUPPORTED, "qp_type",
				 "a brokered QP cannot be of type %u; use RC, UC or UD",
				 (unsigned int)attr->qp_type);
	if (attr->comp_mask & ~(uint32_t)KNOWN_FIELDS)
		return error_set(error, RBK_E_UNSUPPORTED, "comp_mask",
				 "a brokered QP has no XRC, TSO or RSS; leave out %#x",
				 attr->comp_mask & ~(uint32_t)KNOWN_FIELDS);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags)
		return error_set(error, RBK_E_UNSUPPORTED, "create_flags",
				 "a brokered QP takes no creation flags; leave out %#x",
				 attr->create_flags);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return 0;

	uint64_t lacking = attr->send_ops_flags & ~offered_send_ops(attr->qp_type, device);
	if (lacking)
		return error_set(error, RBK_E_UNSUPPORTED, "send_ops_flags",
				 "%s QPs on %s lack the operations %#" PRIx64 "; leave them out",
				 kind->name, device->info.name, lacking);
	return 0;
}

/* In verbs these have no defaults. */
static int check_complete(const struct ibv_qp_init_attr_ex *attr, struct error *error)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "comp_mask",
				 "a QP needs a PD; give IBV_QP_INIT_ATTR_PD");
	if (api_require(attr->pd, "pd", error) < 0 ||
	    api_require(attr->send_cq, "send_cq", error) < 0)
		return error_result(error);
	return api_require(attr->recv_cq, "recv_cq", error);
}

static int create(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
		  struct ibv_qp **qp, struct error *error)
{
	struct rbk_session *session = session_of(context, &context_type, error);

	if (!session || api_require(attr, "attr", error) < 0 ||
	    check_supported(device_of(context), attr, error) < 0 || check_complete(attr, error) < 0)
		return error_result(error);

	struct rbk_qp_opts opts = {
		.size = sizeof(opts),
		.device = device_of(context)->info.name,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.qp_context = attr->qp_context,
		.send_depth = attr->cap.max_send_wr,
		.recv_depth = attr->srq ? 0 : attr->cap.max_recv_wr,
		.send_sge = attr->cap.max_send_sge,
		.recv_sge = attr->srq ? 0 : attr->cap.max_recv_sge,
		.max_inline = attr->cap.max_inline_data,
		.signal_all = attr->sq_sig_all != 0,
		.pd = attr->pd,
		.srq = attr->srq,
		.type = attr->qp_type,
		.flags = RBK_QP_RESET,
	};
	/* A batch keeps inline data under one SGE. */
	if (opts.max_inline && !opts.send_sge)
		opts.send_sge = 1;
	return rbk_qp_create(session, &opts, qp) < 0 ? api_last_failure(error) : 0;
}

int rbk_qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
		     struct ibv_qp **qp)
{
	struct error error;

	if (create(context, attr, qp, &error) < 0)
		return api_fail(__func__, &error);

	struct qp *made = qp_of(*qp);
	attr->cap = made->cap;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		batch_enable(made);
		made->extended.features = FEATURE_EXTENDED;
	}
	return 0;
}

struct ibv_qp_ex *rbk_qp_extended(struct ibv_qp *qp)
{
	struct error error;

	if (!object_is_live(__func__, qp, &qp_type))
		return NULL;
	if (qp_of(qp)->extended.features)
		return &qp_of(qp)->extended.verbs;
	error_set(&error, RBK_E_UNSUPPORTED, "qp",
		  "the QP takes no ibv_wr_ calls; make it with IBV_QP_INIT_ATTR_SEND_OPS_FLAGS");
	api_fail(__func__, &error);
	return NULL;
}
