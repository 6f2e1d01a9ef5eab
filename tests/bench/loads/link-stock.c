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
	stock_connect(&stock->device, stock->link.qp, stock->responder);
	stock_connect(&stock->device, stock->responder, stock->link.qp);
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
