/* Each QP's first failed completion, which is the cause of the flushes after it. */
#pragma once

#include "proto/error.h"
#include "proto/work-request.h"

struct device;
struct qp;

struct failure {
	enum ibv_wc_status status; /* IBV_WC_SUCCESS if there has been none */
	uint64_t wr_id;
	bool has_request; /* false for a receive, and for a send whose slot was reused */
	struct sent_request request;
};

/* None of these needs the session's lock. */
int failure_track(struct qp *qp, struct error *error);
/* Takes a QP that was never tracked, too. */
void failure_untrack(struct qp *qp);
__attribute__((cold)) void failure_note(struct device *device, const struct ibv_wc *wc);
/* On any sign that the QP has failed: sees to it that its receives are flushed, late ones too. */
void failure_flush_receives(struct qp *qp);
void failure_clear(struct qp *qp);
struct failure failure_first(struct qp *qp);
/* What can still be learned of any completion. */
struct failure failure_of(struct qp *qp, const struct ibv_wc *wc);
