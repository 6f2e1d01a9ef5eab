/* Our side of the race that first-byte.h describes. */
#include <err.h>
#include <rdmabroker.h>
#include <string.h>

#include "tests/bench/loads/first-byte.h"

static void check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", rbk_last_error()->operation,
		     rbk_last_error()->message);
}

int main(int argc, char **argv)
{
	struct rbk_private_data reply;
	char address[RBK_ADDRESS_SIZE];
	struct rbk_session *session;
	struct offer offer;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_wc wc;

	if (argc != 3)
		errx(2, "usage: bench-start-brokered HOST PORT");
	snprintf(address, sizeof(address), strchr(argv[1], ':') ? "[%s]:%s" : "%s:%s", argv[1],
		 argv[2]);
	check(rbk_open(NULL, &session));
	check(rbk_region_create(session, START_BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE, NULL, &mr));
	check(rbk_qp_create(
		session,
		RBK_OPTS(rbk_qp_opts, .send_depth = START_DEPTH, .recv_depth = START_DEPTH), &qp));
	check(rbk_connect(
		qp, address,
		RBK_OPTS(rbk_connect_opts, .initiator_depth = 1, .responder_depth = RBK_ZERO),
		&reply));
	memcpy(&offer, reply.bytes, sizeof(offer));

	struct rbk_descriptor remote = { .address = offer.address,
					 .length = 1,
					 .access = IBV_ACCESS_REMOTE_READ,
					 .rkey = offer.rkey };
	check(rbk_post_read(qp, 0, mr, mr->addr, 1, &remote, 0));
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		continue;
	if (write(STDOUT_FILENO, mr->addr, 1) != 1)
		err(EXIT_FAILURE, "write");
	rbk_close(session);
	return EXIT_SUCCESS;
}
