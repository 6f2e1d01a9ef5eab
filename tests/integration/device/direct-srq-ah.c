/* What is particular to SRQs and address handles on the direct paths. */
#include <netinet/in.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <signal.h>

#include "tests/integration/device/direct-helpers.h"
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/unreliable/datagram-helpers.h"
#include "tests/support/broker.h"

#define MULTICAST_QPN 0xffffff

static struct ibv_srq *new_srq(struct rbk_session *session, uint32_t depth)
{
	struct ibv_srq *srq;

	assert_ok(rbk_srq_create(session, RBK_OPTS(rbk_srq_opts, .depth = depth), &srq));
	return srq;
}

static int post_shared(struct ibv_srq *srq, const struct end *end, uint64_t wr_id)
{
	struct ibv_sge sge = sge_at(end, END_BYTES / 2, END_BYTES / 2);
	struct ibv_recv_wr wr = { wr_id, NULL, &sge, 1 }, *bad;

	return ibv_post_srq_recv(srq, &wr, &bad);
}

static int count_handles(struct ibv_pd *pd, uint16_t object)
{
	CLEANUP(close_fd) int fd = copy_context_fd(pd);
	uint32_t handles[8];

	return uverbs_list_handles(fd, driver_is("rxe") ? RDMA_DRIVER_RXE : RDMA_DRIVER_MLX5,
				   object, handles, ARRAY_SIZE(handles));
}

static void destroy_in_secret(struct ibv_srq *srq, struct ibv_ah *ah)
{
	struct ib_uverbs_destroy_srq srq_in = { .srq_handle = srq->handle };
	struct ib_uverbs_destroy_ah ah_in = { .ah_handle = ah->handle };
	struct ib_uverbs_destroy_srq_resp out;

	command(srq->pd, DESTROY_SRQ, UVERBS_IN(srq_in), UVERBS_OUT(out));
	command(srq->pd, DESTROY_AH, UVERBS_IN(ah_in));
}

TEST(stale_handles_do_not_reach_the_objects_that_now_have_them, NEEDS_DIRECT)
{
	struct rbk_session *session = open_session();
	struct end end = make_ud_end(session);
	struct ibv_ah_attr address = address_of(&end);
	struct ibv_srq *stale = new_srq(session, 3);
	struct ibv_ah *stale_ah = make_ah(&end, address);
	struct ibv_qp *qp;

	destroy_in_secret(stale, stale_ah);

	struct ibv_srq *heir = new_srq(session, 3);
	struct ibv_ah *heir_ah = make_ah(&end, address);
	assert_int_equal(heir->handle, stale->handle);
	assert_int_equal(heir_ah->handle, stale_ah->handle);
	assert_refused(
		rbk_srq_modify(stale, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT), EIO,
		RBK_E_DEVICE_FAILURE);
	assert_refused(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .srq = stale), &qp), EIO,
		       RBK_E_DEVICE_FAILURE);
	assert_ok(rbk_srq_destroy(stale));
	assert_ok(rbk_ah_destroy(stale_ah));
	destroy_in_secret(heir, heir_ah);
}

TEST(a_new_daemon_destroys_only_what_has_no_record_and_datagrams_cross_the_gap, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_srq *srq = new_srq(session, 3);
	struct end end = make_ud_end(session, .srq = srq);
	struct ibv_ah *ah = make_ah(&end, address_of(&end));
	const struct ibv_global_route *route = &ah_of(ah)->attr.grh;
	struct ib_uverbs_create_ah in = {
		.pd_handle = srq->pd->handle,
		.attr = { .grh.sgid_index = route->sgid_index, .is_global = 1, .port_num = 1 }
	};
	struct ib_uverbs_create_ah_resp out;
	struct mlx5_ib_create_ah_resp either_drivers;

	memcpy(in.attr.grh.dgid, route->dgid.raw, sizeof(in.attr.grh.dgid));
	command(srq->pd, CREATE_AH, UVERBS_IN(in), UVERBS_OUT(out),
		UVERBS_DRIVER_OUT(either_drivers));
	assert_int_equal(count_handles(srq->pd, UVERBS_OBJECT_AH), 2);

	broker_end(broker, SIGKILL);
	fill_pattern(end.bytes, 100, 1);
	assert_int_equal(post_shared(srq, &end, 5), 0);
	post(&end, make_datagram(&end, 100, ah, end.qp->qp_num));
	wait_until(!memcmp(end.bytes, end.bytes + END_BYTES / 2 + GRH_BYTES, 100));
	broker_start(broker);
	expect_event(session, RBK_EVENT_RESTARTED);
	assert_int_equal(count_handles(srq->pd, UVERBS_OBJECT_AH), 1);
	assert_int_equal(count_handles(srq->pd, UVERBS_OBJECT_SRQ), 1);

	assert_ok(rbk_qp_destroy(end.qp));
	assert_ok(rbk_ah_destroy(ah));
	assert_int_equal(count_handles(srq->pd, UVERBS_OBJECT_AH), 0);
	assert_ok(rbk_srq_destroy(srq));
	assert_int_equal(count_handles(end.mr->pd, UVERBS_OBJECT_SRQ), 0);
}

TEST(destroying_queues_that_have_no_record_closes_no_other_fd, NEEDS_DIRECT)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct ibv_pd *pd = make_region(session, 4096, 0)->pd;
	CLEANUP(close_fd) int record = broker_record(broker);
	static char earlier[16 * KIB];

	assert_sys(pread(record, earlier, sizeof(earlier), 0));
	make_ud_end(session, .srq = new_srq(session, 3));
	broker_end(broker, SIGKILL);
	assert_sys(pwrite(record, earlier, sizeof(earlier), 0));
	broker_start(broker);
	expect_event(session, RBK_EVENT_RESTARTED);
	assert_int_equal(count_handles(pd, UVERBS_OBJECT_QP), 0);
	assert_int_equal(count_handles(pd, UVERBS_OBJECT_SRQ), 0);
	assert_int_equal(count_handles(pd, UVERBS_OBJECT_CQ), 0);
	assert_string_equal(realpath(format("/proc/%d/fd/0", broker->daemon->process->pid), earlier)
				    ?: "closed",
			    "/dev/null");
}

/* Attaching tells only the device. rdma_cm has the host's IP stack join the group, and here a
 * socket does. */
static void join_by_igmp(const union ibv_gid *group, const union ibv_gid *own)
{
	struct ip_mreq request;

	memcpy(&request.imr_multiaddr, &group->raw[12], sizeof(struct in_addr));
	memcpy(&request.imr_interface, &own->raw[12], sizeof(struct in_addr));
	assert_sys(setsockopt(assert_sys(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), IPPROTO_IP,
			      IP_ADD_MEMBERSHIP, &request, sizeof(request)));
}

TEST(a_qp_gets_a_groups_datagrams_while_it_is_attached, NEEDS_VERBS | NEEDS_GUEST)
{
	static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
	struct end from = make_ud_end(open_session());
	struct end members[] = { make_ud_end(from.session), make_ud_end(from.session) };
	struct ibv_ah_attr address = address_of(&from);
	struct ibv_ah *to_one = make_ah(&from, address);

	join_by_igmp(&group, &address.grh.dgid);
	address.grh.dgid = group;

	struct ibv_send_wr *to_all =
		make_datagram(&from, 8, make_ah(&from, address), MULTICAST_QPN);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		assert_ok(rbk_qp_attach(members[i].qp, &group, GROUP_LID));
		post_receive(&members[i], 1, 0, 256);
		post_receive(&members[i], 2, 0, 256);
	}
	post(&from, to_all);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		assert_int_equal(expect_success(members[i].qp->recv_cq).byte_len, GRH_BYTES + 8);
	assert_ok(rbk_qp_detach(members[0].qp, &group, GROUP_LID));
	post(&from, to_all);
	assert_int_equal(expect_success(members[1].qp->recv_cq).byte_len, GRH_BYTES + 8);
	post(&from, make_datagram(&from, 9, to_one, members[0].qp->qp_num));
	assert_int_equal(expect_success(members[0].qp->recv_cq).byte_len, GRH_BYTES + 9);
}

TEST(on_mlx5_dropped_completions_give_their_slots_back_to_the_srq, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct rbk_session *session = open_session();
	struct ibv_srq *srq = new_srq(session, 3);

	for (int round = 0; round < 3; round++) {
		struct end end = make_ud_end(session, .srq = srq);
		struct ibv_ah *ah = make_ah(&end, address_of(&end));

		for (uint64_t id = 0; id < 3; id++) {
			assert_int_equal(post_shared(srq, &end, id), 0);
			post(&end, make_datagram(&end, 8, ah, end.qp->qp_num));
		}
		wait_until(completions_written(end.qp->recv_cq) == 6);
		assert_int_equal(post_shared(srq, &end, 3), ENOMEM);
		if (round % 2)
			assert_ok(rbk_qp_destroy(end.qp));
		else
			assert_ok(rbk_qp_modify(end.qp,
						&(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
						IBV_QP_STATE, NULL));
	}
}

/* 220 bytes inline make a write of four blocks, and a datagram of five. */
TEST(on_mlx5_the_deepest_queue_allows_for_a_datagrams_address, NEEDS_DIRECT)
{
	require_driver("mlx5");

	struct rbk_session *session = open_session();
	struct rbk_qp_opts *opts = RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UD, .max_inline = 220,
					    .send_depth = device_info(session).max_queue_depth);
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(session, opts, &qp), EINVAL, RBK_E_DEVICE_LIMIT, "inline");
	opts->send_depth = (uint32_t)rbk_last_error()->limit;
	assert_ok(rbk_qp_create(session, opts, &qp));
	opts->type = IBV_QPT_RC;
	opts->send_depth++;
	assert_ok(rbk_qp_create(session, opts, &qp));
}
