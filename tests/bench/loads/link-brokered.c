/* A link from a daemon, made as any client would make it. */
#include "tests/bench/broker.h"
#include "tests/bench/loads/traffic.h"

#define SETTLE_US 20000
#define IDLE_US 200000

struct brokered_link {
	struct link link;
	struct broker *broker;
	struct rbk_session *session;
};

static void *open_link(const struct row *row)
{
	const struct traffic *traffic = row->load;
	struct brokered_link *ours = allocate(sizeof(*ours));
	uint32_t right = traffic->reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	struct rbk_qp_opts opts =
		RBK_INIT(rbk_qp_opts, .access = right, .send_depth = TRAFFIC_DEPTH, .recv_depth = 1,
			 .max_inline = TRAFFIC_INLINE);
	struct ibv_qp *responder;

	ours->broker = broker_start(row);
	ours->session = broker_session(ours->broker);
	must(rbk_region_create(ours->session, traffic->size, TRAFFIC_ACCESS, NULL,
			       &ours->link.source));
	must(rbk_region_create(ours->session, traffic->size, IBV_ACCESS_LOCAL_WRITE | right, NULL,
			       &ours->link.target));
	must(rbk_cq_create(ours->session, TRAFFIC_DEPTH, NULL, &opts.send_cq));
	must(rbk_qp_pair(ours->session, &opts, &ours->link.qp, &responder));
	return ours;
}

static void close_link(void *state)
{
	struct brokered_link *ours = state;

	rbk_close(ours->session);
	broker_stop(ours->broker);
	free(ours);
}

const struct side brokered_writes = { "rdmabroker", open_link, traffic_sample, close_link };
const struct side c_reads = { "the same from C", open_link, traffic_sample, close_link };

static double cpu_after_traffic(void *state, const struct row *row)
{
	static const struct traffic burst = { .size = 8, .count = 16, .chain = 1, .window = 1 };
	const struct brokered_link *ours = state;

	traffic_sample(state, &(struct row){ .load = &burst });
	usleep(SETTLE_US);

	double before = broker_cpu_us(ours->broker);
	usleep(IDLE_US);
	return (broker_cpu_us(ours->broker) - before) * 1e6 / IDLE_US;
}

static void *open_small_link(const struct row *row)
{
	struct row small = *row;

	small.load = &(struct traffic){ .size = 8 };
	return open_link(&small);
}

const struct side idle_link_cpu = { "rdmabrokerd", open_small_link, cpu_after_traffic, close_link };
