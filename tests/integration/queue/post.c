/* The posting calls, and the sizes of queues. */
#include "tests/support/support.h"

#define QP_OPTS(...) RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, __VA_ARGS__)

TEST(the_atomic_helpers_work_at_an_offset_and_give_the_old_value)
{
	require_access(IBV_ACCESS_REMOTE_ATOMIC);

	struct pair pair = make_pair(NULL);
	uint64_t *old = pair.a.mr->addr, *target = (uint64_t *)pair.b.mr->addr + 3;
	struct ibv_cq *cq = pair.a.qp->send_cq;

	*target = 40;
	assert_ok(rbk_post_fetch_add(pair.a.qp, 1, pair.a.mr, &old[0], &pair.b.region, 24, 2));
	assert_int_equal(expect_success(cq).wr_id, 1);
	assert_ok(
		rbk_post_compare_swap(pair.a.qp, 2, pair.a.mr, &old[1], &pair.b.region, 24, 41, 7));
	assert_int_equal(expect_success(cq).wr_id, 2);
	assert_ok(rbk_post_compare_swap(pair.a.qp, 3, pair.a.mr, &old[2], &pair.b.region, 24, 42,
					UINT64_MAX));
	assert_int_equal(expect_success(cq).wr_id, 3);
	assert_int_equal(old[0], 40);
	assert_int_equal(old[1], 42);
	assert_int_equal(old[2], 42);
	assert_int_equal(*target, UINT64_MAX);
}

/* A device that has no atomics refuses each for that. */
static const char *atomic_fault(const char *cause)
{
	return device_has(IBV_ACCESS_REMOTE_ATOMIC) ? cause : "has no atomics";
}

TEST(a_range_outside_either_region_is_refused_and_the_qp_stays_usable)
{
	struct pair pair = make_pair(NULL);
	struct ibv_qp *qp = pair.a.qp;
	struct ibv_mr *mr = pair.a.mr;
	struct rbk_descriptor *remote = &pair.b.region;
	uint8_t *last = pair.a.bytes + END_BYTES - 1;
	uint64_t outside;

	assert_refused(rbk_post_send(qp, 0, mr, last, 2), EINVAL, RBK_E_BAD_RANGE);
	assert_refused(rbk_post_recv(qp, 0, mr, last, 2), EINVAL, RBK_E_BAD_RANGE);
	assert_refused(rbk_post_read(qp, 0, mr, last, 1, remote, END_BYTES), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_refused(rbk_post_write(qp, 0, mr, last, 1, remote, UINT64_MAX), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_refused(rbk_post_fetch_add(qp, 0, mr, &outside, remote, 0, 1), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_refused(rbk_post_compare_swap(qp, 0, mr, mr->addr, remote, END_BYTES, 0, 1), EINVAL,
		       RBK_E_BAD_RANGE);
	assert_refused(rbk_post_fetch_add(qp, 0, mr, mr->addr, remote, 4, 1), EINVAL,
		       RBK_E_BAD_WORK_REQUEST, atomic_fault("misaligned"));
	assert_data_moves(&pair);
}

TEST(null_arguments_are_refused, NEEDS_ONCE)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = pair.a.mr;

	assert_refused(rbk_post_fetch_add(pair.a.qp, 0, mr, NULL, &pair.b.region, 0, 1), EINVAL,
		       RBK_E_INVALID_ARGUMENT);
	assert_refused(rbk_post_compare_swap(pair.a.qp, 0, mr, mr->addr, NULL, 0, 0, 1), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "remote");
	assert_refused(rbk_post_send_list(NULL, make_request(IBV_WR_SEND, &pair.a, 8, NULL), NULL),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "qp");
	assert_refused(rbk_post_recv_list(NULL, &(struct ibv_recv_wr){ 0 }, NULL), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "qp");
}

/* Empty, signalled sends, numbered from 0. */
static struct ibv_send_wr *send_list(uint32_t count)
{
	struct ibv_send_wr *list = allocate(count * sizeof(*list));

	for (uint32_t i = 0; i < count; i++)
		list[i] = (struct ibv_send_wr){ .wr_id = i,
						.next = i + 1 < count ? &list[i + 1] : NULL,
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };
	return list;
}

static struct ibv_recv_wr *receive_list(uint32_t count)
{
	struct ibv_recv_wr *list = allocate(count * sizeof(*list));

	for (uint32_t i = 0; i < count; i++)
		list[i] = (struct ibv_recv_wr){ .wr_id = i,
						.next = i + 1 < count ? &list[i + 1] : NULL };
	return list;
}

TEST(a_full_send_queue_marks_the_first_request_not_taken_and_a_retry_works)
{
	struct pair pair = make_pair(QP_OPTS(.send_depth = 4));
	struct ibv_qp *qp = pair.a.qp;
	uint32_t depth = qp_info(qp).cap.max_send_wr;
	struct ibv_send_wr *list = send_list(depth + 1), *bad = NULL;

	/* iWARP needs the receives first. */
	if (device_is_iwarp())
		assert_ok(rbk_post_recv_list(pair.b.qp, receive_list(depth + 1), NULL));
	stall_sends();
	assert_refused(rbk_post_send_list(qp, list, &bad), EBUSY, RBK_E_QUEUE_FULL, "send");
	assert_true(rbk_last_error()->retry);
	assert_int_equal(rbk_last_error()->limit, depth);
	assert_string_equal(rbk_last_error()->operation, "rbk_post_send_list");
	assert_ptr_equal(bad, &list[depth]);
	assert_refused(rbk_post_write(qp, 0, pair.a.mr, pair.a.bytes, 8, &pair.b.region, 0), EBUSY,
		       RBK_E_QUEUE_FULL);
	if (device_has(IBV_ACCESS_REMOTE_ATOMIC))
		assert_refused(
			rbk_post_fetch_add(qp, 0, pair.a.mr, pair.a.mr->addr, &pair.b.region, 0, 1),
			EBUSY, RBK_E_QUEUE_FULL);

	struct ibv_cq *cq = qp->send_cq;
	release_sends();
	if (!device_is_iwarp())
		assert_ok(rbk_post_recv_list(pair.b.qp, receive_list(depth + 1), NULL));
	for (uint32_t i = 0; i < depth; i++)
		assert_int_equal(expect_success(cq).wr_id, i);
	assert_ok(rbk_post_send_list(qp, bad, NULL));
	assert_int_equal(expect_success(cq).wr_id, depth);
}

TEST(a_full_receive_queue_marks_the_first_request_not_taken)
{
	struct ibv_qp *qp = make_qp(open_session(), .recv_depth = 4);
	uint32_t depth = qp_info(qp).cap.max_recv_wr;
	struct ibv_recv_wr *list = receive_list(depth + 2), *bad = NULL;

	assert_refused(rbk_post_recv_list(qp, list, &bad), EBUSY, RBK_E_QUEUE_FULL, "receive");
	assert_ptr_equal(bad, &list[depth]);
}

TEST(too_many_sges_are_told_from_a_full_queue)
{
	struct pair pair = make_pair(NULL);
	struct ibv_qp_cap cap = qp_info(pair.a.qp).cap;
	struct ibv_send_wr *sends = send_list(2), *bad_send = NULL;
	struct ibv_recv_wr *receives = receive_list(2), *bad_receive = NULL;

	receives[1].num_sge = (int)cap.max_recv_sge + 1;
	receives[1].sg_list = allocate((cap.max_recv_sge + 1) * sizeof(struct ibv_sge));
	assert_refused(rbk_post_recv_list(pair.b.qp, receives, &bad_receive), EINVAL,
		       RBK_E_BAD_WORK_REQUEST, "SGE");
	assert_ptr_equal(bad_receive, &receives[1]);

	sends[1].num_sge = (int)cap.max_send_sge + 1;
	sends[1].sg_list = allocate((cap.max_send_sge + 1) * sizeof(struct ibv_sge));
	assert_refused(rbk_post_send_list(pair.a.qp, sends, &bad_send), EINVAL,
		       RBK_E_BAD_WORK_REQUEST, "SGE");
	assert_false(rbk_last_error()->retry);
	assert_int_equal(rbk_last_error()->limit, cap.max_send_sge);
	assert_ptr_equal(bad_send, &sends[1]);
	assert_int_equal(expect_success(pair.a.qp->send_cq).wr_id, 0);
}

#define assert_not_posted(qp, request, cause)                                                      \
	assert_refused(rbk_post_send_list(qp, request, NULL), EINVAL, RBK_E_BAD_WORK_REQUEST, cause)

TEST(a_malformed_request_is_explained_and_the_qp_stays_usable)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_READ, &pair.a, 8, &pair.b.region);

	request->send_flags |= IBV_SEND_INLINE;
	assert_not_posted(pair.a.qp, request, "cannot be inline");
	request = make_request(IBV_WR_ATOMIC_FETCH_AND_ADD, &pair.a, 4, &pair.b.region);
	assert_not_posted(pair.a.qp, request, atomic_fault("too short"));
	request->opcode = IBV_WR_TSO;
	assert_not_posted(pair.a.qp, request, "not supported");
	request->opcode = IBV_WR_SEND;
	request->sg_list = NULL;
	assert_not_posted(pair.a.qp, request, "list is NULL");
	assert_not_posted(pair.a.qp, &(struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW }, "lacks");
	assert_data_moves(&pair);
}

TEST(a_helper_on_an_unconnected_qp_names_the_state)
{
	struct end end = make_end(open_session(), NULL);

	assert_refused(rbk_post_send(end.qp, 0, end.mr, end.bytes, 8), EINVAL, RBK_E_QP_STATE,
		       "INIT");
}

static void assert_too_large(struct rbk_session *session, const struct rbk_qp_opts *opts,
			     const char *field, uint32_t limit)
{
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(session, opts, &qp), EINVAL, RBK_E_DEVICE_LIMIT, field,
		       format("%u", limit + 1), format("%u", limit));
	assert_string_equal(rbk_last_error()->field, field);
	assert_int_equal(rbk_last_error()->value, limit + 1);
	assert_int_equal(rbk_last_error()->limit, limit);
}

#define assert_limit(session, field, limit)                                                        \
	assert_too_large(session, QP_OPTS(.field = (limit) + 1), #field, limit)

TEST(a_qp_one_over_any_limit_is_refused_by_name_and_leaves_nothing)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);

	assert_limit(session, send_depth, device.max_queue_depth);
	assert_limit(session, recv_depth, device.max_queue_depth);
	assert_limit(session, send_sge, device.max_sge);
	assert_limit(session, recv_sge, device.max_sge);
	assert_limit(session, max_inline, device.max_inline);
	assert_int_equal(daemon_status(shared_daemon())->qps, 0);
	assert_int_equal(daemon_status(shared_daemon())->cqs, 0);
}

TEST(a_qp_at_the_limits_of_sges_and_inline_data_is_granted)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info device = device_info(session);
	struct ibv_qp_cap cap =
		qp_info(make_qp(session, .send_sge = device.max_sge, .recv_sge = device.max_sge,
				.max_inline = device.max_inline))
			.cap;

	assert_true(cap.max_send_sge >= device.max_sge);
	assert_true(cap.max_recv_sge >= device.max_sge);
	assert_true(cap.max_inline_data >= device.max_inline);
}

/* rxe's deepest queue takes 256 MiB, which is more than a small machine's default quota. */
TEST(only_the_quota_may_refuse_a_qp_at_the_limit_of_depth)
{
	struct rbk_session *session = open_session();
	uint32_t most = device_info(session).max_queue_depth;
	struct ibv_cq *cq = make_cq(session, 4);
	struct ibv_qp *qp;

	if (rbk_qp_create(session, QP_OPTS(.recv_cq = cq, .recv_depth = most), &qp) == 0)
		assert_true(qp_info(qp).cap.max_recv_wr >= most);
	else
		assert_string_equal(rbk_last_error()->name, "quota");
}

TEST(an_overrun_cq_is_reported_to_its_owner_alone)
{
	struct pair bystander = make_pair(NULL);
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 4);
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct rbk_descriptor remote = describe(mr);
	struct ibv_qp *qps[2];
	struct rbk_event *event;

	assert_ok(rbk_qp_pair(session, QP_OPTS(.send_cq = cq, .send_depth = 64), &qps[0], &qps[1]));
	for (int i = 0; i < cq->cqe + 8; i++)
		assert_ok(rbk_post_write(qps[i % 2], 0, mr, mr->addr, 8, &remote, 64));
	event = expect_event(session, RBK_EVENT_CQ_ERROR);
	assert_ptr_equal(event->cq, cq);
	assert_int_equal(event->error->code, RBK_E_CQ_OVERRUN);
	assert_int_equal(event->error->limit, cq->cqe);
	assert_data_moves(&bystander);
	assert_refused(rbk_event_next(bystander.a.session, 0, &event), EAGAIN, RBK_E_NOT_READY);
}
