/* One-line forms of the common work requests. */
#include <inttypes.h>

#include "lib/core/api.h"

/* Room for the one entry of a request. */
#define SGE (&(struct ibv_sge){ 0 })

struct local_range {
	const struct ibv_mr *mr;
	const void *buffer;
	size_t length;
};

/* Fills `sge`, and gives the number of entries to post. */
static int gather(const struct ibv_qp *qp, const struct local_range *local, struct ibv_sge *sge,
		  struct error *error)
{
	if (!qp)
		return api_null("qp", error);
	if (!local->length)
		return 0;
	/* A region with an iova can begin at 0. */
	if (!local->mr || (!local->buffer && local->mr->addr))
		return api_null(local->mr ? "buffer" : "mr", error);

	uintptr_t offset = (uintptr_t)local->buffer - (uintptr_t)local->mr->addr;
	if (offset > local->mr->length || local->length > local->mr->length - offset)
		return error_limit(error, RBK_E_BAD_RANGE, "buffer", local->length,
				   local->mr->length,
				   "the %zu bytes at %p are not all inside the local region",
				   local->length, local->buffer);
	if (local->length != (uint32_t)local->length)
		return error_limit(error, RBK_E_BAD_WORK_REQUEST, "length", local->length,
				   UINT32_MAX, "one request cannot carry %zu bytes; split it",
				   local->length);
	*sge = (struct ibv_sge){ (uintptr_t)local->buffer, (uint32_t)local->length,
				 local->mr->lkey };
	return 1;
}

/* The verb's detail, with the errno that belongs to its code: EBUSY for a full queue. */
static int fail_post(const char *operation)
{
	struct error error;

	api_last_failure(&error);
	error.errnum = error_kind(error.code)->errnum;
	return api_fail(operation, &error);
}

static int post_send(const char *operation, struct ibv_qp *qp, struct ibv_send_wr *wr,
		     const struct local_range *local)
{
	struct ibv_send_wr *bad;
	struct error error;

	wr->send_flags = IBV_SEND_SIGNALED;
	wr->num_sge = gather(qp, local, wr->sg_list, &error);
	if (wr->num_sge < 0)
		return api_fail(operation, &error);
	return ibv_post_send(qp, wr, &bad) ? fail_post(operation) : 0;
}

static int check_remote(const struct rbk_descriptor *remote, uint64_t offset, size_t length,
			struct error *error)
{
	if (!remote)
		return api_null("remote", error);
	if (offset > remote->length || length > remote->length - offset)
		return error_limit(error, RBK_E_BAD_RANGE, "offset", offset, remote->length,
				   "%zu bytes at offset %" PRIu64
				   " do not fit in the remote region's %" PRIu64,
				   length, offset, remote->length);
	return 0;
}

/* `wr` comes with all but its addresses and keys. */
static int post_remote(const char *operation, struct ibv_qp *qp, struct ibv_send_wr *wr,
		       const struct local_range *local, const struct rbk_descriptor *remote,
		       uint64_t offset)
{
	struct error error;

	if (check_remote(remote, offset, local->length, &error) < 0)
		return api_fail(operation, &error);
	if (wr->opcode == IBV_WR_RDMA_READ || wr->opcode == IBV_WR_RDMA_WRITE) {
		wr->wr.rdma.remote_addr = remote->address + offset;
		wr->wr.rdma.rkey = remote->rkey;
	} else {
		wr->wr.atomic.remote_addr = remote->address + offset;
		wr->wr.atomic.rkey = remote->rkey;
	}
	return post_send(operation, qp, wr, local);
}

int rbk_post_read(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length, const struct rbk_descriptor *remote, uint64_t offset)
{
	struct ibv_send_wr wr = { .wr_id = wr_id, .sg_list = SGE, .opcode = IBV_WR_RDMA_READ };
	struct local_range local = { mr, buffer, length };

	return post_remote(__func__, qp, &wr, &local, remote, offset);
}

int rbk_post_write(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		   size_t length, const struct rbk_descriptor *remote, uint64_t offset)
{
	struct ibv_send_wr wr = { .wr_id = wr_id, .sg_list = SGE, .opcode = IBV_WR_RDMA_WRITE };
	struct local_range local = { mr, buffer, length };

	return post_remote(__func__, qp, &wr, &local, remote, offset);
}

int rbk_post_send(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		  size_t length)
{
	struct ibv_send_wr wr = { .wr_id = wr_id, .sg_list = SGE, .opcode = IBV_WR_SEND };
	struct local_range local = { mr, buffer, length };

	return post_send(__func__, qp, &wr, &local);
}

int rbk_post_recv(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length)
{
	struct local_range local = { mr, buffer, length };
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = SGE };
	struct ibv_recv_wr *bad;
	struct error error;

	wr.num_sge = gather(qp, &local, wr.sg_list, &error);
	if (wr.num_sge < 0)
		return api_fail(__func__, &error);
	return ibv_post_recv(qp, &wr, &bad) ? fail_post(__func__) : 0;
}

int rbk_post_fetch_add(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
		       const struct rbk_descriptor *remote, uint64_t offset, uint64_t add)
{
	struct local_range local = { mr, old, sizeof(*old) };
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = SGE,
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic.compare_add = add,
	};

	return post_remote(__func__, qp, &wr, &local, remote, offset);
}

int rbk_post_compare_swap(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
			  const struct rbk_descriptor *remote, uint64_t offset, uint64_t compare,
			  uint64_t swap)
{
	struct local_range local = { mr, old, sizeof(*old) };
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = SGE,
		.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		.wr.atomic = { .compare_add = compare, .swap = swap },
	};

	return post_remote(__func__, qp, &wr, &local, remote, offset);
}

int rbk_post_send_list(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct ibv_send_wr *bad = wr;
	struct error error;

	if (qp && ibv_post_send(qp, wr, &bad) == 0)
		return 0;
	if (bad_wr)
		*bad_wr = bad;
	return qp ? fail_post(__func__) : api_result(__func__, api_null("qp", &error), &error);
}

int rbk_post_recv_list(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct ibv_recv_wr *bad = wr;
	struct error error;

	if (qp && ibv_post_recv(qp, wr, &bad) == 0)
		return 0;
	if (bad_wr)
		*bad_wr = bad;
	return qp ? fail_post(__func__) : api_result(__func__, api_null("qp", &error), &error);
}
