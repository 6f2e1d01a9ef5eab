#include "tests/support/pair.h"

#include <string.h>

#include "tests/support/defer.h"

static const struct rbk_qp_opts *or_default(const struct rbk_qp_opts *opts)
{
	if (opts)
		return opts;

	struct rbk_qp_opts *all = allocate(sizeof(*all));
	*all = *RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL);
	return all;
}

static struct end end_with(struct rbk_session *session, struct ibv_qp *qp)
{
	struct ibv_mr *mr = make_region(session, END_BYTES, ACCESS_ALL);

	return (struct end){ session, qp, mr, mr->addr, describe(mr) };
}

struct end make_end(struct rbk_session *session, const struct rbk_qp_opts *opts)
{
	return end_with(session, make_qp_with(session, or_default(opts)));
}

struct pair make_pair(const struct rbk_qp_opts *opts)
{
	struct rbk_session *session = open_session();
	struct ibv_qp *a, *b;

	assert_ok(rbk_qp_pair(session, or_default(opts), &a, &b));
	return (struct pair){ end_with(session, a), end_with(session, b) };
}

void connect_ends(const struct end *client, const struct end *server)
{
	struct rbk_listener *listener = make_listener(server->session);

	assert_ok(rbk_connect_async(client->qp, rbk_listener_address(listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), server->qp, NULL));
	expect_event(client->session, RBK_EVENT_CONNECTED);
	assert_ok(rbk_listener_destroy(listener));
}

struct pair connect_pair(const struct rbk_qp_opts *opts)
{
	struct pair pair;

	pair.a = make_end(open_session(), opts);
	pair.b = make_end(open_session(), opts);
	connect_ends(&pair.a, &pair.b);
	return pair;
}

struct ibv_sge sge_at(const struct end *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->bytes + offset, length, end->mr->lkey };
}

struct ibv_send_wr *make_request(enum ibv_wr_opcode opcode, const struct end *from, uint32_t length,
				 const struct rbk_descriptor *to)
{
	struct ibv_send_wr *request = allocate(sizeof(*request));

	request->opcode = opcode;
	request->send_flags = IBV_SEND_SIGNALED;
	request->num_sge = 1;
	request->sg_list = allocate(sizeof(struct ibv_sge));
	*request->sg_list = sge_at(from, 0, length);
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		request->wr.atomic.remote_addr = to->address;
		request->wr.atomic.rkey = to->rkey;
	} else if (to) {
		request->wr.rdma.remote_addr = to->address;
		request->wr.rdma.rkey = to->rkey;
	}
	return request;
}

void post(const struct end *end, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	assert_int_equal(ibv_post_send(end->qp, request, &bad), 0);
}

void post_receive(const struct end *end, uint64_t wr_id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(end, offset, length);
	struct ibv_recv_wr request = { .wr_id = wr_id, .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_int_equal(ibv_post_recv(end->qp, &request, &bad), 0);
}

enum ibv_wc_status await_delivery(struct ibv_qp *qp)
{
	struct ibv_send_wr empty_read = { .opcode = IBV_WR_RDMA_READ,
					  .send_flags = IBV_SEND_SIGNALED };
	struct ibv_wc wc;

	if (!device_is_iwarp())
		return IBV_WC_SUCCESS;
	assert_ok(rbk_post_send_list(qp, &empty_read, NULL));
	assert_ok(rbk_cq_wait(qp->send_cq, WAIT_LIMIT_MS, &wc));
	return wc.status;
}

enum ibv_wc_status attempt(enum ibv_wr_opcode opcode, const struct end *from,
			   const struct rbk_descriptor *to)
{
	struct ibv_wc wc;

	post(from, make_request(opcode, from, 8, to));
	assert_ok(rbk_cq_wait(from->qp->send_cq, WAIT_LIMIT_MS, &wc));
	if (opcode == IBV_WR_RDMA_WRITE && wc.status == IBV_WC_SUCCESS)
		return await_delivery(from->qp);
	return wc.status;
}

bool is_access_error(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR ||
	       (device_is_iwarp() && status == IBV_WC_WR_FLUSH_ERR);
}

void check_access_fails(const char *file, int line, enum ibv_wr_opcode opcode,
			const struct end *from, const struct rbk_descriptor *to)
{
	/* Else a flush would say nothing. */
	assert_int_equal(await_delivery(from->qp), IBV_WC_SUCCESS);

	enum ibv_wc_status status = attempt(opcode, from, to);
	if (!is_access_error(status))
		fail_at(file, line, "the access ended with \"%s\", and was to be refused",
			ibv_wc_status_str(status));
}

uint32_t known_qpn(const struct ibv_qp *peer)
{
	return device_is_iwarp() ? 0 : peer->qp_num;
}

void assert_data_moves(const struct pair *pair)
{
	static _Atomic unsigned transfers;
	unsigned seed = ++transfers;

	fill_pattern(pair->a.bytes, 256, seed);
	post(&pair->a, make_request(IBV_WR_RDMA_WRITE, &pair->a, 256, &pair->b.region));
	expect_success(pair->a.qp->send_cq);
	if (device_is_iwarp())
		wait_until(!memcmp(pair->b.bytes, pair->a.bytes, 256));
	assert_pattern(pair->b.bytes, 256, seed);
}
