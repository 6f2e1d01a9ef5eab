/* The baseline of the race that first-byte.h describes: librdmacm and libibverbs alone. */
#include <err.h>
#include <netdb.h>
#include <rdma/rdma_verbs.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/bench/loads/first-byte.h"

#define RESOLVE_LIMIT_MS 5000

static void check(bool succeeded, const char *call)
{
	if (!succeeded)
		err(EXIT_FAILURE, "%s", call);
}

/* rdma_getaddrinfo() would be slower: it tries ibacm first. */
static struct rdma_cm_id *resolve(const char *host, const char *port)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV }, *address;
	struct rdma_cm_id *id;

	check(getaddrinfo(host, port, &hints, &address) == 0, "getaddrinfo");
	check(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0, "rdma_create_id");
	check(rdma_resolve_addr(id, NULL, address->ai_addr, RESOLVE_LIMIT_MS) == 0,
	      "rdma_resolve_addr");
	check(rdma_resolve_route(id, RESOLVE_LIMIT_MS) == 0, "rdma_resolve_route");
	freeaddrinfo(address);
	return id;
}

int main(int argc, char **argv)
{
	struct rdma_conn_param param = { .initiator_depth = 1, .retry_count = 7 };
	struct offer offer;
	struct ibv_wc wc;

	if (argc != 3)
		errx(2, "usage: bench-start-stock HOST PORT");

	struct rdma_cm_id *id = resolve(argv[1], argv[2]);
	void *buffer = mmap(NULL, START_BUFFER_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	check(buffer != MAP_FAILED, "mmap");

	struct ibv_mr *mr = ibv_reg_mr(id->pd, buffer, START_BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE);
	check(mr, "ibv_reg_mr");

	struct ibv_cq *cq = ibv_create_cq(id->verbs, 2 * START_DEPTH, NULL, NULL, 0);
	check(cq, "ibv_create_cq");

	struct ibv_qp_init_attr attr = { .send_cq = cq,
					 .recv_cq = cq,
					 .qp_type = IBV_QPT_RC,
					 .cap = { START_DEPTH, START_DEPTH, 1, 1, 0 } };
	check(rdma_create_qp(id, id->pd, &attr) == 0, "rdma_create_qp");
	check(rdma_connect(id, &param) == 0, "rdma_connect");
	memcpy(&offer, id->event->param.conn.private_data, sizeof(offer));
	check(rdma_post_read(id, NULL, buffer, 1, mr, IBV_SEND_SIGNALED, offer.address,
			     offer.rkey) == 0,
	      "rdma_post_read");
	while (ibv_poll_cq(cq, 1, &wc) == 0)
		continue;
	check(write(STDOUT_FILENO, buffer, 1) == 1, "write");
	rdma_disconnect(id);
	return EXIT_SUCCESS;
}
