#include "tests/bench/loads/traffic.h"

#include <string.h>

#define CHAIN_MAX 32
#define POLL_BATCH 16
#define POLLS_PER_CLOCK_READ 65536
#define STALL_LIMIT_MS 30000

static void build_chain(struct ibv_send_wr *chain, struct ibv_sge *sge, const struct link *link,
			const struct traffic *traffic)
{
	if (traffic->chain > MIN(CHAIN_MAX, traffic->window) || traffic->window > TRAFFIC_DEPTH ||
	    traffic->count % traffic->chain)
		fail("the row's chain, window and count do not fit together");
	*sge = (struct ibv_sge){ (uintptr_t)link->source->addr, traffic->size, link->source->lkey };
	for (uint32_t i = 0; i < traffic->chain; i++) {
		bool last = i + 1 == traffic->chain;

		chain[i] = (struct ibv_send_wr){
			.next = last ? NULL : &chain[i + 1],
			.sg_list = sge,
			.num_sge = 1,
			.opcode = traffic->reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			.send_flags = (last ? IBV_SEND_SIGNALED : 0U) |
				      (traffic->size <= TRAFFIC_INLINE ? IBV_SEND_INLINE : 0U),
			.wr.rdma = { (uintptr_t)link->target->addr, link->target->rkey },
		};
	}
}

/* Spins until there are completions, and returns how many. */
static uint32_t reap(struct ibv_cq *cq)
{
	struct ibv_wc wc[POLL_BATCH];
	uint64_t deadline = 0;
	int count;

	for (unsigned polls = 1; (count = ibv_poll_cq(cq, POLL_BATCH, wc)) == 0; polls++) {
		if (polls % POLLS_PER_CLOCK_READ)
			continue;
		if (!deadline)
			deadline = monotonic_ms() + STALL_LIMIT_MS;
		else if (monotonic_ms() > deadline)
			fail("no request completed in %d ms", STALL_LIMIT_MS);
	}
	if (count < 0)
		fail("cannot poll the CQ");
	for (int i = 0; i < count; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			fail("a request failed: %s", ibv_wc_status_str(wc[i].status));
	return (uint32_t)count;
}

static void stream(struct ibv_qp *qp, struct ibv_send_wr *chain, const struct traffic *traffic)
{
	uint32_t posted = 0, completed = 0;
	struct ibv_send_wr *bad;

	while (completed < traffic->count) {
		while (posted < traffic->count &&
		       posted + traffic->chain - completed <= traffic->window) {
			int error = ibv_post_send(qp, chain, &bad);

			if (error)
				fail("cannot post a request: %s", strerror(error));
			posted += traffic->chain;
		}
		completed += reap(qp->send_cq) * traffic->chain;
	}
}

double traffic_sample(void *state, const struct row *row)
{
	const struct traffic *traffic = row->load;
	const struct link *link = state;
	uint8_t *data = (traffic->reads ? link->target : link->source)->addr;
	struct ibv_send_wr chain[CHAIN_MAX];
	struct ibv_sge sge;

	build_chain(chain, &sge, link, traffic);
	memset(data, data[0] + 1, traffic->size);

	uint64_t start = monotonic_ns();
	stream(link->qp, chain, traffic);
	double seconds_each = (double)(monotonic_ns() - start) / 1e9 / traffic->count;

	if (memcmp(link->source->addr, link->target->addr, traffic->size) != 0)
		fail("the requests completed, but their data did not arrive");
	if (traffic->figure == MICROSECONDS_EACH)
		return seconds_each * 1e6;
	if (traffic->figure == THOUSANDS_A_SECOND)
		return 1e-3 / seconds_each;
	return (double)traffic->size / MIB / seconds_each;
}
