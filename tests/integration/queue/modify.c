/* rbk_qp_modify(), and what it says about a refusal. */
#include <pthread.h>

#include "tests/integration/queue/qp-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/faulty.h"

static struct ibv_qp_attr *in_state(struct ibv_qp_attr *attr, enum ibv_qp_state state)
{
	attr->qp_state = state;
	return attr;
}

/* A QP in INIT, and valid attributes for taking it to RTR. */
struct scene {
	struct ibv_qp *qp;
	struct ibv_qp_attr attr;
	struct rbk_qp_faults faults;
};

static struct scene make_scene(void)
{
	require_ib_transport("connecting by hand");

	struct rbk_session *session = open_session();
	struct scene scene = { .qp = make_qp(session), .faults = RBK_INIT(rbk_qp_faults) };

	scene.attr = attributes_towards(session, scene.qp);
	scene.attr.qp_state = IBV_QPS_RTR;
	return scene;
}

static int modify(struct scene *scene, int mask)
{
	return rbk_qp_modify(scene->qp, &scene->attr, mask, &scene->faults);
}

static void assert_faults(const struct scene *scene, int missing, int surplus, int invalid)
{
	assert_false(scene->faults.bad_transition);
	assert_int_equal(scene->faults.missing, missing);
	assert_int_equal(scene->faults.surplus, surplus);
	assert_int_equal(scene->faults.invalid, invalid);
	assert_int_equal(qp_info(scene->qp).state, scene->faults.state);
}

static void bring_up(const struct pair *pair)
{
	struct ibv_qp_attr attr[] = { attributes_towards(pair->a.session, pair->b.qp),
				      attributes_towards(pair->b.session, pair->a.qp) };

	for (int side = 0; side < 2; side++) {
		struct ibv_qp *qp = side ? pair->b.qp : pair->a.qp;

		assert_ok(rbk_qp_modify(qp, in_state(&attr[side], IBV_QPS_RTR), TO_RTR, NULL));
		assert_ok(rbk_qp_modify(qp, in_state(&attr[side], IBV_QPS_RTS), TO_RTS, NULL));
	}
}

TEST(the_usual_steps_connect_a_pair_and_the_values_are_reported)
{
	require_ib_transport("connecting by hand");

	struct pair pair = unconnected_pair();

	bring_up(&pair);

	struct rbk_qp_info info = qp_info(pair.a.qp);
	assert_int_equal(info.state, IBV_QPS_RTS);
	assert_int_equal(info.peer_qpn, pair.b.qp->qp_num);
	assert_int_equal(info.mtu, 512);
	assert_int_equal(info.initiator_depth, 2);
	assert_int_equal(info.ack_timeout, 17);
	assert_int_equal(info.retry_count, 6);
	assert_int_equal(info.rnr_retry, 5);
	assert_data_moves_both_ways(&pair);
}

TEST(a_qp_that_is_reset_can_be_connected_again)
{
	require_ib_transport("connecting by hand");

	struct pair pair = unconnected_pair();
	struct ibv_qp_attr attr = attributes_towards(pair.a.session, pair.b.qp);

	join_by_hand(&pair, NULL, NULL);
	assert_data_moves_both_ways(&pair);
	for (int side = 0; side < 2; side++) {
		struct ibv_qp *qp = side ? pair.b.qp : pair.a.qp;

		assert_ok(rbk_qp_modify(qp, in_state(&attr, IBV_QPS_RESET), IBV_QP_STATE, NULL));
		assert_ok(rbk_qp_modify(qp, in_state(&attr, IBV_QPS_INIT), TO_INIT, NULL));
	}
	join_by_hand(&pair, NULL, NULL);
	assert_data_moves_both_ways(&pair);
}

struct held_call {
	struct pair pair;
	struct ibv_qp_attr attr;
	struct rbk_endpoint peer;
	pthread_t thread;
	int result;
};

static void open_gate(void *unused)
{
	(void)unused;
	scratch_file("gate", "", 0);
}

/* Its QP's PD has a released region, which the device is slow to take out. */
static void start_held_call(struct held_call *held, void *(*body)(void *))
{
	require_ib_transport("connecting by hand");
	assert_sys(setenv("RBK_FAULT_GATE", scratch_path("gate"), 1));

	struct daemon *daemon = use_faulty_daemon("no-moves,destruction-waits");
	defer(open_gate, NULL);
	held->pair = unconnected_pair();
	held->attr = attributes_towards(held->pair.a.session, held->pair.b.qp);
	held->peer = endpoint_of(held->pair.b.qp, NULL);
	leave_kept(held->pair.a.session, "cache");
	assert_int_equal(pthread_create(&held->thread, NULL, body, held), 0);
	process_await_output(daemon->process, "a destruction is held");
}

static int finish_held_call(struct held_call *held)
{
	open_gate(NULL);
	assert_int_equal(pthread_join(held->thread, NULL), 0);
	return held->result;
}

static void *move_to_rtr(void *argument)
{
	struct held_call *held = argument;

	held->result =
		rbk_qp_modify(held->pair.a.qp, in_state(&held->attr, IBV_QPS_RTR), TO_RTR, NULL);
	return NULL;
}

static void *connect_to_peer(void *argument)
{
	struct held_call *held = argument;

	held->result = rbk_qp_connect(held->pair.a.qp, &held->peer);
	return NULL;
}

static void reset_to_init(const struct held_call *held)
{
	struct ibv_qp_attr attr = held->attr;
	struct ibv_qp *qp = held->pair.a.qp;

	assert_ok(rbk_qp_modify(qp, in_state(&attr, IBV_QPS_RESET), IBV_QP_STATE, NULL));
	assert_ok(rbk_qp_modify(qp, in_state(&attr, IBV_QPS_INIT), TO_INIT, NULL));
}

TEST(a_change_that_has_waited_is_judged_by_the_qps_new_state, NEEDS_ONCE)
{
	static struct held_call held;

	start_held_call(&held, move_to_rtr);
	reset_to_init(&held);
	assert_int_equal(finish_held_call(&held), 0);
	assert_int_equal(qp_info(held.pair.a.qp).state, IBV_QPS_RTR);
}

TEST(a_connect_that_has_waited_uses_the_qps_new_endpoint, NEEDS_ONCE)
{
	static struct held_call held;

	start_held_call(&held, connect_to_peer);
	reset_to_init(&held);

	struct rbk_endpoint own = endpoint_of(held.pair.a.qp, TUNING(.mtu = 256));
	assert_int_equal(finish_held_call(&held), 0);
	assert_int_equal(qp_info(held.pair.a.qp).mtu, 256);
	assert_ok(rbk_qp_connect(held.pair.b.qp, &own));
	assert_data_moves_both_ways(&held.pair);
}

TEST(the_error_state_flushes_receives)
{
	struct pair pair = make_pair(NULL);

	post_receive(&pair.a, 9, 0, 8);
	assert_ok(rbk_qp_modify(pair.a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				IBV_QP_STATE, NULL));
	assert_int_equal(expect_completion(pair.a.qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 9);
}

TEST(rights_can_be_taken_from_a_connected_qp)
{
	require_qp_rights();

	struct pair pair = make_pair(NULL);

	assert_ok(rbk_qp_modify(pair.b.qp,
				&(struct ibv_qp_attr){ .qp_access_flags = IBV_ACCESS_REMOTE_READ },
				IBV_QP_ACCESS_FLAGS, NULL));
	assert_int_equal(qp_info(pair.b.qp).access, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &pair.a, &pair.b.region), IBV_WC_SUCCESS);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region),
			 IBV_WC_REM_INV_REQ_ERR);
}

TEST(siw_refuses_a_reset_that_it_would_ignore, NEEDS_VERBS)
{
	require_driver("siw");

	struct pair pair = make_pair(NULL);

	assert_refused(rbk_qp_modify(pair.a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				     IBV_QP_STATE, NULL),
		       EINVAL, RBK_E_QP_TRANSITION, "RESET", test_device());
	assert_data_moves(&pair);
}

TEST(a_wrong_transition_names_both_states, NEEDS_ONCE)
{
	struct scene scene = make_scene();

	scene.attr.qp_state = IBV_QPS_RTS;
	assert_refused(modify(&scene, TO_RTS), EINVAL, RBK_E_QP_TRANSITION, "INIT", "RTS");
	assert_true(scene.faults.bad_transition);
	assert_int_equal(scene.faults.state, IBV_QPS_INIT);
}

TEST(every_missing_attribute_is_named, NEEDS_ONCE)
{
	struct scene scene = make_scene();
	int missing = IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER;

	assert_refused(modify(&scene, TO_RTR & ~missing), EINVAL, RBK_E_QP_ATTR_MISSING, "INIT",
		       "RTR", "RQ_PSN", "MIN_RNR_TIMER");
	assert_faults(&scene, missing, 0, 0);
}

TEST(every_surplus_attribute_is_named, NEEDS_ONCE)
{
	struct scene scene = make_scene();
	int surplus = IBV_QP_SQ_PSN | IBV_QP_QKEY;

	assert_refused(modify(&scene, TO_RTR | surplus), EINVAL, RBK_E_QP_ATTR_SURPLUS, "SQ_PSN",
		       "QKEY");
	assert_faults(&scene, 0, surplus, 0);
}

TEST(every_invalid_value_is_named, NEEDS_ONCE)
{
	struct scene scene = make_scene();

	scene.attr.dest_qp_num = 1U << 24;
	scene.attr.min_rnr_timer = 32;
	scene.attr.path_mtu = IBV_MTU_4096 + 1;
	assert_refused(modify(&scene, TO_RTR), EINVAL, RBK_E_QP_ATTR_VALUE, "DEST_QPN",
		       "MIN_RNR_TIMER", "PATH_MTU");
	assert_faults(&scene, 0, 0, IBV_QP_DEST_QPN | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MTU);
}

/* Programs set IBV_MTU_4096 without asking, and the kernel lets them. */
TEST(an_mtu_above_the_active_one_is_taken, NEEDS_VERBS)
{
	struct scene scene = make_scene();

	scene.attr.path_mtu = IBV_MTU_4096;
	assert_ok(modify(&scene, TO_RTR));
	assert_int_equal(qp_info(scene.qp).mtu, 4096);
}

TEST(faults_of_three_kinds_are_reported_together_and_cleared_by_success, NEEDS_ONCE)
{
	struct scene scene = make_scene();

	scene.attr.rq_psn = 1U << 24;
	assert_int_equal(modify(&scene, (TO_RTR & ~IBV_QP_PATH_MTU) | IBV_QP_TIMEOUT), -EINVAL);
	assert_contains(rbk_last_error()->message, "PATH_MTU", "TIMEOUT", "RQ_PSN");
	assert_faults(&scene, IBV_QP_PATH_MTU, IBV_QP_TIMEOUT, IBV_QP_RQ_PSN);

	scene.attr.rq_psn = 0;
	assert_ok(modify(&scene, TO_RTR));
	assert_int_equal(scene.faults.missing | scene.faults.surplus | scene.faults.invalid, 0);
}

TEST(a_missing_route_header_is_named_on_roce, NEEDS_VERBS | NEEDS_GUEST)
{
	struct scene scene = make_scene();

	scene.attr.ah_attr.is_global = 0;
	assert_refused(modify(&scene, TO_RTR), EINVAL, RBK_E_QP_ATTR_VALUE, "INIT", "RTR",
		       "is_global");
	assert_faults(&scene, 0, 0, IBV_QP_AV);
}
