/* What is particular to UD and UC QPs whose rings the daemon serves. */
#include <netinet/ip.h>

#include "lib/queue/relay.h"
#include "tests/integration/unreliable/datagram-helpers.h"

static struct ring_send *post_unseen(const struct end *from, struct ibv_send_wr *request)
{
	struct relay_queue *queue = &container_of(qp_of(from->qp), struct relay_qp, base)->send;

	daemon_pause(shared_daemon());
	post(from, request);
	return ring_slot(queue->ring, &queue->shape, queue->posted - 1);
}

TEST(a_wrong_handle_or_opcode_fails_the_sender_alone, NEEDS_RELAY)
{
	struct rbk_session *session = open_session();
	struct end to = make_ud_end(open_session());
	struct ibv_ah *foreign = make_ah(&to, address_of(&to));
	struct end first = make_ud_end(session);
	struct ibv_ah *own = make_ah(&first, address_of(&to));
	struct ibv_ah *gone = make_ah(&first, address_of(&to));
	const struct {
		uint32_t number;
		uint8_t opcode;
	} cases[] = {
		{ 0, IBV_WR_SEND },
		{ ah_of(foreign)->number, IBV_WR_SEND },
		{ ah_of(gone)->number, IBV_WR_SEND },
		{ ah_of(own)->number, IBV_WR_RDMA_WRITE },
	};

	assert_ok(rbk_ah_destroy(gone));
	make_ah(&first, address_of(&to));
	post_receive(&to, 9, 0, 256);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct end from = make_ud_end(session);
		struct ring_send *entry =
			post_unseen(&from, make_datagram(&from, 1, own, to.qp->qp_num));

		entry->datagram.ah = cases[i].number;
		entry->opcode = cases[i].opcode;
		daemon_resume(shared_daemon());
		expect_completion(from.qp->send_cq, IBV_WC_LOC_QP_OP_ERR);
	}
	post(&first, make_datagram(&first, 2, own, to.qp->qp_num));
	assert_int_equal(expect_success(to.qp->recv_cq).byte_len, GRH_BYTES + 2);
}

static void offer(const struct end *to, uint64_t id)
{
	struct ibv_sge sge = sge_at(to, 0, 256);
	struct ibv_recv_wr *bad, request = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	assert_int_equal(to->qp->srq ? ibv_post_srq_recv(to->qp->srq, &request, &bad)
				     : ibv_post_recv(to->qp, &request, &bad),
			 0);
}

struct delay {
	const struct daemon *daemon;
	const uint32_t *mark; /* of the slot that is about to be filled */
};

static void *resume_after_post(void *argument)
{
	const struct delay *delay = argument;

	wait_until(ring_load(delay->mark));
	/* Time for a post that does not wait to return. */
	usleep(20000);
	daemon_resume(delay->daemon);
	return NULL;
}

/* The sender stands for another host, which hears of the receive by other means. */
TEST(the_device_has_a_receive_once_its_post_returns, NEEDS_RELAY | NEEDS_VERBS)
{
	struct end from = make_ud_end(open_session());
	struct ibv_ah *ah = make_ah(&from, address_of(&from));
	struct daemon *receiver = start_daemon();
	struct rbk_session *session = open_session(.dir = receiver->dir);
	struct ibv_srq *srq;

	assert_ok(rbk_srq_create(session, NULL, &srq));

	const struct end ends[] = { make_ud_end(session), make_ud_end(session, .srq = srq) };
	for (uint64_t turn = 0; turn < ARRAY_SIZE(ends); turn++) {
		const struct end *to = &ends[turn];
		struct relay_queue *queue =
			to->qp->srq ? &relay_srq_of(srq_of(srq))->queue
				    : &container_of(qp_of(to->qp), struct relay_qp, base)->recv;
		struct delay delay = { receiver, ring_slot(queue->ring, &queue->shape, 0) };
		pthread_t thread;

		daemon_pause(receiver);
		assert_int_equal(pthread_create(&thread, NULL, resume_after_post, &delay), 0);
		offer(to, turn);
		assert_int_equal(ring_load(&queue->receipt->taken), 1);
		assert_int_equal(pthread_join(thread, NULL), 0);
		daemon_pause(receiver);
		post(&from, make_datagram(&from, 8, ah, to->qp->qp_num));
		expect_success(from.qp->send_cq);
		daemon_resume(receiver);
		assert_int_equal(expect_success(to->qp->recv_cq).wr_id, turn);
	}
}

/* It fails if this process is slower than the device is patient. */
static bool late_receive_gets_its_datagram(const struct end *from, struct ibv_ah *ah)
{
	struct end to = make_ud_end(from->session);
	struct ibv_wc wc;

	post_receive(&to, 1, 0, 256);
	post_unseen(from, make_datagram(from, 8, ah, to.qp->qp_num));
	post(from, make_datagram(from, 8, ah, to.qp->qp_num));
	daemon_resume(shared_daemon());
	expect_success(to.qp->recv_cq);
	wait_until(ring_load(&container_of(qp_of(from->qp), struct relay_qp, base)->ring->asleep));
	post_receive(&to, 2, 0, 256);
	expect_success(from->qp->send_cq);
	expect_success(from->qp->send_cq);

	bool landed = ibv_poll_cq(to.qp->recv_cq, 1, &wc) == 1;
	assert_ok(rbk_qp_destroy(to.qp));
	assert_ok(rbk_region_release(to.mr));
	return landed;
}

TEST(local_waits_a_little_for_a_receiver_that_has_kept_up, NEEDS_LOCAL)
{
	struct end from = make_ud_end(open_session()), to = make_ud_end(open_session());
	struct ibv_ah *ah = make_ah(&from, address_of(&from));

	wait_until(late_receive_gets_its_datagram(&from, ah));

	/* But not for ever. */
	assert_datagram_arrives(&from, ah, &to);
	post(&from, make_datagram(&from, 8, ah, to.qp->qp_num));
	expect_success(from.qp->send_cq);
	assert_datagram_arrives(&from, ah, &to);
}

static uint16_t sum_of(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	return (uint16_t)(sum % UINT16_MAX);
}

TEST(local_writes_a_route_header_of_either_family, NEEDS_LOCAL)
{
	struct end from = make_ud_end(open_session()), to = make_ud_end(open_session());
	struct ibv_ah_attr address = { .grh = { .hop_limit = 9, .traffic_class = 0x28 },
				       .is_global = 1,
				       .port_num = 1 };
	const struct ibv_grh *ipv6 = (void *)to.bytes;
	const struct iphdr *ipv4 = (void *)(to.bytes + 20);
	struct ibv_gid_entry entry;

	assert_ok(rbk_device_gid(from.session, NULL, 0, &entry));
	address.grh.dgid = entry.gid;
	assert_datagram_arrives(&from, make_ah(&from, address), &to);
	assert_int_equal(ntohl(ipv6->version_tclass_flow), 0x62800000);
	assert_true(ipv6->next_hdr == IPPROTO_UDP && ipv6->hop_limit == 9);
	assert_memory_equal(&ipv6->sgid, &entry.gid, sizeof(entry.gid));
	assert_memory_equal(&ipv6->dgid, &entry.gid, sizeof(entry.gid));

	assert_ok(rbk_device_gid(from.session, NULL, ++address.grh.sgid_index, &entry));
	address.grh.dgid = entry.gid;
	assert_datagram_arrives(&from, make_ah(&from, address), &to);
	assert_true(is_zero(to.bytes, 20) && ipv4->version == 4 && ipv4->ihl == 5);
	assert_true(ipv4->protocol == IPPROTO_UDP && ipv4->ttl == 9 && ipv4->tos == 0x28);
	assert_true(ipv4->saddr == htonl(INADDR_LOOPBACK) && ipv4->daddr == ipv4->saddr);
	assert_int_equal(sum_of(to.bytes + 20, 20), 0);
}

TEST(a_group_on_local_is_full_at_56_qps, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 1);
	union ibv_gid group = group_gid(56);
	struct ibv_qp *qps[57];

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		qps[i] = make_qp(session, .type = IBV_QPT_UD, .send_cq = cq);
	for (size_t i = 0; i < 56; i++)
		assert_ok(rbk_qp_attach(qps[i], &group, GROUP_LID));
	assert_refused(rbk_qp_attach(qps[56], &group, GROUP_LID), ENOSPC, RBK_E_DEVICE_FULL,
		       "as many QPs");
	assert_ok(rbk_qp_destroy(qps[0]));
	assert_ok(rbk_qp_attach(qps[56], &group, GROUP_LID));
}
