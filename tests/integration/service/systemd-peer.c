#include "tests/integration/service/systemd-peer.h"

#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <unistd.h>

/* 134 ms. With its retries, a write that nobody answers fails in about a second. */
#define ACK_TIMEOUT 15
/* Soft-RoCE takes 7 to mean without end. */
#define RETRIES 6
/* Leaves the processors to the daemon. */
#define PAUSE_US 5000

static struct rdma_cm_id *connect_to(const struct stock_peer *peer)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_NUMERICHOST, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_addrinfo *address;
	uint8_t timeout = ACK_TIMEOUT;
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(peer->host, peer->port, &hints, &address) ||
	    rdma_create_ep(&id, address, NULL, &attr) ||
	    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
			    sizeof(timeout)) ||
	    rdma_connect(id, &(struct rdma_conn_param){ .retry_count = RETRIES }))
		err(1, "cannot connect");
	rdma_freeaddrinfo(address);
	return id;
}

void stock_peer_run(void *stock_peer)
{
	static uint64_t number;
	struct stock_peer *peer = stock_peer;
	struct rdma_cm_id *id = connect_to(peer);
	struct ibv_mr *mr = rdma_reg_msgs(id, &number, sizeof(number));
	struct ibv_wc wc;

	if (!mr)
		err(1, "cannot register");
	for (number = 1; !peer->hang_up; number++) {
		if (rdma_post_write(id, NULL, &number, sizeof(number), mr, 0, peer->address,
				    peer->rkey) ||
		    rdma_get_send_comp(id, &wc) != 1)
			err(1, "cannot write");
		if (wc.status != IBV_WC_SUCCESS) {
			warnx("a write failed: %s", ibv_wc_status_str(wc.status));
			_exit(PEER_LOST_ACCESS);
		}
		peer->written = number;
		usleep(PAUSE_US);
	}
	if (rdma_disconnect(id))
		err(1, "cannot disconnect");
}
