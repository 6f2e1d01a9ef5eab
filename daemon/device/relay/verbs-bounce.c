/* Reads that iWARP cannot land in the client's region. See struct bounce. */
#include <sys/mman.h>

#include "daemon/device/adapter.h"
#include "daemon/device/relay/span.h"
#include "daemon/device/relay/verbs.h"
#include "proto/alias.h"

int bounce_create(struct verbs_qp *qp)
{
	/* Peers see its address, which must tell them nothing about the rest of the daemon. */
	void *hint = (void *)(uintptr_t)alias_choose(alias_range(), IWARP_BOUNCE_BYTES,
						     base_page_size());
	struct bounce *bounce = qp->bounce = calloc(1, sizeof(*bounce));

	if (!bounce)
		return -ENOMEM;

	void *bytes = mmap(hint, IWARP_BOUNCE_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return -errno;
	bounce->bytes = bytes;
	errno = 0;
	bounce->mr =
		ibv_reg_mr_iova2(qp->relay.pd->state, bytes, IWARP_BOUNCE_BYTES, (uintptr_t)bytes,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	return bounce->mr ? 0 : verbs_null_result();
}

int bounce_free(struct verbs_qp *qp)
{
	struct bounce *bounce = qp->bounce;
	int result = bounce && bounce->mr ? verbs_result(ibv_dereg_mr(bounce->mr)) : 0;

	if (!bounce || result < 0)
		return result;
	if (bounce->bytes)
		munmap(bounce->bytes, IWARP_BOUNCE_BYTES);
	free(bounce);
	qp->bounce = NULL;
	return 0;
}

bool bounce_is_needed(struct verbs_qp *qp, const struct send_request *request)
{
	if (!qp->bounce || request->entry.opcode != IBV_WR_RDMA_READ)
		return false;
	if (request->sge_count != 1)
		return true;

	const struct relay_mr *mr = relay_find_mr(&qp->relay, request->entry.sges->lkey);
	return !mr || !(mr->access & IBV_ACCESS_REMOTE_WRITE);
}

/* Looked up afresh for each piece, since a region can end in the middle of a read. */
static bool find_target(struct verbs_qp *qp, struct span *target)
{
	const struct send_request *request = &qp->bounce->request;

	span_of_list(target, &qp->relay, request->entry.sges, request->sge_count, request->length,
		     IBV_ACCESS_LOCAL_WRITE);
	return target->length == request->length;
}

static void aim_at_next_piece(struct bounce *bounce, struct ibv_send_wr *wr)
{
	const struct send_request *request = &bounce->request;

	bounce->piece = (struct ibv_sge){
		(uintptr_t)bounce->bytes,
		(uint32_t)MIN(request->length - bounce->done, IWARP_BOUNCE_BYTES),
		bounce->mr->lkey,
	};
	wr->sg_list = &bounce->piece;
	wr->num_sge = 1;
	wr->wr.rdma.remote_addr = request->entry.remote_addr + bounce->done;
	wr->wr.rdma.rkey = request->entry.rkey;
}

enum ibv_wc_status bounce_begin(struct verbs_qp *qp, const struct send_request *request,
				struct ibv_send_wr *wr)
{
	struct span target;

	qp->bounce->request = *request;
	qp->bounce->done = 0;
	qp->bounce->busy = find_target(qp, &target);
	aim_at_next_piece(qp->bounce, wr);
	return qp->bounce->busy ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

struct landing {
	const struct bounce *bounce;
	struct span target;
};

static void land(void *argument)
{
	const struct landing *landing = argument;
	const struct bounce *bounce = landing->bounce;
	struct span piece;

	span_of_bytes(&piece, bounce->bytes, bounce->piece.length);
	span_copy(&landing->target, bounce->done, &piece, 0, piece.length);
}

bool bounce_continue(struct verbs_qp *qp, struct ibv_wc *wc)
{
	struct bounce *bounce = qp->bounce;
	struct landing landing = { .bounce = bounce };
	struct ibv_send_wr wr = { .wr_id = wc->wr_id,
				  .opcode = IBV_WR_RDMA_READ,
				  .send_flags = IBV_SEND_SIGNALED };

	bounce->busy = false;
	if (wc->status != IBV_WC_SUCCESS)
		return false;
	if (!find_target(qp, &landing.target) || !span_guard(land, &landing)) {
		wc->status = IBV_WC_LOC_PROT_ERR;
		return false;
	}
	bounce->done += bounce->piece.length;
	wc->byte_len = bounce->done;
	if (bounce->done == bounce->request.length)
		return false;

	struct ibv_send_wr *bad;
	aim_at_next_piece(bounce, &wr);
	bounce->busy = qp->state != IBV_QPS_ERR && ibv_post_send(qp->verbs, &wr, &bad) == 0;
	if (!bounce->busy)
		wc->status = IBV_WC_WR_FLUSH_ERR;
	return bounce->busy;
}
