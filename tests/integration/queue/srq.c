/* Shared receive queues. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/unreliable/datagram-helpers.h"
#include "tests/support/broker.h"

#define SLOT 256
#define SRQ_OPTS(...) RBK_OPTS(rbk_srq_opts, __VA_ARGS__)

struct sharer {
	struct rbk_session *session;
	struct ibv_srq *srq;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
};

static struct sharer make_sharer(void)
{
	struct sharer sharer = { open_session() };

	assert_ok(rbk_srq_create(sharer.session, SRQ_OPTS(.depth = 8), &sharer.srq));
	sharer.cq = make_cq(sharer.session, 64);
	sharer.mr = make_region(sharer.session, 8 * SLOT, IBV_ACCESS_LOCAL_WRITE);
	return sharer;
}

static uint8_t *slot_at(const struct sharer *sharer, uint64_t slot)
{
	return (uint8_t *)sharer->mr->addr + slot * SLOT;
}

static int offer(const struct sharer *sharer, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)slot_at(sharer, slot), SLOT, sharer->mr->lkey };
	struct ibv_recv_wr *bad, request = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	return ibv_post_srq_recv(sharer->srq, &request, &bad);
}

/* `b` is the sharer's, and has no region. */
static struct pair add_client(const struct sharer *sharer)
{
	struct pair pair = {
		make_end(open_session(), NULL),
		{ sharer->session,
		  make_qp(sharer->session, .srq = sharer->srq, .send_cq = sharer->cq) },
	};

	connect_ends(&pair.a, &pair.b);
	return pair;
}

static void assert_lands_in(const struct sharer *sharer, const struct pair *pair, uint64_t slot)
{
	fill_pattern(pair->a.bytes, 100, (unsigned)slot + 1);
	post(&pair->a, make_request(IBV_WR_SEND, &pair->a, 100, &pair->a.region));
	expect_success(pair->a.qp->send_cq);

	struct ibv_wc wc = expect_success(sharer->cq);
	assert_int_equal(wc.wr_id, slot);
	assert_int_equal(wc.qp_num, pair->b.qp->qp_num);
	assert_pattern(slot_at(sharer, slot), 100, (unsigned)slot + 1);
}

static struct ibv_srq_attr attributes_of(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(rbk_srq_query(srq, &attr));
	return attr;
}

/* Passes over other events. */
static void await_async(const struct sharer *sharer, enum ibv_event_type type)
{
	for (bool found = false; !found;) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(sharer->session, WAIT_LIMIT_MS, &event));
		found = event->async && event->async->event_type == type;
		if (found)
			assert_ptr_equal(event->async->element.srq, sharer->srq);
		rbk_event_free(event);
	}
}

TEST(qps_take_its_receives_in_turn_and_it_outlasts_them)
{
	struct sharer sharer = make_sharer();
	struct pair first = add_client(&sharer), second = add_client(&sharer);

	for (uint64_t slot = 0; slot < 4; slot++)
		assert_int_equal(offer(&sharer, slot), 0);
	assert_lands_in(&sharer, &second, 0);
	assert_lands_in(&sharer, &first, 1);
	assert_refused(rbk_post_recv(first.b.qp, 1, sharer.mr, sharer.mr->addr, 8), EINVAL,
		       RBK_E_BAD_WORK_REQUEST, "ibv_post_srq_recv");
	assert_ok(rbk_qp_destroy(first.b.qp));
	assert_lands_in(&sharer, &second, 2);
	assert_refused(rbk_srq_destroy(sharer.srq), EBUSY, RBK_E_IN_USE, "1 QPs");
	assert_ok(rbk_qp_destroy(second.b.qp));
	assert_ok(rbk_srq_destroy(sharer.srq));
}

TEST(a_ud_qp_receives_through_it)
{
	struct end from = make_ud_end(open_session());
	struct sharer sharer = make_sharer();
	struct ibv_qp *qp =
		make_qp(sharer.session, .type = IBV_QPT_UD, .qkey = QKEY, .srq = sharer.srq);

	assert_int_equal(offer(&sharer, 3), 0);
	fill_pattern(from.bytes, 100, 1);
	post(&from, make_datagram(&from, 100, make_ah(&from, address_of(&from)), qp->qp_num));
	assert_int_equal(expect_success(qp->recv_cq).wr_id, 3);
	assert_pattern(slot_at(&sharer, 3) + GRH_BYTES, 100, 1);
}

TEST(the_limit_raises_an_event)
{
	struct sharer sharer = make_sharer();
	struct pair pair = add_client(&sharer);

	for (uint64_t slot = 0; slot < 4; slot++)
		assert_int_equal(offer(&sharer, slot), 0);
	assert_ok(rbk_srq_modify(sharer.srq, &(struct ibv_srq_attr){ .srq_limit = 3 },
				 IBV_SRQ_LIMIT));
	assert_int_equal(attributes_of(sharer.srq).srq_limit, 3);
	for (uint64_t slot = 0; slot < 3; slot++)
		assert_lands_in(&sharer, &pair, slot);
	await_async(&sharer, IBV_EVENT_SRQ_LIMIT_REACHED);
}

static unsigned take_last_receive_events(struct rbk_session *session, int timeout_ms)
{
	struct rbk_event *event;
	unsigned count = 0;

	while (rbk_event_next(session, count ? 0 : timeout_ms, &event) == 0) {
		count += event->async && event->async->event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
		rbk_event_free(event);
	}
	return count;
}

/* rxe says it again for each packet, so a peer could flood a client with events. */
TEST(a_failed_qp_tells_once_of_its_last_receive)
{
	if (!device_tells_of_last_wqe())
		test_not_applicable("the device has no event for the last receive");

	struct end from = make_ud_end(open_session());
	struct end witness = make_ud_end(from.session);
	struct sharer sharer = make_sharer();
	struct ibv_ah *ah = make_ah(&from, address_of(&from));
	struct ibv_qp *qp =
		make_qp(sharer.session, .type = IBV_QPT_UD, .qkey = QKEY, .srq = sharer.srq);

	assert_ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE,
				NULL));
	assert_int_equal(take_last_receive_events(sharer.session, WAIT_LIMIT_MS), 1);
	post(&from, make_datagram(&from, 8, ah, qp->qp_num));
	expect_success(from.qp->send_cq);
	assert_datagram_arrives(&from, ah, &witness);
	attributes_of(sharer.srq);
	assert_int_equal(take_last_receive_events(sharer.session, 0), 0);
}

TEST(it_takes_as_many_receives_as_it_says)
{
	struct sharer sharer = make_sharer();
	uint32_t depth = attributes_of(sharer.srq).max_wr;

	assert_true(depth >= 8);
	for (uint32_t i = 0; i < depth; i++)
		assert_int_equal(offer(&sharer, 0), 0);
	assert_int_equal(offer(&sharer, 0), ENOMEM);
	assert_int_equal(rbk_last_error()->code, RBK_E_QUEUE_FULL);
}

TEST(mistakes_are_named, NEEDS_ONCE)
{
	struct sharer sharer = make_sharer();
	struct rbk_session *session = sharer.session;
	struct ibv_srq_attr attr = { .max_wr = 100, .srq_limit = 1000 };
	struct ibv_pd *pd = make_pd(session);
	struct ibv_srq *srq;
	struct ibv_qp *qp;

	assert_refused(rbk_srq_create(session, SRQ_OPTS(.depth = UINT32_MAX), &srq), EINVAL,
		       RBK_E_DEVICE_LIMIT, "depth");
	assert_refused(rbk_srq_create(session, SRQ_OPTS(.sge = 1000), &srq), EINVAL,
		       RBK_E_DEVICE_LIMIT, "sge");
	assert_refused(rbk_srq_modify(sharer.srq, &attr, IBV_SRQ_LIMIT), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "srq_limit is 1000");
	assert_refused(rbk_srq_modify(sharer.srq, &attr, IBV_SRQ_MAX_WR), EOPNOTSUPP,
		       RBK_E_UNSUPPORTED, "resized");
	assert_refused(
		rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .srq = sharer.srq, .pd = pd), &qp),
		EOPNOTSUPP, RBK_E_UNSUPPORTED, "different PDs");
	assert_refused(rbk_qp_create(open_session(), RBK_OPTS(rbk_qp_opts, .srq = sharer.srq), &qp),
		       EINVAL, RBK_E_BAD_HANDLE, "another session");

	assert_ok(rbk_srq_create(session, SRQ_OPTS(.pd = pd), &srq));
	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE);
	assert_ptr_equal(make_qp(session, .srq = srq)->pd, pd);
}

TEST(it_is_counted_listed_and_ends_with_its_session, NEEDS_ONCE)
{
	use_policy("[default]\nmax-srqs = 1\nmax-queue-memory = 256K\n");

	struct rbk_session *session = open_session();
	struct ibv_srq *srq;

	assert_refused(rbk_srq_create(session, SRQ_OPTS(.depth = 4000), &srq), EDQUOT, RBK_E_QUOTA,
		       "max-queue-memory");
	assert_ok(rbk_srq_create(session, NULL, &srq));
	make_qp(session, .srq = srq);
	assert_refused(rbk_srq_create(session, NULL, &srq), EDQUOT, RBK_E_QUOTA, "max-srqs");

	json_object *row = json_item(tool_json("srqs"), "srqs", 0);
	assert_int_equal(json_number(row, "depth"), attributes_of(srq).max_wr);
	assert_int_equal(json_number(row, "qps"), 1);
	assert_int_equal(json_number(json_item(tool_json("qps"), "qps", 0), "srq"),
			 json_number(row, "id"));
	close_session(session);
	assert_ok(rbk_srq_create(open_session(), NULL, &srq));
}

TEST(on_a_direct_path_it_survives_a_crash_of_the_daemon, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct sharer sharer = make_sharer();
	struct pair before = add_client(&sharer);

	assert_int_equal(offer(&sharer, 0), 0);
	broker_restart(broker, SIGKILL);
	expect_event(sharer.session, RBK_EVENT_RESTARTED);

	struct pair after = add_client(&sharer);
	assert_int_equal(offer(&sharer, 1), 0);
	assert_lands_in(&sharer, &before, 0);
	assert_lands_in(&sharer, &after, 1);
	assert_int_equal(json_number(json_item(tool_json("srqs"), "srqs", 0), "qps"), 2);
	assert_ok(rbk_qp_destroy(before.b.qp));
	assert_ok(rbk_qp_destroy(after.b.qp));
	assert_ok(rbk_srq_destroy(sharer.srq));
}

TEST(on_the_relay_it_ends_with_the_daemon, NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct sharer sharer = make_sharer();
	struct ibv_srq_attr attr;
	struct ibv_qp *qp;

	broker_restart(broker, SIGKILL);
	await_async(&sharer, IBV_EVENT_SRQ_ERR);
	assert_refused(rbk_srq_query(sharer.srq, &attr), ERESTART, RBK_E_RESTARTED,
		       "shared receive queue");
	assert_refused(rbk_qp_create(sharer.session, RBK_OPTS(rbk_qp_opts, .srq = sharer.srq), &qp),
		       ERESTART, RBK_E_RESTARTED, "shared receive queue");
	assert_ok(rbk_srq_destroy(sharer.srq));
}
