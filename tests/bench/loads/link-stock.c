/* The baseline's link: libibverbs and its own provider, with no daemon and no librdmabroker. */
#include <sys/mman.h>

#include "tests/bench/loads/traffic.h"
#include "tests/bench/stock.h"

struct stock_link {
	struct link link;
	struct ibv_qp *responder;
	struct stock device;
	struct ibv_cq *cq;
};

static struct ibv_qp *make_qp(const struct stock_link *stock)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = stock->cq,
		.recv_cq = stock->cq,
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = TRAFFIC_DEPTH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = TRAFFIC_INLINE },
	};

	return made(ibv_create_qp(stock->device.pd, &attr), "a QP");
}

static void connect_qp(const struct stock_link *stock, struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_port_attr port;

	done(ibv_query_port(stock->device.context, stock->device.port, &port), "query the port");

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = stock->device.port,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = stock_address(&stock->device, &port),
		.path_mtu = port.active_mtu,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 16,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	int rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	done(ibv_modify_qp(qp, &attr, init), "move a QP to INIT");
	attr.qp_state = IBV_QPS_RTR;
	done(ibv_modify_qp(qp, &attr, rtr), "move a QP to RTR");
	attr.qp_state = IBV_QPS_RTS;
	done(ibv_modify_qp(qp, &attr, rts), "move a QP to RTS");
}

static void *open_link(const struct row *row)
{
	const struct traffic *traffic = row->load;
	struct stock_link *stock = allocate(sizeof(*stock));

	stock_open(&stock->device, row->device);
	stock->cq =
		made(ibv_create_cq(stock->device.context, TRAFFIC_DEPTH, NULL, NULL, 0), "a CQ");
	stock->link.source = stock_buffer(&stock->device, traffic->size, MAP_POPULATE);
	stock->link.target = stock_buffer(&stock->device, traffic->size, MAP_POPULATE);
	stock->link.qp = make_qp(stock);
	stock->responder = make_qp(stock);
	connect_qp(stock, stock->link.qp, stock->responder);
	connect_qp(stock, stock->responder, stock->link.qp);
	return stock;
}

static void close_link(void *state)
{
	struct stock_link *stock = state;

	done(ibv_destroy_qp(stock->link.qp), "destroy a QP");
	done(ibv_destroy_qp(stock->responder), "destroy a QP");
	stock_free_buffer(stock->link.source);
	stock_free_buffer(stock->link.target);
	done(ibv_destroy_cq(stock->cq), "destroy a CQ");
	stock_close(&stock->device);
	free(stock);
}

const struct side stock_writes = { "stock libibverbs", open_link, traffic_sample, close_link };
