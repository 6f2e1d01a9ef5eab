/* What the baselines share: libibverbs alone, with no daemon and no librdmabroker. */
#pragma once

#include <infiniband/verbs.h>

#include "tests/bench/bench.h"

struct stock {
	struct ibv_context *context;
	struct ibv_pd *pd;
	uint8_t port;
};

/* The name is NAME or NAME:PORT. */
void stock_open(struct stock *stock, const char *name);
void stock_close(struct stock *stock);
/* Maps private memory and registers it. */
struct ibv_mr *stock_buffer(const struct stock *stock, size_t size, int map_flags);
void stock_free_buffer(struct ibv_mr *mr);
struct ibv_ah_attr stock_address(const struct stock *stock, const struct ibv_port_attr *port);
/* Takes an RC QP to RTS, with the right to write. */
void stock_connect(const struct stock *stock, struct ibv_qp *qp, const struct ibv_qp *peer);

/* These fail, naming `what`, if a verb did. */
void *made(void *object, const char *what);
void done(int error, const char *what);
