/* A client that breaks the wire protocol gets a clear error, and disturbs nobody else. */
#include <fcntl.h>

#include "tests/support/support.h"

#define PING_REQUEST REQUEST(PING, ping, EMPTY)

static void assert_undisturbed(void *argument)
{
	struct pair *pair = argument;

	assert_int_equal(qp_info(pair->a.qp).state, IBV_QPS_RTS);
	make_region(pair->a.session, 4096, ACCESS_ALL);
	assert_data_moves(pair);
}

/* Another client of the same domain, which must still work at the end of the test. */
static struct pair *add_bystander(void)
{
	struct pair *pair = allocate(sizeof(*pair));

	*pair = make_pair(NULL);
	defer(assert_undisturbed, pair);
	return pair;
}

static struct raw *open_beside_bystander(void)
{
	add_bystander();
	return raw_open(NULL, WIRE_BROKER_SOCKET);
}

TEST(a_truncated_message_is_refused)
{
	struct raw *raw = open_beside_bystander();
	Rbk__Request *request = REQUEST(CREATE_REGION, create_region,
					MESSAGE(CreateRegion, create_region, .length = 4096));
	uint8_t bytes[64];

	request->id = 9;
	raw_send_bytes(raw, bytes, rbk__request__pack(request, bytes) - 1, NULL);
	assert_error_reply(raw_receive(raw), RBK_E_BAD_MESSAGE);
}

TEST(an_oversized_message_is_refused)
{
	struct raw *raw = open_beside_bystander();

	raw_send_bytes(raw, allocate(WIRE_MESSAGE_MAX + 1), WIRE_MESSAGE_MAX + 1, NULL);
	assert_error_reply(raw_receive(raw), RBK_E_BAD_MESSAGE);
}

TEST(an_empty_packet_ends_the_session)
{
	struct raw *raw = open_beside_bystander();

	raw_send_bytes(raw, "", 0, NULL);
	assert_null(raw_receive(raw));
}

TEST(an_unknown_request_is_unsupported_and_the_session_goes_on)
{
	struct raw *raw = open_beside_bystander();
	const uint8_t id_77_with_field_2000[] = { 0x08, 77, 0x82, 0x7d, 0x00 };

	raw_send_bytes(raw, id_77_with_field_2000, sizeof(id_77_with_field_2000), NULL);

	Rbk__Reply *reply = raw_receive(raw);
	assert_error_reply(reply, RBK_E_UNSUPPORTED);
	assert_int_equal(reply->id, 77);
	assert_reply(raw_call(raw, PING_REQUEST), DONE);
}

TEST(fds_where_none_belong_are_refused_and_closed)
{
	struct raw *raw = open_beside_bystander();
	int ends[2];
	char byte;

	assert_sys(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
	raw_send(raw, PING_REQUEST, &(struct wire_fds){ 2, { ends[1], ends[1] } });
	close(ends[1]);
	assert_error_reply(raw_receive(raw), RBK_E_BAD_MESSAGE, "fd");
	wait_until(read(ends[0], &byte, 1) == 0);
}

TEST(a_wrong_version_is_refused_with_the_right_one)
{
	add_bystander();

	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = 999);
	Rbk__Reply *reply = raw_call(raw, REQUEST(HELLO, hello, hello));

	assert_error_reply(reply, RBK_E_VERSION, "999");
	assert_int_equal(assert_reply(reply, ERROR)->error->limit, WIRE_VERSION);
}

TEST(a_request_before_hello_is_refused)
{
	add_bystander();

	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 4096);

	assert_error_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, create)),
			   RBK_E_BAD_MESSAGE, "hello");
}

TEST(a_second_hello_is_refused)
{
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);

	assert_error_reply(raw_call(open_beside_bystander(), REQUEST(HELLO, hello, hello)),
			   RBK_E_BAD_MESSAGE, "hello");
}

TEST(every_request_with_its_fields_left_out_gets_an_answer)
{
	const ProtobufCMessageDescriptor *requests = &rbk__request__descriptor;

	add_bystander();
	for (unsigned i = 0; i < requests->n_fields; i++) {
		uint32_t tag = requests->fields[i].id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
		uint8_t bytes[] = { 0x08, 5, (uint8_t)(tag | 0x80), (uint8_t)(tag >> 7), 0 };

		if (requests->fields[i].type != PROTOBUF_C_TYPE_MESSAGE)
			continue;

		struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
		raw_send_bytes(raw, bytes, sizeof(bytes), NULL);

		Rbk__Reply *reply = raw_receive(raw);
		if (!reply || reply->id != 5 ||
		    (reply->body_case == RBK__REPLY__BODY_ERROR &&
		     reply->error->code == RBK_E_INTERNAL))
			fail_test("an empty %s gets no clear answer", requests->fields[i].name);
		raw_close(raw);
	}
}

struct ids {
	uint64_t hold;
	uint64_t cq;
	uint64_t qp;
	uint64_t listener;
};

static Rbk__Request *create_qp_request(uint64_t cq)
{
	Rbk__Request *request = allocate(sizeof(*request));
	Rbk__CreateQp *create = allocate(sizeof(*create));
	Rbk__QpCaps *caps = allocate(sizeof(*caps));

	*caps = *MESSAGE(QpCaps, qp_caps, .send_depth = 4, .recv_depth = 4, .send_sge = 1,
			 .recv_sge = 1);
	*create = *MESSAGE(CreateQp, create_qp, .send_cq = cq, .recv_cq = cq, .caps = caps);
	*request = *REQUEST(CREATE_QP, create_qp, create);
	return request;
}

static struct ids make_objects(struct raw *raw)
{
	uint8_t loopback[] = { 127, 0, 0, 1 };
	Rbk__Address *address = MESSAGE(Address, address, .ip = { sizeof(loopback), loopback });
	Rbk__Listen *listen = MESSAGE(Listen, listen, .address = address);
	Rbk__CreateRegion *region = MESSAGE(CreateRegion, create_region, .length = 4096);
	Rbk__CreateCq *cq = MESSAGE(CreateCq, create_cq, .entries = 8);
	Rbk__Reply *reply;
	struct ids ids;

	reply = raw_call(raw, REQUEST(CREATE_REGION, create_region, region));
	ids.hold = assert_reply(reply, REGION)->region->hold;
	ids.cq = assert_reply(raw_call(raw, REQUEST(CREATE_CQ, create_cq, cq)), CQ)->cq->id;
	ids.qp = assert_reply(raw_call(raw, create_qp_request(ids.cq)), QP)->qp->id;
	reply = raw_call(raw, REQUEST(LISTEN, listen, listen));
	ids.listener = assert_reply(reply, LISTENER)->listener->id;
	return ids;
}

static void assert_ids_refused(struct raw *raw, const struct ids *ids)
{
	uint64_t own_qp = make_objects(raw).qp;
	/* On iWARP a pair is refused as soon as its first QP is found. */
	uint64_t first_qp = device_is_iwarp() ? ids->qp : own_qp;
	Rbk__Request *requests[] = {
		REQUEST(GET_REGION_FD, get_region_fd, TARGET(ids->hold)),
		REQUEST(FIND_FILE, find_file,
			MESSAGE(FindFile, find_file, .hold = ids->hold, .room = 1)),
		REQUEST(MARK_FILE, mark_file,
			MESSAGE(MarkFile, mark_file, .hold = ids->hold, .room = 1, .step = 1,
				.ticket = 1)),
		REQUEST(ALIAS_REGION, alias_region,
			MESSAGE(AliasRegion, alias_region, .hold = ids->hold, .address = MIB)),
		REQUEST(RELEASE_REGION, release_region, TARGET(ids->hold)),
		create_qp_request(ids->cq),
		REQUEST(QUERY_QP, query_qp, TARGET(ids->qp)),
		REQUEST(DISCONNECT, disconnect, TARGET(ids->qp)),
		REQUEST(PAIR_QPS, pair_qps,
			MESSAGE(PairQps, pair_qps, .a = first_qp, .b = ids->qp)),
		REQUEST(DESTROY_QP, destroy_qp, TARGET(ids->qp)),
		REQUEST(DESTROY_CQ, destroy_cq, TARGET(ids->cq)),
		REQUEST(DESTROY_LISTENER, destroy_listener, TARGET(ids->listener)),
	};

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		assert_error_reply(raw_call(raw, requests[i]), RBK_E_BAD_HANDLE);
		assert_int_equal(raw->fds.count, 0);
	}
}

static void destroy_objects(struct raw *raw, const struct ids *ids)
{
	Rbk__Request *requests[] = {
		REQUEST(RELEASE_REGION, release_region, TARGET(ids->hold)),
		REQUEST(DESTROY_QP, destroy_qp, TARGET(ids->qp)),
		REQUEST(DESTROY_CQ, destroy_cq, TARGET(ids->cq)),
		REQUEST(DESTROY_LISTENER, destroy_listener, TARGET(ids->listener)),
	};

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		assert_reply(raw_call(raw, requests[i]), DONE);
}

static void name_foreign_objects(void *ids)
{
	assert_ids_refused(raw_open(NULL, WIRE_BROKER_SOCKET), ids);
}

static void assert_ids_are_private_from(uid_t user)
{
	struct raw *owner = raw_open(NULL, WIRE_BROKER_SOCKET);
	struct ids ids = make_objects(owner);

	run_as(user, name_foreign_objects, &ids);
	destroy_objects(owner, &ids);
}

TEST(another_sessions_ids_are_refused)
{
	assert_ids_are_private_from(0);
}

TEST(another_domains_ids_are_refused, NEEDS_ROOT)
{
	assert_ids_are_private_from(OTHER_UID);
}

TEST(the_ids_of_destroyed_objects_are_refused)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	struct ids ids = make_objects(raw);

	destroy_objects(raw, &ids);
	assert_ids_refused(raw, &ids);
}

TEST(an_id_of_another_kind_is_refused)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	struct ids ids = make_objects(raw);

	assert_ids_refused(raw, &(struct ids){ .hold = ids.cq,
					       .cq = ids.qp,
					       .qp = ids.listener,
					       .listener = ids.hold });
	destroy_objects(raw, &ids);
}

TEST(a_client_that_never_reads_holds_up_nobody)
{
	struct raw *raw = open_beside_bystander();
	Rbk__Request *request = REQUEST(GET_STATUS, get_status, EMPTY);
	uint64_t since = monotonic_ms();
	int result = 0;

	/* Until the daemon has stopped reading, or has ended the session. */
	for (bool idle = false; !result || (result == -EAGAIN && !idle);) {
		idle = result == -EAGAIN;
		if (idle)
			await_quiet(shared_daemon()->process->pid);
		request->id++;
		result = wire_send(raw->fd, &request->base, NULL);
		assert_true(monotonic_ms() - since < WAIT_LIMIT_MS);
	}
	make_region(open_session(), 4096, ACCESS_ALL);
}
