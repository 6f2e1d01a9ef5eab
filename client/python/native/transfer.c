/* Posts and polls a batch of reads or writes, without the GIL. */
#include "native.h"

#include <sys/param.h>
#include <time.h>

/* How long one call may last: until Ctrl-C or a close is noticed, or an event loop goes on. */
enum {
	WAIT_SLICE_US = 50000,
	LOOP_SLICE_US = 2000
};

/* A thread polls this long before it sleeps, as a wake-up costs more than most reads. */
#define SPIN_US 1000
#define CHAIN_MAX 16
#define POLL_BATCH 8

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

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* One doorbell and one completion for `count` requests. Python has checked their ranges. */
static int post_chain(struct batch *batch, Py_ssize_t count)
{
	struct ibv_send_wr wrs[CHAIN_MAX];
	struct ibv_sge sges[CHAIN_MAX];

	for (Py_ssize_t i = 0; i < count; i++, batch->posted++) {
		const struct piece *piece = &batch->pieces[batch->posted];
		bool is_last = i == count - 1;

		sges[i] = (struct ibv_sge){ (uintptr_t)batch->mr->addr + piece->offset,
					    (uint32_t)piece->length, batch->mr->lkey };
		wrs[i] = (struct ibv_send_wr){
			.wr_id = (uint64_t)batch->posted,
			.next = is_last ? NULL : &wrs[i + 1],
			.sg_list = &sges[i],
			.num_sge = piece->length != 0,
			.opcode = batch->is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
			.send_flags = is_last ? IBV_SEND_SIGNALED : 0,
			.wr.rdma = { batch->remote.address + piece->remote_offset,
				     batch->remote.rkey },
		};
	}
	return rbk_post_send_list(batch->qp, wrs, NULL);
}

/* On `local` a post may do the copying, so this too has to watch the time. */
static int fill_queue(struct batch *batch, int64_t end_us)
{
	Py_ssize_t chain = MIN(MAX(batch->depth / 4, 1), CHAIN_MAX);
	int result = 0;

	while (result == 0 && batch->posted < batch->count &&
	       batch->posted - batch->done + chain <= batch->depth) {
		result = post_chain(batch, MIN(chain, batch->count - batch->posted));
		if (now_us() >= end_us)
			break;
	}
	return result;
}

/* Gives how many it took, which may be none, or a negative errno. */
static int take_completions(struct batch *batch, int timeout_ms, struct ibv_wc *wcs)
{
	struct ibv_cq *cq = batch->qp->send_cq;
	int64_t spin_end_us = batch->may_wait ? now_us() + SPIN_US : 0;

	do {
		int count = ibv_poll_cq(cq, POLL_BATCH, wcs);

		if (count)
			return count;
	} while (now_us() < spin_end_us);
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
	int64_t left_us = batch->may_wait ? WAIT_SLICE_US : LOOP_SLICE_US;
	int64_t end_us = now_us() + left_us;
	struct ibv_wc wcs[POLL_BATCH];

	batch->qp = qp;
	batch->mr = mr;
	for (; batch->done < batch->count && !batch->is_armed && left_us > 0;
	     left_us = end_us - now_us()) {
		int count = fill_queue(batch, end_us);

		if (count == 0)
			count = take_completions(batch, (int)(left_us / 1000 + 1), wcs);
		if (count < 0)
			return count;
		for (int i = 0; i < count; i++) {
			if (wcs[i].status != IBV_WC_SUCCESS)
				return rbk_wc_explain(qp, &wcs[i], &batch->remote, &batch->failure);
			batch->done = (Py_ssize_t)wcs[i].wr_id + 1;
		}
	}
	return 0;
}

static PyObject *advance(PyObject *module, PyObject *args)
{
	struct batch batch = { .failure = RBK_INIT(rbk_explanation) };
	struct handle *qp, *mr;
	Py_buffer pieces;

	if (!PyArg_ParseTuple(args, "O&O&(O&O&O&O&O&)y*nnnpp", as_handle, &qp, as_handle, &mr,
			      U64(batch.remote.address), U64(batch.remote.length),
			      U64(batch.remote.generation), U32(batch.remote.access),
			      U32(batch.remote.rkey), &pieces, &batch.posted, &batch.done,
			      &batch.depth, &batch.is_write, &batch.may_wait))
		return NULL;
	batch.pieces = pieces.buf;
	batch.count = pieces.len / (Py_ssize_t)sizeof(struct piece);

	bool ok = CALL(qp, mr, run(&batch, qp->pointer, mr->pointer));

	PyBuffer_Release(&pieces);
	if (ok && batch.failure.code != RBK_OK)
		ok = raise_code(batch.failure.code, batch.is_write ? "write" : "read",
				batch.failure.message);
	return ok ? Py_BuildValue("nni", batch.posted, batch.done, batch.is_armed) : NULL;
}

/* Gives UINT64_MAX, which no range has, for what is not a plain number. */
static uint64_t plain_number(PyObject *object)
{
	int overflow;
	long number = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflow) : -1;

	return number < 0 ? UINT64_MAX : (uint64_t)number;
}

static bool read_piece(PyObject *row, struct piece *piece)
{
	if (!PyTuple_CheckExact(row) || Py_SIZE(row) != 3)
		return false;
	piece->offset = plain_number(PyTuple_GetItem(row, 0));
	piece->remote_offset = plain_number(PyTuple_GetItem(row, 1));
	piece->length = plain_number(PyTuple_GetItem(row, 2));
	return true;
}

static bool fits(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset != UINT64_MAX && length <= size && offset <= size - length;
}

/* The usual batch, for which a loop in Python would cost a twentieth of the bandwidth. */
static PyObject *pack_plain(PyObject *module, PyObject *args)
{
	unsigned long long size, remote_size, longest;
	PyObject *rows;

	if (!PyArg_ParseTuple(args, "O!KKK", &PyList_Type, &rows, &size, &remote_size, &longest))
		return NULL;

	Py_ssize_t count = PyList_Size(rows);
	PyObject *packed =
		PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(struct piece));
	if (!packed)
		return NULL;

	struct piece *piece = (void *)PyBytes_AsString(packed);
	for (Py_ssize_t i = 0; i < count; i++, piece++)
		if (!read_piece(PyList_GetItem(rows, i), piece) || !piece->length ||
		    piece->length > longest || !fits(piece->offset, piece->length, size) ||
		    !fits(piece->remote_offset, piece->length, remote_size)) {
			Py_DECREF(packed);
			Py_RETURN_NONE;
		}
	return packed;
}

PyMethodDef transfer_methods[] = {
	{ "advance", advance, METH_VARARGS, NULL },
	{ "pack_plain", pack_plain, METH_VARARGS, NULL },
	{ 0 },
};
