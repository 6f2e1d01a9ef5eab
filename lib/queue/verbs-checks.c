#include "lib/queue/verbs-checks.h"

#include <inttypes.h>
#include <string.h>

#include "lib/queue/datapath.h"
#include "lib/region/region.h"
#include "proto/qp.h"
#include "proto/text.h"

/* What a send and a receive have in common. */
struct posting {
	const char *queue;
	enum ibv_qp_state state;
	uint64_t max_length;
	uint32_t depth;
	uint32_t max_sge;
	bool has_wr;
	const struct ibv_sge *list;
	int count;
};

#define BUFFERS_OF(wr)                                                                             \
	.has_wr = (wr), .list = (wr) ? (wr)->sg_list : NULL, .count = (wr) ? (wr)->num_sge : 0

static void explain_common(enum fault fault, const struct posting *posting, struct error *error)
{
	switch (fault) {
	case FAULT_FORKED:
		session_forked_error(error);
		break;
	case FAULT_NULL:
		api_null(posting->has_wr ? "bad_wr" : "wr", error);
		break;
	case FAULT_STATE:
		error_limit(error, RBK_E_QP_STATE, "qp", posting->state, 0,
			    "the %s queue takes no requests in the %s state; connect the QP first",
			    posting->queue, qp_state_name(posting->state));
		break;
	case FAULT_HAS_SRQ:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "qp",
			  "the QP receives through an SRQ; use ibv_post_srq_recv()");
		break;
	case FAULT_SGE_COUNT:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "num_sge", (uint64_t)posting->count,
			    posting->max_sge,
			    "the request has %d SGEs, and the %s queue takes 0 to %u",
			    posting->count, posting->queue, posting->max_sge);
		break;
	case FAULT_SGE_LIST:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "sg_list",
			  "the request counts %d SGEs, and its list is NULL; give the list",
			  posting->count);
		break;
	case FAULT_LENGTH:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "length",
			    sge_total(posting->list, posting->count), posting->max_length,
			    "the request is longer than the device's limit of %" PRIu64
			    " bytes; split it",
			    posting->max_length);
		break;
	default:
		error_limit(
			error, RBK_E_QUEUE_FULL, "qp", posting->depth + 1ULL, posting->depth,
			"the %s queue is full, with %u requests; poll for completions, then post "
			"again. An unsignalled request may keep its place until a later one is "
			"polled",
			posting->queue, posting->depth);
		/* What verbs programs test for. */
		error->errnum = ENOMEM;
		break;
	}
}

enum fault check_bind(const struct qp *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (wr->num_sge || wr->imm_data)
		return FAULT_BIND_PAYLOAD;
	if (!wr->bind_mw.mw || (!info->mr && info->length))
		return FAULT_BIND_NULL;
	/* Whatever points to the QP's PD was made by this library. */
	if (wr->bind_mw.mw->pd != qp->verbs.pd || (info->mr && info->mr->pd != qp->verbs.pd))
		return FAULT_BIND_FOREIGN;
	if (info->length && !(region_of(info->mr)->descriptor.access & IBV_ACCESS_MW_BIND))
		return FAULT_BIND_RIGHT;
	return info->length > qp->device->datapath->max_window_length ? FAULT_BIND_LENGTH
								      : FAULT_NONE;
}

/* Returns false for a fault that is not peculiar to the send queue. */
static bool explain_send(const struct qp *qp, enum fault fault, const struct ibv_send_wr *wr,
			 struct error *error)
{
	switch (fault) {
	case FAULT_OPCODE:
		if (opcode_is_atomic(wr->opcode) && qp->verbs.qp_type == IBV_QPT_RC) {
			error_limit(error, RBK_E_BAD_WORK_REQUEST, "opcode", wr->opcode, 0,
				    "%s has no atomics; use a send, a write or a read",
				    qp->device->info.name);
			return true;
		}
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "opcode", wr->opcode, 0,
			    "opcode %u is not supported by this %s QP on %s; use %s",
			    (unsigned int)wr->opcode, qp_kind(qp->verbs.qp_type)->name,
			    qp->device->info.name, qp_kind(qp->verbs.qp_type)->requests);
		return true;
	case FAULT_AH:
		error_set(
			error, RBK_E_BAD_WORK_REQUEST, "ah",
			"a UD send needs an address handle of the QP's device that no restart has "
			"ended; set wr.ud.ah");
		return true;
	case FAULT_ATOMIC_WRITE_LENGTH:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "length",
			    sge_total(wr->sg_list, wr->num_sge), ATOMIC_SIZE,
			    "an atomic write has exactly %d bytes", ATOMIC_SIZE);
		return true;
	case FAULT_INLINE_OPCODE:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "send_flags",
			  "a read or an atomic cannot be inline; leave out IBV_SEND_INLINE");
		return true;
	case FAULT_INLINE_LENGTH:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "max_inline",
			    sge_total(wr->sg_list, wr->num_sge), qp->cap.max_inline_data,
			    "the inline data is longer than the QP's limit of %u bytes",
			    qp->cap.max_inline_data);
		return true;
	case FAULT_ATOMIC_LENGTH:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "length",
			    sge_total(wr->sg_list, wr->num_sge), ATOMIC_SIZE,
			    "the buffer is too short for an atomic's result; give it %d bytes",
			    ATOMIC_SIZE);
		return true;
	case FAULT_ATOMIC_ALIGNMENT:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "remote_addr", wr->wr.atomic.remote_addr,
			    ATOMIC_SIZE,
			    "the atomic's remote address is misaligned; use a multiple of %d",
			    ATOMIC_SIZE);
		return true;
	case FAULT_BIND_LENGTH:
		error_limit(error, RBK_E_BAD_WORK_REQUEST, "length", wr->bind_mw.bind_info.length,
			    qp->device->datapath->max_window_length,
			    "a memory window on %s is at most %s long; use rbk_window_create()",
			    qp->device->info.name,
			    size_format(qp->device->datapath->max_window_length).text);
		return true;
	case FAULT_BIND_PAYLOAD:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "num_sge",
			  "a bind carries no data; leave num_sge and imm_data 0");
		return true;
	case FAULT_BIND_NULL:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "bind_mw",
			  "the bind lacks its memory window or its region; give both");
		return true;
	case FAULT_BIND_FOREIGN:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "bind_mw",
			  "the memory window, the region and the QP do not share a PD; "
			  "make them in one session, on one device");
		return true;
	case FAULT_BIND_RIGHT:
		error_set(error, RBK_E_BAD_WORK_REQUEST, "access",
			  "the region lacks mw-bind; create it with IBV_ACCESS_MW_BIND");
		return true;
	default:
		return false;
	}
}

int refuse_send(const struct qp *qp, enum fault fault, struct ibv_send_wr *wr,
		struct ibv_send_wr **bad_wr)
{
	struct posting posting = {
		.queue = "send",
		.state = qp_state(qp),
		.max_length = qp->max_message_length,
		.depth = qp->cap.max_send_wr,
		.max_sge = qp->cap.max_send_sge,
		BUFFERS_OF(wr),
	};
	struct error error;

	if (bad_wr)
		*bad_wr = wr;
	if (!wr || !explain_send(qp, fault, wr, &error))
		explain_common(fault, &posting, &error);
	return -api_result("ibv_post_send", -error.errnum, &error);
}

int refuse_recv(struct recv_limits limits, enum fault fault, struct ibv_recv_wr *wr,
		struct ibv_recv_wr **bad_wr)
{
	struct posting posting = {
		.queue = limits.is_shared ? "shared receive" : "receive",
		.state = IBV_QPS_RESET, /* the only one that takes none */
		.max_length = limits.max_length,
		.depth = limits.depth,
		.max_sge = limits.max_sge,
		BUFFERS_OF(wr),
	};
	struct error error;

	if (bad_wr)
		*bad_wr = wr;
	explain_common(fault, &posting, &error);
	return -api_result(limits.is_shared ? "ibv_post_srq_recv" : "ibv_post_recv", -error.errnum,
			   &error);
}

int refuse_forked(const char *verb)
{
	struct error error;

	return -api_result(verb, session_forked_error(&error), &error);
}

int refuse_command(const char *verb, int errnum)
{
	struct error error;
	char reason[128];
	int result = error_set(&error, RBK_E_DEVICE_FAILURE, NULL,
			       "the device refused the command (%s); "
			       "check that the session is not lost, and see the kernel log",
			       strerror_r(errnum, reason, sizeof(reason)));

	return -api_result(verb, result, &error);
}

int refuse_poll(const struct cq *cq, int capacity)
{
	struct error error;

	if (!*cq->unforked)
		session_forked_error(&error);
	else if (capacity < 0)
		error_set(&error, RBK_E_INVALID_ARGUMENT, "num_entries",
			  "`num_entries` is negative");
	else
		api_null("wc", &error);
	return api_result("ibv_poll_cq", -error.errnum, &error);
}
