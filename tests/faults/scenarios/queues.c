/* Queues, address handles and multicast groups, and connecting QPs by hand. */
#include "tests/faults/sweep.h"

static void create_cq(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, CREATE_CQ, create_cq,
				      MESSAGE(CreateCq, create_cq, .entries = 4));

	if (!reply)
		return;
	trial->cq = reply->cq->id;
	/* Only rxe's ring is mapped from the context, and has no fd. */
	assert_int_equal(trial->client.raw->fds.count,
			 test_datapath() == RBK_DATAPATH_DIRECT && driver_is("rxe") ? 1 : 2);
}

static void cq_takes_a_qp(struct trial *trial)
{
	ask_for_qp(trial);
}

static void destroy_cq(struct trial *trial)
{
	ASK(&trial->client, DESTROY_CQ, destroy_cq, TARGET(trial->cq));
}

static void resize_cq(struct trial *trial)
{
	trial->reply = ASK(&trial->client, RESIZE_CQ, resize_cq,
			   MESSAGE(ResizeCq, resize_cq, .cq = trial->cq, .entries = 300));
}

static void cq_has_grown(struct trial *trial)
{
	assert_true(trial->reply->resized_cq->entries >= 300);
}

static void create_channel(struct trial *trial)
{
	trial->reply = ASK(&trial->client, CREATE_CHANNEL, create_channel,
			   MESSAGE(CreateChannel, create_channel));
	if (trial->reply)
		assert_int_equal(trial->client.raw->fds.count, 1);
}

static void destroy_channel(struct trial *trial)
{
	ASK(&trial->client, DESTROY_CHANNEL, destroy_channel, TARGET(trial->reply->channel->id));
}

static void with_channel(struct trial *trial)
{
	with_device(trial);
	create_channel(trial);
}

static void create_cq_on_channel(struct trial *trial)
{
	Rbk__CreateCq *wire =
		MESSAGE(CreateCq, create_cq, .entries = 4, .channel = trial->reply->channel->id);
	const Rbk__Reply *reply =
		party_ask(&trial->client, REQUEST(CREATE_CQ, create_cq, wire), trial->channel_fd);

	if (reply)
		trial->cq = reply->cq->id;
}

static void with_channel_and_its_fd(struct trial *trial)
{
	with_channel(trial);
	trial->channel_fd = take_fd(&trial->client.raw->fds.fd[--trial->client.raw->fds.count]);
}

static void close_channel_fd(struct trial *trial)
{
	close(trial->channel_fd);
}

static void create_qp(struct trial *trial)
{
	const Rbk__Reply *reply = ask_for_qp(trial);

	if (reply)
		trial->qp = reply->qp->id;
}

static void qp_is_in_init(struct trial *trial)
{
	assert_qp_state(trial, trial->qp, IBV_QPS_INIT);
}

static void with_qp(struct trial *trial)
{
	with_cq(trial);
	create_qp(trial);
}

static void destroy_qp(struct trial *trial)
{
	ASK(&trial->client, DESTROY_QP, destroy_qp, TARGET(trial->qp));
}

static void query_qp(struct trial *trial)
{
	trial->reply = ASK(&trial->client, QUERY_QP, query_qp, TARGET(trial->qp));
}

static void reply_says_init(struct trial *trial)
{
	assert_int_equal(trial->reply->qp_info->state, IBV_QPS_INIT);
}

static void pair_qps(struct trial *trial)
{
	ASK(&trial->client, PAIR_QPS, pair_qps,
	    MESSAGE(PairQps, pair_qps, .a = trial->qp, .b = trial->peer_qp));
}

static void qp_is_ready(struct trial *trial)
{
	assert_qp_state(trial, trial->qp, IBV_QPS_RTS);
}

static void both_are_ready(struct trial *trial)
{
	qp_is_ready(trial);
	assert_qp_state(trial, trial->peer_qp, IBV_QPS_RTS);
}

static void get_endpoint(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, GET_ENDPOINT, get_endpoint,
				      MESSAGE(GetEndpoint, get_endpoint, .qp = trial->qp));

	if (reply)
		trial->endpoint = reply->endpoint;
}

static void endpoint_is_whole(struct trial *trial)
{
	assert_false(is_zero(trial->endpoint->gid.data, trial->endpoint->gid.len));
	assert_int_not_equal(trial->endpoint->mtu, 0);
}

static void with_endpoint(struct trial *trial)
{
	with_qp(trial);
	get_endpoint(trial);
}

/* The QP is its own peer. */
static void connect_endpoint(struct trial *trial)
{
	ASK(&trial->client, CONNECT_ENDPOINT, connect_endpoint,
	    MESSAGE(ConnectEndpoint, connect_endpoint, .qp = trial->qp, .peer = trial->endpoint));
}

/* On iWARP there is no way back to RESET. */
static enum ibv_qp_state stopped_state(void)
{
	return device_is_iwarp() ? IBV_QPS_ERR : IBV_QPS_RESET;
}

static void stop_qp(struct trial *trial)
{
	trial->reply = ASK(&trial->client, MODIFY_QP, modify_qp,
			   MESSAGE(ModifyQp, modify_qp, .qp = trial->qp, .mask = IBV_QP_STATE,
				   .qp_state = stopped_state()));
}

static void qp_has_stopped(struct trial *trial)
{
	assert_int_equal(trial->reply->qp_info->state, stopped_state());
	assert_qp_state(trial, trial->qp, stopped_state());
}

static void with_peer_and_region(struct trial *trial)
{
	with_paired_qps(trial);
	with_region(trial);
}

static void check_access(struct trial *trial)
{
	ASK(&trial->client, CHECK_ACCESS, check_access,
	    MESSAGE(CheckAccess, check_access, .qp = trial->qp, .right = IBV_ACCESS_REMOTE_WRITE,
		    .address = trial->region->address, .length = 8,
		    .rkey = trial->region->keys->rkey));
}

static void ask_for_grant(struct trial *trial, uint32_t slot)
{
	trial->reply = ASK(&trial->client, GRANT_KEY, grant_key,
			   MESSAGE(GrantKey, grant_key, .qp = trial->qp, .remote = true,
				   .slot = slot, .key = trial->region->keys->rkey));
}

void grant_key(struct trial *trial)
{
	ask_for_grant(trial, 0);
}

/* A fault may leave the key to the relay, which is no error. It must not do so for good. */
void key_is_granted(struct trial *trial)
{
	if (trial->reply->body_case != RBK__REPLY__BODY_GRANT)
		ask_for_grant(trial, 1);
	assert_reply(trial->reply, GRANT);
	/* So that the daemon knows the fds to be read, and keeps no watch on the socket. */
	ASK(&trial->client, PING, ping, EMPTY);
}

static void with_grant(struct trial *trial)
{
	with_peer_and_region(trial);
	grant_key(trial);
	key_is_granted(trial);
}

static void release_region(struct trial *trial)
{
	ASK(&trial->client, RELEASE_REGION, release_region, TARGET(trial->region->hold));
}

static void create_srq(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, CREATE_SRQ, create_srq,
				      MESSAGE(CreateSrq, create_srq, .depth = 4, .sge = 1));

	if (reply)
		trial->object = reply->srq->id;
}

static void with_srq(struct trial *trial)
{
	with_pd(trial);
	create_srq(trial);
}

static void destroy_srq(struct trial *trial)
{
	ASK(&trial->client, DESTROY_SRQ, destroy_srq, TARGET(trial->object));
}

static void arm_srq(struct trial *trial)
{
	ASK(&trial->client, ARM_SRQ, arm_srq,
	    MESSAGE(ArmSrq, arm_srq, .srq = trial->object, .limit = 2));
}

static void query_srq(struct trial *trial)
{
	trial->reply = ASK(&trial->client, QUERY_SRQ, query_srq, TARGET(trial->object));
}

static void srq_is_armed(struct trial *trial)
{
	query_srq(trial);
	assert_int_equal(trial->reply->srq_info->limit, 2);
}

static void create_ah(struct trial *trial)
{
	Rbk__AddressVector *address =
		MESSAGE(AddressVector, address_vector, .is_global = 1, .dgid = trial->endpoint->gid,
			.dlid = trial->endpoint->lid, .hop_limit = 1,
			.sgid_index = trial->reply->qp_info->gid_index,
			.port_num = trial->reply->qp_info->attributes->port_num);
	const Rbk__Reply *reply = ASK(&trial->client, CREATE_AH, create_ah,
				      MESSAGE(CreateAh, create_ah, .address = address));

	if (reply)
		trial->object = reply->ah->id;
}

/* That of a QP which is its own peer. */
static void with_address(struct trial *trial)
{
	with_endpoint(trial);
	connect_endpoint(trial);
	query_qp(trial);
}

static void with_ah(struct trial *trial)
{
	with_address(trial);
	create_ah(trial);
}

static void destroy_ah(struct trial *trial)
{
	ASK(&trial->client, DESTROY_AH, destroy_ah, TARGET(trial->object));
}

static uint64_t create_qp_of(struct trial *trial, enum ibv_qp_type type, uint64_t srq)
{
	Rbk__CreateQp *create =
		MESSAGE(CreateQp, create_qp, .send_cq = trial->cq, .recv_cq = trial->cq,
			.type = type, .srq = srq,
			.caps = MESSAGE(QpCaps, qp_caps, .send_depth = 1, .recv_depth = !srq,
					.send_sge = 1, .recv_sge = !srq));
	const Rbk__Reply *reply = ASK(&trial->client, CREATE_QP, create_qp, create);

	return reply ? reply->qp->id : 0;
}

static void create_ud_qp(struct trial *trial)
{
	trial->qp = create_qp_of(trial, IBV_QPT_UD, 0);
}

static void with_ud_qp(struct trial *trial)
{
	with_cq(trial);
	create_ud_qp(trial);
}

static void create_uc_qp(struct trial *trial)
{
	trial->qp = create_qp_of(trial, IBV_QPT_UC, 0);
}

static void with_uc_qps(struct trial *trial)
{
	with_cq(trial);
	create_uc_qp(trial);
	trial->peer_qp = create_qp_of(trial, IBV_QPT_UC, 0);
}

static void with_cq_and_srq(struct trial *trial)
{
	with_cq(trial);
	create_srq(trial);
}

static void create_qp_on_srq(struct trial *trial)
{
	trial->qp = create_qp_of(trial, IBV_QPT_RC, trial->object);
}

static void with_qp_on_srq(struct trial *trial)
{
	with_cq_and_srq(trial);
	create_qp_on_srq(trial);
}

static uint8_t group[16] = { 0xff, 0x0e, [15] = 1 };

#define MEMBERSHIP(trial)                                                                          \
	MESSAGE(Membership, membership, .qp = (trial)->qp, .gid = { sizeof(group), group },        \
		.lid = 0xc001)

static void attach_qp(struct trial *trial)
{
	ASK(&trial->client, ATTACH_QP, attach_qp, MEMBERSHIP(trial));
}

static void with_membership(struct trial *trial)
{
	with_ud_qp(trial);
	attach_qp(trial);
}

static void detach_qp(struct trial *trial)
{
	ASK(&trial->client, DETACH_QP, detach_qp, MEMBERSHIP(trial));
}

void with_every_queue(struct trial *trial)
{
	if (test_offers() & NEEDS_LOCAL)
		with_grant(trial);
	with_channel_and_its_fd(trial);
	create_cq_on_channel(trial);
	close_channel_fd(trial);
	create_srq(trial);
	create_qp_on_srq(trial);
	if (device_is_iwarp())
		return;
	create_uc_qp(trial);
	with_ah(trial);
	create_ud_qp(trial);
	attach_qp(trial);
}

const struct scenario queue_scenarios[] = {
	{ "create_cq", KIND(CREATE_CQ), with_device, create_cq, cq_takes_a_qp, ON_DEVICE },
	{ "create_cq for a full socket", KIND(CREATE_CQ), with_device, create_cq, NULL, CONGESTED },
	{ "destroy_cq", KIND(DESTROY_CQ), with_cq, destroy_cq },
	{ "resize_cq", KIND(RESIZE_CQ), with_cq, resize_cq, cq_has_grown, RESIZES },
	{ "create_channel", KIND(CREATE_CHANNEL), with_device, create_channel, destroy_channel,
	  ON_DEVICE },
	{ "create_cq on a channel", KIND(CREATE_CQ), with_channel_and_its_fd, create_cq_on_channel,
	  cq_takes_a_qp, .clean_up = close_channel_fd },
	{ "destroy_channel", KIND(DESTROY_CHANNEL), with_channel, destroy_channel },
	{ "create_qp", KIND(CREATE_QP), with_cq, create_qp, qp_is_in_init, ON_DEVICE },
	{ "destroy_qp", KIND(DESTROY_QP), with_qp, destroy_qp, NULL, ON_DEVICE },
	{ "query_qp", KIND(QUERY_QP), with_qp, query_qp, reply_says_init, ON_DEVICE },
	{ "pair_qps", KIND(PAIR_QPS), with_qps, pair_qps, both_are_ready, SPENDS | NOT_IWARP },
	{ "get_endpoint", KIND(GET_ENDPOINT), with_qp, get_endpoint, endpoint_is_whole,
	  ON_DEVICE | NOT_IWARP },
	{ "connect_endpoint", KIND(CONNECT_ENDPOINT), with_endpoint, connect_endpoint, qp_is_ready,
	  ON_DEVICE | SPENDS | NOT_IWARP },
	{ "modify_qp", KIND(MODIFY_QP), with_qp, stop_qp, qp_has_stopped, ON_DEVICE },
	{ "check_access", KIND(CHECK_ACCESS), with_peer_and_region, check_access, NULL, NOT_IWARP },
	{ "grant_key", KIND(GRANT_KEY), with_peer_and_region, grant_key, key_is_granted,
	  ONLY_LOCAL },
	{ "release a region that is granted", KIND(RELEASE_REGION), with_grant, release_region,
	  NULL, ONLY_LOCAL | FULL_ONLY },
	{ "destroy a QP that has a grant", KIND(DESTROY_QP), with_grant, destroy_qp, NULL,
	  ONLY_LOCAL | FULL_ONLY },
	{ "create_srq", KIND(CREATE_SRQ), with_pd, create_srq, destroy_srq, ON_DEVICE },
	{ "destroy_srq", KIND(DESTROY_SRQ), with_srq, destroy_srq },
	{ "arm_srq", KIND(ARM_SRQ), with_srq, arm_srq, srq_is_armed },
	{ "query_srq", KIND(QUERY_SRQ), with_srq, query_srq },
	{ "create_ah", KIND(CREATE_AH), with_address, create_ah, destroy_ah, ON_DEVICE | WITH_UD },
	{ "destroy_ah", KIND(DESTROY_AH), with_ah, destroy_ah, NULL, WITH_UD },
	{ "attach_qp", KIND(ATTACH_QP), with_ud_qp, attach_qp, detach_qp, ON_DEVICE | WITH_UD },
	{ "detach_qp", KIND(DETACH_QP), with_membership, detach_qp, NULL, ON_DEVICE | WITH_UD },
	{ "create a UD QP", KIND(CREATE_QP), with_cq, create_ud_qp, qp_is_in_init,
	  WITH_UD | FULL_ONLY },
	{ "create a UC QP", KIND(CREATE_QP), with_cq, create_uc_qp, qp_is_in_init,
	  WITH_UD | FULL_ONLY },
	{ "pair UC QPs", KIND(PAIR_QPS), with_uc_qps, pair_qps, both_are_ready,
	  SPENDS | WITH_UD | FULL_ONLY },
	{ "create a QP on an SRQ", KIND(CREATE_QP), with_cq_and_srq, create_qp_on_srq,
	  qp_is_in_init, FULL_ONLY },
	{ "destroy a QP on an SRQ", KIND(DESTROY_QP), with_qp_on_srq, destroy_qp, NULL, FULL_ONLY },
	{ "destroy a QP in a group", KIND(DESTROY_QP), with_membership, destroy_qp, NULL,
	  WITH_UD | FULL_ONLY },
	{ NULL },
};
