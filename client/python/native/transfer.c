/* Posts and polls a batch of reads or writes, without the GIL. */
#include "native.h"

#include <time.h>

/* How long one call may last: until Ctrl-C or a close is noticed, or an event loop goes on. */
enum {
	WAIT_SLICE_MS = 50,
	LOOP_SLICE_MS = 2,
	POLL_BATCH = 32
};

struct piece {
	uint64_t offset, remote_offset, length;
};

struct batch {
	struct ibv_qp *qp;
	const struct ibv_mr *mr;
	struct rbk_descriptor remote;
	const struct piece *pieces;
	Py_ssize_t count, posted, done, depth;
	int is_write, may_wait;
	bool is_armed;			/* the CQ is empty, and its fd will tell of more */
	struct rbk_explanation failure; /* of a completion */
};

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int fill_queue(struct batch *batch)
{
	for (; batch->posted < batch->count && batch->posted - batch->done < batch->depth;
	     batch->posted++) {
		const struct piece *piece = &batch->pieces[batch->posted];
		char *buffer = (char *)batch->mr->addr + piece->offset;
		uint64_t id = (uint64_t)batch->posted;
		int result =
			batch->is_write
				? rbk_post_write(batch->qp, id, batch->mr, buffer, piece->length,
						 &batch->remote, piece->remote_offset)
				: rbk_post_read(batch->qp, id, batch->mr, buffer, piece->length,
						&batch->remote, piece->remote_offset);
		if (result < 0)
			return result;
	}
	return 0;
}

/* Gives how many it took, which may be none, or a negative errno. */
static int take_completions(struct batch *batch, int timeout_ms, struct ibv_wc *wcs)
{
	struct ibv_cq *cq = batch->qp->send_cq;
	int count = ibv_poll_cq(cq, POLL_BATCH, wcs);

	if (count)
		return count;
	if (!batch->may_wait) {
		rbk_cq_ack(cq);
		ibv_req_notify_cq(cq, 0);
	}

	int result = rbk_cq_wait(cq, batch->may_wait ? timeout_ms : 0, wcs);
	if (result != -EAGAIN && result != -ETIMEDOUT)
		return result < 0 ? result : 1;
	batch->is_armed = !batch->may_wait;
	return 0;
}

static int run(struct batch *batch, struct ibv_qp *qp, const struct ibv_mr *mr)
{
	int64_t left_ms = batch->may_wait ? WAIT_SLICE_MS : LOOP_SLICE_MS;
	int64_t end_ms = now_ms() + left_ms;
	struct ibv_wc wcs[POLL_BATCH];

	batch->qp = qp;
	batch->mr = mr;
	for (; batch->done < batch->count && !batch->is_armed && left_ms > 0;
	     left_ms = end_ms - now_ms()) {
		int count = fill_queue(batch);

		if (count == 0)
			count = take_completions(batch, (int)left_ms, wcs);
		if (count < 0)
			return count;
		for (int i = 0; i < count; i++, batch->done++)
			if (wcs[i].status != IBV_WC_SUCCESS)
				return rbk_wc_explain(qp, &wcs[i], &batch->remote, &batch->failure);
	}
	return 0;
}

static PyObject *advance(PyObject *module, PyObject *args)
{
	struct batch batch = { .failure = RBK_INIT(rbk_explanation) };
	unsigned long long address, length, generation;
	struct handle *qp, *mr;
	Py_buffer pieces;

	if (!PyArg_ParseTuple(args, "O&O&(KKKII)y*nnnpp", as_handle, &qp, as_handle, &mr, &address,
			      &length, &generation, &batch.remote.access, &batch.remote.rkey,
			      &pieces, &batch.posted, &batch.done, &batch.depth, &batch.is_write,
			      &batch.may_wait))
		return NULL;
	batch.remote.address = address;
	batch.remote.length = length;
	batch.remote.generation = generation;
	batch.pieces = pieces.buf;
	batch.count = pieces.len / (Py_ssize_t)sizeof(struct piece);

	bool ok = CALL(qp, mr, run(&batch, qp->pointer, mr->pointer));

	PyBuffer_Release(&pieces);
	if (ok && batch.failure.code != RBK_OK)
		ok = raise_code(batch.failure.code, batch.is_write ? "write" : "read",
				batch.failure.message);
	return ok ? Py_BuildValue("nni", batch.posted, batch.done, batch.is_armed) : NULL;
}

PyMethodDef transfer_methods[] = { { "advance", advance, METH_VARARGS, NULL }, { 0 } };
