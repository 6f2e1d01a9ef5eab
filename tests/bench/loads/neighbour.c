#include "tests/bench/loads/neighbour.h"

#include <signal.h>

#include "tests/bench/broker.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"

#define CHAINS 2
#define CHAIN_MAX 32
#define WRITES 20
/* Long enough for the relay to park the quiet QP. */
#define PAUSE_US 2000
#define SETTLE_US 50000
#define STALL_LIMIT_MS 60000

struct scene {
	struct broker *broker;
	struct rbk_session *session;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct child neighbour;
};

static struct ibv_qp *make_pair(struct rbk_session *session, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp *qp, *responder;

	must(rbk_qp_pair(session,
			 RBK_OPTS(rbk_qp_opts, .send_cq = cq, .access = IBV_ACCESS_REMOTE_WRITE,
				  .send_depth = depth, .recv_depth = 1),
			 &qp, &responder));
	return qp;
}

/* From the first half of the region to the second. */
static void post_chain(struct ibv_qp *qp, const struct ibv_mr *mr, uint32_t count, uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr, (uint32_t)mr->length / 2, mr->lkey };
	struct ibv_send_wr chain[CHAIN_MAX], *bad;

	for (uint32_t i = 0; i < count; i++)
		chain[i] = (struct ibv_send_wr){
			.wr_id = id,
			.next = i + 1 < count ? &chain[i + 1] : NULL,
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = i + 1 < count ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = { sge.addr + sge.length, mr->rkey },
		};
	if (ibv_post_send(qp, chain, &bad) != 0)
		must(-1);
}

static uint64_t await_write(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	must(rbk_cq_wait(cq, STALL_LIMIT_MS, &wc));
	if (wc.status != IBV_WC_SUCCESS)
		fail("a write failed: %s", ibv_wc_status_str(wc.status));
	return wc.wr_id;
}

static _Noreturn void keep_busy(const struct scene *scene, const struct neighbour *load,
				unsigned count)
{
	struct ibv_qp **qps = allocate(count * sizeof(void *));
	struct rbk_session *session;
	struct ibv_mr *mr;
	struct ibv_cq *cq;

	/* The control socket lets any domain be chosen. */
	must(rbk_open(RBK_OPTS(rbk_open_opts, .dir = scene->broker->dir, .domain = "54321",
			       .flags = RBK_OPEN_ADMIN),
		      &session));
	must(rbk_region_create(session, 2ULL * load->size, TRAFFIC_ACCESS, NULL, &mr));
	must(rbk_cq_create(session, CHAINS * count, NULL, &cq));
	for (unsigned i = 0; i < count; i++)
		qps[i] = make_pair(session, cq, CHAINS * load->chain);
	for (unsigned i = 0; i < CHAINS * count; i++)
		post_chain(qps[i % count], mr, load->chain, i % count);
	child_send(scene->neighbour, 0);
	for (;;) {
		uint64_t i = await_write(cq);

		post_chain(qps[i], mr, load->chain, i);
	}
}

/* Between its samples a side stands still, so as not to slow the other. */
static void signal_scene(const struct scene *scene, int signal)
{
	kill(scene->broker->pid, signal);
	kill(scene->neighbour.pid, signal);
}

static void *open_scene(const struct row *row, unsigned count)
{
	struct scene *scene = allocate(sizeof(*scene));

	scene->broker = broker_start(row);
	scene->session = broker_session(scene->broker);
	must(rbk_region_create(scene->session, 16, TRAFFIC_ACCESS, NULL, &scene->mr));
	scene->qp = make_pair(scene->session, NULL, 1);
	scene->neighbour = child_fork();
	if (scene->neighbour.pid == 0)
		keep_busy(scene, row->load, count);
	child_receive(scene->neighbour, "the busy client");
	signal_scene(scene, SIGSTOP);
	return scene;
}

static void *open_with_many(const struct row *row)
{
	return open_scene(row, ((const struct neighbour *)row->load)->qps);
}

static void *open_with_one(const struct row *row)
{
	return open_scene(row, 1);
}

/* The mean, since a median would hide a long wait that comes now and then. */
static double quiet_write(void *state, const struct row *row)
{
	struct scene *scene = state;
	double total_us = 0;

	signal_scene(scene, SIGCONT);
	usleep(SETTLE_US);
	for (int i = 0; i < WRITES; i++) {
		usleep(PAUSE_US);

		uint64_t start = monotonic_ns();
		post_chain(scene->qp, scene->mr, 1, 0);
		await_write(scene->qp->send_cq);
		total_us += microseconds_since(start);
	}
	signal_scene(scene, SIGSTOP);
	return total_us / WRITES;
}

static void close_scene(void *state)
{
	struct scene *scene = state;

	signal_scene(scene, SIGCONT);
	child_kill(scene->neighbour);
	rbk_close(scene->session);
	broker_stop(scene->broker);
	free(scene);
}

const struct side write_beside_many = { "beside many", open_with_many, quiet_write, close_scene };
const struct side write_beside_one = { "beside one", open_with_one, quiet_write, close_scene };
