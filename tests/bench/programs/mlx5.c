/*
 * bench-mlx5 DEVICE DIR CHAIN inline|sge, for loads/instructions.c. Callgrind counts what runs in
 * the functions named counted_*, and writes its files to DIR, which is also the daemon's.
 */
#include <limits.h>
#include <rdmabroker.h>
#include <string.h>
#include <sys/mman.h>
#include <valgrind/callgrind.h>

#include "tests/bench/loads/instructions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

#define CHAIN_MAX 16
#define SIZE sizeof(uint64_t)
#define STALL_LIMIT_MS 30000
#define PAUSE_US 2000
#define COUNTED __attribute__((noinline))

/* Each write of a chain has a place of its own at the target. */
struct writer {
	struct ibv_qp *qp;
	struct ibv_qp_ex *extended_qp;
	struct ibv_cq_ex *extended_cq;
	struct ibv_mr *source;
	struct ibv_mr *target;
	struct ibv_sge sge;
	struct ibv_send_wr list[CHAIN_MAX];
};

static const char *dir;
static unsigned chain;
static bool is_inline;

/* Either interface is told anew what changes between writes: the id and the remote address. */
static COUNTED int counted_post_list(struct writer *writer, uint64_t id, uint64_t to)
{
	struct ibv_send_wr *bad;

	for (struct ibv_send_wr *wr = writer->list; wr; wr = wr->next, to += SIZE) {
		wr->wr_id = id++;
		wr->wr.rdma.remote_addr = to;
	}
	return ibv_post_send(writer->qp, writer->list, &bad);
}

static inline int post_by_calls(const struct writer *writer, uint64_t id, uint64_t to, bool copies)
{
	struct ibv_qp_ex *qp = writer->extended_qp;
	uint32_t rkey = writer->target->rkey;
	struct ibv_sge sge = writer->sge;

	ibv_wr_start(qp);
	for (unsigned left = chain; left--; to += SIZE) {
		qp->wr_id = id++;
		qp->wr_flags = left ? 0 : IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, rkey, to);
		if (copies)
			ibv_wr_set_inline_data(qp, (void *)(uintptr_t)sge.addr, SIZE);
		else
			ibv_wr_set_sge(qp, sge.lkey, sge.addr, SIZE);
	}
	return ibv_wr_complete(qp);
}

static COUNTED int counted_post_inline(struct writer *writer, uint64_t id, uint64_t to)
{
	return post_by_calls(writer, id, to, true);
}

static COUNTED int counted_post_sge(struct writer *writer, uint64_t id, uint64_t to)
{
	return post_by_calls(writer, id, to, false);
}

/* These say whether they found a completion, and give at least its id and status. */
static COUNTED bool counted_poll(const struct writer *writer, struct ibv_wc *wc)
{
	return ibv_poll_cq(writer->qp->send_cq, 1, wc);
}

static COUNTED bool counted_poll_extended(const struct writer *writer, struct ibv_wc *wc)
{
	struct ibv_cq_ex *cq = writer->extended_cq;

	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return false;
	wc->wr_id = cq->wr_id;
	wc->status = cq->status;
	ibv_end_poll(cq);
	return true;
}

/* The instructions counted since the last call. */
static double take_count(void)
{
	static unsigned dumps;
	char path[PATH_MAX], line[256];
	double count = 0;

	CALLGRIND_DUMP_STATS;
	snprintf(path, sizeof(path), "%s/counts.%u", dir, ++dumps);

	FILE *file = fopen(path, "re");
	if (!file)
		fail("cannot read %s: %m", path);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "totals:", strlen("totals:")) == 0)
			count = strtod(line + strlen("totals:"), NULL);
	fclose(file);
	if (count == 0)
		fail("callgrind counted nothing");
	return count;
}

static void count_chain(struct writer *writer, struct child parent)
{
	static uint64_t id;
	__typeof__(counted_post_list) *post = !writer->extended_qp ? counted_post_list
					      : is_inline	   ? counted_post_inline
								   : counted_post_sge;
	__typeof__(counted_poll) *poll = writer->extended_cq ? counted_poll_extended : counted_poll;
	const uint64_t *arrived = writer->target->addr;
	uint64_t deadline = monotonic_ms() + STALL_LIMIT_MS;
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };
	double last_poll = 0;

	id += CHAIN_MAX;
	*(uint64_t *)writer->source->addr = id;
	done(post(writer, id, (uintptr_t)arrived), "post");
	child_send(parent, take_count());
	for (bool found = false; !found; last_poll = take_count()) {
		if (monotonic_ms() > deadline)
			fail("no request completed in %d ms", STALL_LIMIT_MS);
		usleep(PAUSE_US);
		found = poll(writer, &wc);
	}
	if (wc.status != IBV_WC_SUCCESS || wc.wr_id != id + chain - 1)
		fail("the chain did not complete rightly: %s", ibv_wc_status_str(wc.status));
	for (unsigned i = 0; i < chain; i++)
		if (arrived[i] != id)
			fail("the requests completed, but their data did not arrive");
	child_send(parent, last_poll);
}

static void build_list(struct writer *writer)
{
	writer->sge =
		(struct ibv_sge){ (uintptr_t)writer->source->addr, SIZE, writer->source->lkey };
	for (unsigned i = 0; i < chain; i++) {
		bool last = i + 1 == chain;

		writer->list[i] = (struct ibv_send_wr){
			.next = last ? NULL : &writer->list[i + 1],
			.sg_list = &writer->sge,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = (last ? IBV_SEND_SIGNALED : 0U) |
				      (is_inline ? IBV_SEND_INLINE : 0U),
			.wr.rdma.rkey = writer->target->rkey,
		};
	}
}

static void open_brokered(struct writer *writer)
{
	struct rbk_qp_opts opts = RBK_INIT(rbk_qp_opts, .access = IBV_ACCESS_REMOTE_WRITE,
					   .send_depth = TRAFFIC_DEPTH, .recv_depth = 1,
					   .max_inline = TRAFFIC_INLINE);
	struct rbk_session *session;
	struct ibv_qp *responder;

	if (rbk_open(RBK_OPTS(rbk_open_opts, .dir = dir), &session) < 0 ||
	    rbk_region_create(session, SIZE, TRAFFIC_ACCESS, NULL, &writer->source) < 0 ||
	    rbk_region_create(session, chain * SIZE, TRAFFIC_ACCESS, NULL, &writer->target) < 0 ||
	    rbk_cq_create(session, TRAFFIC_DEPTH, NULL, &opts.send_cq) < 0 ||
	    rbk_qp_pair(session, &opts, &writer->qp, &responder) < 0)
		fail("%s: %s", rbk_last_error()->operation, rbk_last_error()->message);
}

/* Like ours, its QP and CQ may be used by several threads. The QP is its own peer. */
static void open_stock(struct writer *writer, const struct stock *stock, bool extended)
{
	struct ibv_cq_ex *cq =
		made(ibv_create_cq_ex(stock->context,
				      &(struct ibv_cq_init_attr_ex){ .cqe = TRAFFIC_DEPTH }),
		     "a CQ");
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ibv_cq_ex_to_cq(cq),
		.recv_cq = ibv_cq_ex_to_cq(cq),
		.cap = { TRAFFIC_DEPTH, 1, 1, 1, TRAFFIC_INLINE },
		.qp_type = IBV_QPT_RC,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | (extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0U),
		.pd = stock->pd,
		.send_ops_flags = extended ? IBV_QP_EX_WITH_RDMA_WRITE : 0,
	};

	writer->qp = made(ibv_create_qp_ex(stock->context, &attr), "a QP");
	writer->extended_qp = extended ? made(ibv_qp_to_qp_ex(writer->qp), "an extended QP") : NULL;
	writer->extended_cq = extended ? cq : NULL;
	writer->source = stock_buffer(stock, SIZE, MAP_POPULATE);
	writer->target = stock_buffer(stock, chain * SIZE, MAP_POPULATE);
	stock_connect(stock, writer->qp, writer->qp);
}

int main(int argc, char **argv)
{
	static struct writer writers[INTERFACES];
	const struct child parent = { .socket = STDIN_FILENO };
	struct stock stock = { 0 };

	chain = argc == 5 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
	if (!chain || chain > CHAIN_MAX)
		fail("usage: bench-mlx5 DEVICE DIR CHAIN inline|sge");
	dir = argv[2];
	is_inline = strcmp(argv[4], "inline") == 0;
	/* Either would add to libmlx5's count: a copy of the WQE to the adapter, and a pause. */
	setenv("MLX5_SHUT_UP_BF", "1", 1);
	setenv("MLX5_STALL_CQ_POLL", "0", 1);
	stock_open(&stock, argv[1]);
	open_brokered(&writers[BROKERED]);
	open_stock(&writers[STOCK_CLASSIC], &stock, false);
	open_stock(&writers[STOCK_EXTENDED], &stock, true);
	for (int i = 0; i < INTERFACES; i++)
		build_list(&writers[i]);
	CALLGRIND_START_INSTRUMENTATION;
	for (;;)
		count_chain(&writers[(int)child_receive(parent, "the benchmark")], parent);
}
