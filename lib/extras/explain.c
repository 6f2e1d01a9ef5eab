/* Putting a failed completion into words. */
#include <inttypes.h>

#include "lib/extras/diagnosis.h"
#include "proto/text.h"

#define PART_SIZE 256

static void add(struct rbk_explanation *explanation, const char *text)
{
	text_append(explanation->message, sizeof(explanation->message), "", text);
}

static void add_status(struct rbk_explanation *explanation, const char *lead,
		       const struct failure *failure)
{
	char part[PART_SIZE];

	snprintf(part, sizeof(part), "%s %" PRIu64 " ended with %s (%s)", lead, failure->wr_id,
		 status_of(failure->status)->name, status_of(failure->status)->symbol);
	add(explanation, part);
}

/* Without the daemon the addresses are unknown, and the rest is still worth telling. */
static void add_ends(struct rbk_explanation *explanation, struct qp *qp)
{
	struct rbk_qp_info info = { 0 };
	char peer[PART_SIZE / 2] = "an unknown peer";
	char part[PART_SIZE];
	struct error ignored;

	qp_query(qp, &info, &ignored);
	copy_string(explanation->local, sizeof(explanation->local), info.local);
	copy_string(explanation->peer, sizeof(explanation->peer), info.peer);
	if (info.peer_qpn)
		snprintf(peer, sizeof(peer), "QP %u%s%s", info.peer_qpn, *info.peer ? " at " : "",
			 info.peer);
	snprintf(part, sizeof(part), " between QP %u%s%s and %s: ", qp->verbs.qp_num,
		 *info.local ? " at " : "", info.local, peer);
	add(explanation, part);
}

static void compose(struct qp *qp, const struct ibv_wc *wc, const struct rbk_descriptor *remote,
		    struct rbk_explanation *explanation)
{
	struct failure first = failure_first(qp);
	struct failure own = failure_of(qp, wc);
	bool follows = wc->status == IBV_WC_WR_FLUSH_ERR && first.status != IBV_WC_SUCCESS;
	const struct failure *root = follows ? &first : &own;
	struct error cause;

	/* The descriptor is the flushed request's, and the first may have aimed elsewhere. */
	if (follows && remote && remote->rkey != first.request.rkey)
		remote = NULL;
	explanation->first_status = first.status;
	explanation->first_wr_id = first.wr_id;
	add_status(explanation, follows ? "first, request" : "request", root);
	add_ends(explanation, qp);
	diagnose(qp, root, remote, &cause);
	explanation->code = follows ? RBK_E_WC_FLUSHED : cause.code;
	add(explanation, cause.message);
	if (follows)
		add_status(explanation, "; as a result, request", &own);
}

int rbk_wc_explain(struct ibv_qp *qp, const struct ibv_wc *wc, const struct rbk_descriptor *remote,
		   struct rbk_explanation *explanation)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	struct rbk_explanation known = { 0 };

	if (!session || api_require(wc, "wc", &error) < 0 ||
	    api_require(explanation, "explanation", &error) < 0)
		return api_fail(__func__, &error);
	if (wc->qp_num && wc->qp_num != qp->qp_num) {
		error_limit(&error, RBK_E_INVALID_ARGUMENT, "wc", wc->qp_num, qp->qp_num,
			    "the completion is of QP %u, not of QP %u; pass its own QP", wc->qp_num,
			    qp->qp_num);
		return api_fail(__func__, &error);
	}
	compose(qp_of(qp), wc, remote, &known);
	return api_result(__func__, api_write_info(explanation, &known, sizeof(known), &error),
			  &error);
}
