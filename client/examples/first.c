/* A first program: one RDMA read between two queue pairs that are connected to each other. */
#include <err.h>
#include <rdmabroker.h>
#include <stdio.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s: %s", rbk_last_error()->operation, rbk_last_error()->message);
}

int main(void)
{
	const uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct rbk_session *session;
	struct rbk_descriptor remote;
	struct ibv_qp *reader, *peer;
	struct ibv_mr *mr;
	struct ibv_wc wc;

	check(rbk_open(NULL, &session));
	check(rbk_region_create(session, 4096, access, NULL, &mr));
	check(rbk_region_describe(mr, &remote));
	check(rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .access = access), &reader, &peer));

	char *copy = (char *)mr->addr + 64;
	snprintf(mr->addr, 64, "Hello over RDMA");
	check(rbk_post_read(reader, 1, mr, copy, 64, &remote, 0));
	check(rbk_cq_wait(reader->send_cq, 5000, &wc));
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "the read completed with status %d", (int)wc.status);
	puts(copy);
	rbk_close(session);
	return 0;
}
