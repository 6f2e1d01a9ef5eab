#include "lib/extras/diagnosis.h"

#include <inttypes.h>

#include "lib/core/wait.h"
#include "proto/access.h"

#define STATUS(symbol, name, code, cause) [symbol] = { #symbol, name, code, cause }
#define NOT_FOR_OURS "this status is not one of an RC, UC or UD QP; see the kernel log"

static const struct status statuses[] = {
	STATUS(IBV_WC_SUCCESS, "success", RBK_OK,
	       "the request succeeded; there is nothing to check"),
	STATUS(IBV_WC_LOC_LEN_ERR, "local length error", RBK_E_WC_LOCAL_BUFFER,
	       "the request's buffers do not fit the length of its message"),
	STATUS(IBV_WC_LOC_QP_OP_ERR, "local QP operation error", RBK_E_WC_LOCAL_BUFFER,
	       "the device could not carry out the request as it was posted; check each SGE's "
	       "address, length and lkey, local-write, and any key to invalidate"),
	STATUS(IBV_WC_LOC_EEC_OP_ERR, "local EE context operation error", RBK_E_COMPLETION,
	       NOT_FOR_OURS),
	STATUS(IBV_WC_LOC_PROT_ERR, "local protection error", RBK_E_WC_LOCAL_BUFFER,
	       "a local buffer has a wrong lkey, lies outside its region, or lacks local-write"),
	STATUS(IBV_WC_WR_FLUSH_ERR, "work request flushed error", RBK_E_WC_FLUSHED,
	       "the QP was in the error state, and no failed completion has been polled; "
	       "poll both of its CQs, and check the session's events for a disconnect or an "
	       "access that this side refused; Soft-RoCE may also flush a request whose lkey or "
	       "local range is wrong"),
	STATUS(IBV_WC_MW_BIND_ERR, "memory window bind error", RBK_E_COMPLETION,
	       "the device refused the bind; check the range and rights against the region's, "
	       "and invalidate a window of type 2 before binding it again"),
	STATUS(IBV_WC_BAD_RESP_ERR, "bad response error", RBK_E_COMPLETION,
	       "the peer's response did not fit the request; check that both ends agree on the "
	       "QP numbers, PSNs and MTU"),
	STATUS(IBV_WC_LOC_ACCESS_ERR, "local access error", RBK_E_WC_LOCAL_BUFFER,
	       "the peer's write with immediate data was refused here; check the key and range "
	       "that it used, and remote-write on the region"),
	STATUS(IBV_WC_REM_INV_REQ_ERR, "remote invalid request error", RBK_E_WC_QP_RIGHTS,
	       "the peer's QP does not allow the operation"),
	STATUS(IBV_WC_REM_ACCESS_ERR, "remote access error", RBK_E_WC_REMOTE_ACCESS,
	       "the access was refused, most likely for a stale key, a range outside the region "
	       "or a right that the region lacks"),
	STATUS(IBV_WC_REM_OP_ERR, "remote operation error", RBK_E_COMPLETION,
	       "the peer could not complete the request; check the address, lkey and "
	       "local-write of the peer's receive buffers"),
	STATUS(IBV_WC_RETRY_EXC_ERR, "transport retry counter exceeded", RBK_E_WC_PEER_SILENT,
	       "the peer acknowledged nothing, and the retries ran out"),
	STATUS(IBV_WC_RNR_RETRY_EXC_ERR, "RNR retry counter exceeded", RBK_E_WC_PEER_NOT_READY,
	       "the peer had no receive posted, and the retries ran out"),
	STATUS(IBV_WC_LOC_RDD_VIOL_ERR, "local RDD violation error", RBK_E_COMPLETION,
	       NOT_FOR_OURS),
	STATUS(IBV_WC_REM_INV_RD_REQ_ERR, "remote invalid RD request", RBK_E_COMPLETION,
	       NOT_FOR_OURS),
	STATUS(IBV_WC_REM_ABORT_ERR, "remote aborted error", RBK_E_COMPLETION,
	       "the peer aborted the operation; check the peer's completions"),
	STATUS(IBV_WC_INV_EECN_ERR, "invalid EE context number", RBK_E_COMPLETION, NOT_FOR_OURS),
	STATUS(IBV_WC_INV_EEC_STATE_ERR, "invalid EE context state", RBK_E_COMPLETION,
	       NOT_FOR_OURS),
	STATUS(IBV_WC_FATAL_ERR, "fatal error", RBK_E_COMPLETION,
	       "the device failed; see the kernel log"),
	STATUS(IBV_WC_RESP_TIMEOUT_ERR, "response timeout error", RBK_E_WC_PEER_SILENT,
	       "the peer's response did not come in time"),
	STATUS(IBV_WC_GENERAL_ERR, "general error", RBK_E_COMPLETION,
	       "the device gave no reason; see the kernel log"),
	STATUS(IBV_WC_TM_ERR, "tag matching error", RBK_E_COMPLETION, NOT_FOR_OURS),
	STATUS(IBV_WC_TM_RNDV_INCOMPLETE, "tag matching rendezvous incomplete", RBK_E_COMPLETION,
	       NOT_FOR_OURS),
};

const struct status *status_of(enum ibv_wc_status status)
{
	static const struct status unknown = {
		"unknown",
		"unknown status",
		RBK_E_COMPLETION,
		"verbs has no such status; check that the completion came from ibv_poll_cq()",
	};

	return (size_t)status < ARRAY_SIZE(statuses) ? &statuses[status] : &unknown;
}

/* 0 unless the request is known, and reaches into the peer's memory. */
static uint32_t right_needed(const struct failure *failure)
{
	if (!failure->has_request)
		return 0;
	switch (failure->request.opcode) {
	case IBV_WR_RDMA_READ:
		return IBV_ACCESS_REMOTE_READ;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_ATOMIC_WRITE:
		return IBV_ACCESS_REMOTE_WRITE;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}

static bool daemon_knows(struct qp *qp, const struct sent_request *request, uint32_t right,
			 struct error *cause)
{
	struct call *call = CALL(qp->object.session, DONE);
	Rbk__CheckAccess check = RBK__CHECK_ACCESS__INIT;

	check.qp = qp->object.id;
	check.right = right;
	check.address = request->address;
	check.length = request->length;
	check.rkey = request->rkey;
	if (call_run(call, REQUEST(CHECK_ACCESS, check_access, &check), cause) == 0)
		return false;
	return cause->code == RBK_E_WC_QP_RIGHTS || cause->code == RBK_E_WC_REMOTE_KEY ||
	       cause->code == RBK_E_WC_REGION_RIGHTS || cause->code == RBK_E_WC_REMOTE_BOUNDS;
}

static int check_descriptor(const struct rbk_descriptor *remote, const struct sent_request *request,
			    uint32_t right, struct error *cause)
{
	uint64_t offset = request->address - remote->address;

	if (request->rkey != remote->rkey)
		return error_set(cause, RBK_E_WC_REMOTE_KEY, NULL,
				 "the request's rkey is not the descriptor's");
	if (request->length &&
	    (offset > remote->length || request->length > remote->length - offset))
		return error_set(cause, RBK_E_WC_REMOTE_BOUNDS, NULL,
				 "the %" PRIu64 " bytes at 0x%" PRIx64
				 " are not inside the peer's %" PRIu64 " bytes at 0x%" PRIx64,
				 request->length, request->address, remote->length,
				 remote->address);
	if (!(remote->access & right))
		return error_set(cause, RBK_E_WC_REGION_RIGHTS, NULL,
				 "the peer's region or window lacks %s", access_format(right).text);
	return 0;
}

static void diagnose_refusal(struct qp *qp, const struct failure *failure,
			     const struct rbk_descriptor *remote, struct error *cause)
{
	uint32_t right = right_needed(failure);

	if (daemon_knows(qp, &failure->request, right, cause) ||
	    (remote && check_descriptor(remote, &failure->request, right, cause) < 0))
		return;
	if (failure->status == IBV_WC_REM_INV_REQ_ERR)
		error_set(cause, RBK_E_WC_QP_RIGHTS, NULL, "the peer's QP most likely lacks %s",
			  access_format(right).text);
	else
		error_set(cause, RBK_E_WC_REMOTE_ACCESS, NULL,
			  "the peer refused an access that needs %s, and did not say why",
			  access_format(right).text);
}

void diagnose(struct qp *qp, const struct failure *failure, const struct rbk_descriptor *remote,
	      struct error *cause)
{
	const struct status *status = status_of(failure->status);
	bool invalid = failure->status == IBV_WC_REM_INV_REQ_ERR;

	if (right_needed(failure) && (invalid || failure->status == IBV_WC_REM_ACCESS_ERR))
		diagnose_refusal(qp, failure, remote, cause);
	else if (invalid && failure->has_request)
		error_set(cause, RBK_E_WC_RECEIVE_TOO_SMALL, NULL,
			  "the message of %" PRIu64 " bytes was most likely longer than the "
			  "peer's receive; have the peer post larger receives",
			  failure->request.length);
	else if (failure->status == IBV_WC_WR_FLUSH_ERR &&
		 qp->device->info.transport == RBK_TRANSPORT_IWARP)
		error_set(
			cause, RBK_E_WC_FLUSHED, NULL,
			"%s; on iWARP a peer does so when it exits, when it refuses a key, range "
			"or right, or has no receive that fits a send; check those, and each lkey",
			qp->peer_disconnected ? "the peer disconnected"
					      : "this side or the peer ended the connection");
	else if (qp->peer_disconnected &&
		 (status->code == RBK_E_WC_FLUSHED || status->code == RBK_E_WC_PEER_SILENT))
		error_set(cause, status->code, NULL,
			  "the peer disconnected, by choice or because its program ended; "
			  "connect a new QP");
	/* Soft-RoCE reports a receive that is too small as it does one with a wrong lkey. */
	else if (failure->status ==
			 (failure->has_request ? IBV_WC_REM_OP_ERR : IBV_WC_LOC_QP_OP_ERR) &&
		 !right_needed(failure))
		error_set(cause, RBK_E_WC_RECEIVE_TOO_SMALL, NULL,
			  "the receive was most likely too small for the message; post larger "
			  "receives, and check their address, lkey and local-write");
	/* It may also give such a receive the sender's status. */
	else if (!failure->has_request && (invalid || failure->status == IBV_WC_LOC_LEN_ERR))
		error_set(cause, RBK_E_WC_RECEIVE_TOO_SMALL, NULL,
			  "the peer's message was longer than the receive that took it");
	else
		error_set(cause, status->code, NULL, "%s", status->cause);
}
