/* UD QPs, address handles and multicast groups. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/integration/unreliable/datagram-helpers.h"
#include "tests/support/broker.h"

#define MULTICAST_QPN 0xffffff
#define UD_OPTS(...) RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UD, __VA_ARGS__)

TEST(a_datagram_arrives_if_it_has_the_qkey)
{
	struct end a = make_ud_end(open_session()), b = make_ud_end(open_session());
	struct ibv_ah_attr address = address_of(&b);

	/* As UCX gives it. */
	address.grh.flow_label = UINT32_MAX;

	struct ibv_ah *ah = make_ah(&a, address);
	struct ibv_send_wr *stray = make_datagram(&a, 7, ah, b.qp->qp_num);
	assert_int_equal(a.qp->state, IBV_QPS_RTS);
	assert_datagram_arrives(&a, ah, &b);

	post_receive(&b, 2, 0, 256);
	stray->wr.ud.remote_qkey = QKEY + 1;
	post(&a, stray);
	post(&a, make_datagram(&a, 9, ah, b.qp->qp_num));
	assert_int_equal(expect_success(b.qp->recv_cq).byte_len, GRH_BYTES + 9);
	expect_success(a.qp->send_cq);
	expect_success(a.qp->send_cq);
	assert_ok(rbk_ah_destroy(ah));
}

TEST(iwarp_refuses_what_it_lacks, NEEDS_VERBS)
{
	require_driver("siw");

	struct rbk_session *session = open_session();
	struct ibv_qp *qp;
	struct ibv_ah *ah;

	assert_refused(rbk_qp_create(session, UD_OPTS(), &qp), EOPNOTSUPP, RBK_E_UNSUPPORTED, "UD");
	assert_refused(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UC), &qp),
		       EOPNOTSUPP, RBK_E_UNSUPPORTED, "UC");
	assert_refused(rbk_ah_create(make_pd(session), &(struct ibv_ah_attr){ 0 }, &ah), EOPNOTSUPP,
		       RBK_E_UNSUPPORTED, "address handles");
}

TEST(local_takes_a_lid_in_place_of_a_gid, NEEDS_LOCAL)
{
	struct end a = make_ud_end(open_session()), b = make_ud_end(a.session);
	struct ibv_ah_attr address = { .port_num = 1 };
	struct ibv_ah *ah;

	assert_refused(rbk_ah_create(a.qp->pd, &address, &ah), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "is_global");
	address.dlid = address_of(&b).dlid;
	/* Programs leave it unset. */
	memset(&address.grh, 0xa5, sizeof(address.grh));
	assert_datagram_arrives(&a, make_ah(&a, address), &b);
}

TEST(mistakes_are_named, NEEDS_ONCE)
{
	struct end end = make_ud_end(open_session());
	struct ibv_ah_attr address = address_of(&end);
	struct ibv_pd *pd = make_pd(end.session);
	struct rbk_endpoint own = endpoint_of(end.qp, NULL);
	struct ibv_qp *qp;
	struct ibv_ah *ah;

	assert_ok(rbk_ah_create(pd, &address, &ah));
	assert_refused(rbk_pd_destroy(pd), EBUSY, RBK_E_IN_USE);

	struct ibv_send_wr *request = make_datagram(&end, 8, ah, end.qp->qp_num);
	request->opcode = IBV_WR_RDMA_WRITE;
	assert_refused(rbk_post_send_list(end.qp, request, NULL), EINVAL, RBK_E_BAD_WORK_REQUEST,
		       "UD QP");
	assert_refused(rbk_post_send_list(end.qp, make_datagram(&end, 8, NULL, 1), NULL), EINVAL,
		       RBK_E_BAD_WORK_REQUEST, "address handle");
	assert_ok(rbk_ah_destroy(ah));
	assert_refused(rbk_ah_destroy(ah), EINVAL, RBK_E_BAD_HANDLE);
	assert_ok(rbk_pd_destroy(pd));
	assert_refused(rbk_ah_create(pd, &address, &ah), EINVAL, RBK_E_BAD_HANDLE);

	address.grh.sgid_index = 255;
	assert_refused(rbk_ah_create(end.qp->pd, &address, &ah), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "sgid_index");
	assert_refused(rbk_qp_connect(end.qp, &own), EINVAL, RBK_E_INVALID_ARGUMENT, "UD QP");
	assert_refused(rbk_qp_create(end.session, UD_OPTS(.access = REMOTE_ALL), &qp), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "rights");
	assert_refused(
		rbk_qp_create(end.session, RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_RAW_PACKET), &qp),
		EOPNOTSUPP, RBK_E_UNSUPPORTED, "type 8");
}

TEST(a_controlled_qkey_is_refused, NEEDS_ONCE)
{
	struct end end = make_ud_end(open_session());
	struct ibv_qp_attr attr = { .qkey = 0x80010000 };
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(end.session, UD_OPTS(.qkey = attr.qkey), &qp), EACCES,
		       RBK_E_PERMISSION, "0x80010000");
	assert_refused(rbk_qp_modify(end.qp, &attr, IBV_QP_QKEY, NULL), EACCES, RBK_E_PERMISSION,
		       "0x80010000");
}

/* rxe would send that Q_Key as it is, and with it a client could speak to the management QP. */
TEST(a_send_with_a_controlled_qkey_carries_that_of_its_qp, NEEDS_RELAY)
{
	struct end a = make_ud_end(open_session()), b = make_ud_end(a.session);
	struct ibv_ah *ah = make_ah(&a, address_of(&b));
	struct ibv_send_wr *request = make_datagram(&a, 7, ah, b.qp->qp_num);

	post_receive(&b, 1, 0, 256);
	request->wr.ud.remote_qkey = 0x80000000;
	post(&a, request);
	post(&a, make_datagram(&a, 9, ah, b.qp->qp_num));
	assert_int_equal(expect_success(b.qp->recv_cq).byte_len, GRH_BYTES + 7);
}

TEST(the_policy_binds_destinations_and_refuses_what_it_cannot_bind, NEEDS_ONCE)
{
	use_policy(format("[domain deaf]\nusers = %u\naccept-from = 198.51.100.0/24\n"
			  "[domain mute]\nusers = %u\nconnect-to = 198.51.100.0/24\n",
			  geteuid(), geteuid()));

	struct end mute = make_ud_end(open_session(.domain = "mute"));
	struct ibv_ah_attr address = address_of(&mute);
	union ibv_gid group = group_gid(1);
	struct ibv_qp *qp;
	struct ibv_ah *ah;

	assert_refused(rbk_qp_create(open_session(.domain = "deaf"), UD_OPTS(), &qp), EACCES,
		       RBK_E_POLICY, "accept-from for domain deaf", "UD QP");
	assert_refused(rbk_ah_create(mute.qp->pd, &address, &ah), EACCES, RBK_E_POLICY,
		       "connect-to for domain mute");
	assert_refused(rbk_qp_attach(mute.qp, &group, GROUP_LID), EACCES, RBK_E_POLICY,
		       "connect-to for domain mute");
}

TEST(a_datagram_does_not_land_in_a_released_region)
{
	require_ib_transport("UD QPs");
	delete_at_end("cache");

	struct end a = make_ud_end(open_session()), b = make_ud_end(open_session());
	struct ibv_mr *mr = keep(b.session, "cache");
	assert_ok(rbk_post_recv(b.qp, 1, mr, mr->addr, 256));
	assert_ok(rbk_region_release(mr));
	fill_pattern(a.bytes, 100, 1);
	post(&a, make_datagram(&a, 100, make_ah(&a, address_of(&b)), b.qp->qp_num));

	struct ibv_wc wc;
	assert_ok(rbk_cq_wait(b.qp->recv_cq, WAIT_LIMIT_MS, &wc));
	assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	assert_true(is_zero(keep(a.session, "cache")->addr, 256));
}

static json_object *only_row(const char *listing)
{
	json_object *all = tool_json(listing);

	assert_int_equal(json_count(all, listing), 1);
	return json_item(all, listing, 0);
}

TEST(handles_and_memberships_are_counted_listed_and_end_with_their_owner)
{
	use_policy("[default]\nmax-ahs = 1\nmax-memberships = 2\n");

	struct end end = make_ud_end(open_session());
	union ibv_gid groups[] = { group_gid(1), group_gid(2), group_gid(3) };
	struct ibv_ah_attr address = address_of(&end);
	struct ibv_ah *ah = make_ah(&end, address);

	assert_refused(rbk_ah_create(end.qp->pd, &address, &ah), EDQUOT, RBK_E_QUOTA, "max-ahs");
	assert_int_equal(json_number(only_row("ahs"), "pid"), getpid());

	assert_ok(rbk_qp_attach(end.qp, &groups[0], GROUP_LID));
	assert_ok(rbk_qp_attach(end.qp, &groups[0], GROUP_LID));
	assert_ok(rbk_qp_attach(end.qp, &groups[1], GROUP_LID));
	assert_refused(rbk_qp_attach(end.qp, &groups[2], GROUP_LID), EDQUOT, RBK_E_QUOTA,
		       "max-memberships");
	assert_int_equal(json_number(only_row("qps"), "groups"), 2);
	assert_ok(rbk_qp_detach(end.qp, &groups[0], GROUP_LID));
	assert_refused(rbk_qp_detach(end.qp, &groups[0], GROUP_LID), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "not attached");
	assert_refused(rbk_qp_attach(end.qp, &address.grh.dgid, GROUP_LID), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "multicast");
	assert_ok(rbk_qp_destroy(end.qp));

	end = make_ud_end(end.session);
	assert_ok(rbk_qp_attach(end.qp, &groups[0], GROUP_LID));
	assert_ok(rbk_qp_attach(end.qp, &groups[1], GROUP_LID));
	close_session(end.session);
	end = make_ud_end(open_session());
	make_ah(&end, address);
	assert_ok(rbk_qp_attach(end.qp, &groups[0], GROUP_LID));
}

/* The kernel would count two attachments and let only one be undone, and so keep the QP for good.
 */
TEST(a_second_lid_makes_no_second_membership)
{
	struct end end = make_ud_end(open_session());
	union ibv_gid group = group_gid(1);

	assert_ok(rbk_qp_attach(end.qp, &group, GROUP_LID));
	assert_ok(rbk_qp_attach(end.qp, &group, GROUP_LID + 1));
	assert_ok(rbk_qp_detach(end.qp, &group, GROUP_LID + 1));
	assert_ok(rbk_qp_destroy(end.qp));
}

/* Soft-RoCE sends to the network, and gives the host no copy. */
TEST(a_group_gets_a_datagram_once_for_each_member, NEEDS_LOCAL)
{
	struct end from = make_ud_end(open_session());
	struct end members[] = { make_ud_end(from.session), make_ud_end(open_session()) };
	struct ibv_ah_attr address = address_of(&from);
	struct ibv_ah *to_one = make_ah(&from, address);

	address.grh.dgid = group_gid(1);
	address.dlid = GROUP_LID;

	struct ibv_send_wr *to_all =
		make_datagram(&from, 8, make_ah(&from, address), MULTICAST_QPN);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		assert_ok(rbk_qp_attach(members[i].qp, &address.grh.dgid, GROUP_LID));
		post_receive(&members[i], 1, 0, 256);
		post_receive(&members[i], 2, 0, 256);
	}
	post(&from, to_all);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		assert_int_equal(expect_success(members[i].qp->recv_cq).byte_len, GRH_BYTES + 8);

	assert_ok(rbk_qp_detach(members[0].qp, &address.grh.dgid, GROUP_LID));
	post(&from, to_all);
	post(&from, make_datagram(&from, 9, to_one, members[0].qp->qp_num));
	assert_int_equal(expect_success(members[0].qp->recv_cq).byte_len, GRH_BYTES + 9);
	assert_int_equal(expect_success(members[1].qp->recv_cq).byte_len, GRH_BYTES + 8);
}

TEST(on_a_direct_path_all_survives_a_crash_of_the_daemon, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct end a = make_ud_end(open_session()), b = make_ud_end(a.session);
	struct ibv_ah *ah = make_ah(&a, address_of(&b));
	union ibv_gid group = group_gid(1);
	struct ibv_qp_attr attr;

	assert_ok(rbk_qp_attach(a.qp, &group, GROUP_LID));
	assert_ok(rbk_qp_attach(b.qp, &group, GROUP_LID));
	broker_restart(broker, SIGKILL);
	expect_event(a.session, RBK_EVENT_RESTARTED);
	assert_datagram_arrives(&a, ah, &b);
	assert_ok(rbk_qp_attributes(a.qp, &attr, NULL));
	assert_int_equal(attr.qkey, QKEY);
	assert_int_equal(json_number(only_row("ahs"), "pid"), getpid());
	assert_ok(rbk_ah_destroy(ah));
	assert_ok(rbk_qp_detach(a.qp, &group, GROUP_LID));
	assert_ok(rbk_qp_destroy(a.qp));
	/* The kernel would refuse this if the daemon had forgotten the group. */
	assert_ok(rbk_qp_destroy(b.qp));
}

TEST(on_the_relay_a_handle_ends_with_the_daemon, NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct end end = make_ud_end(open_session());
	struct ibv_ah *old = make_ah(&end, address_of(&end));

	broker_restart(broker, SIGKILL);
	expect_event(end.session, RBK_EVENT_RESTARTED);

	struct end a = make_ud_end(end.session), b = make_ud_end(end.session);
	/* It may have the number of the old one. */
	struct ibv_ah *ah = make_ah(&a, address_of(&b));
	assert_refused(rbk_post_send_list(a.qp, make_datagram(&a, 8, old, b.qp->qp_num), NULL),
		       EINVAL, RBK_E_BAD_WORK_REQUEST, "restart");
	assert_ok(rbk_ah_destroy(old));
	assert_datagram_arrives(&a, ah, &b);
}
