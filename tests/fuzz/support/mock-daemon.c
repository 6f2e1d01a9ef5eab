#include "tests/fuzz/support/mock-daemon.h"

#include <poll.h>
#include <rdma/rdma_user_rxe.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/queue/process-copy.h"
#include "proto/ring.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/simulation.h"

#define FIRST_ADDRESS 0x550000000000ULL
#define RING_SIZE 20480
#define KINDS 128 /* of requests and of replies */
#define PINGS_MAX 32
#define STEP(NAME) FUZZ__REPLY_STEP__STEP_##NAME
#define ASKS(NAME) RBK__REQUEST__BODY_##NAME

struct packet {
	size_t length;
	uint8_t bytes[WIRE_MESSAGE_MAX + 2];
	struct wire_fds fds;
};

static struct {
	const struct item *plan[SCRIPT_ITEMS_MAX];
	size_t planned;
	size_t done;
	uint64_t answered; /* of the step `answer` that is under way */
	unsigned int pings;
	uint32_t grants;
	bool direct;
	bool offers;
	bool withholding;
	bool has_fds;
	struct wire_fds fds;
	struct damage damage;
	/* Each kind counts from 1, so that a script can name objects in its events. */
	uint64_t last_id[KINDS];
	const struct item *amendments[KINDS];
} mock;

static int daemon_end = -1;
static int library_end = -1;
static int offered_ring = -1; /* of the latest QP */
static struct packet outgoing;
static struct packet withheld;

#define KEYS "handle: 1 lkey: 2 rkey: 3"
#define CAPS "caps { send_depth: 4 recv_depth: 4 send_sge: 1 recv_sge: 1 }"
#define GID "gid: \"0123456789abcdef\""
#define DEVICE(backend)                                                                            \
	"device { name: \"a\" backend: \"" backend "\" address: \"127.0.0.1\" "                    \
	"limits { max_cq_entries: 64 max_message_length: 65536 } }"
#define REGION                                                                                     \
	"region { id: -1 hold: -1 device: \"a\" address: -2 length: 65536 page_size: -3 "          \
	"access: 31 keys { " KEYS " } }"
#define QP_INFO "qp_info { id: 1 state: 3 mtu: 1024 peer: \"127.0.0.1:1\" " CAPS " attributes { } }"

/* In these, -1 stands for the new object's id, -2 for its address and -3 for the page size. */
static const char *const usual_answers[KINDS] = {
	[ASKS(HELLO)] = "welcome { version: 1 epoch: 1 }",
	[ASKS(OPEN_DEVICE)] = DEVICE("relay"), /* NOLINT(bugprone-suspicious-missing-comma) */
	[ASKS(QUERY_GID)] = "gid { " GID " }",
	[ASKS(QUERY_PKEY)] = "pkey { }",
	[ASKS(LIST_DEVICES)] = "device_list { devices { name: \"a\" } }",
	[ASKS(QUERY_DEVICE)] = "device_attributes { }",
	[ASKS(QUERY_PORT)] = "port_attributes { }",
	[ASKS(QUERY_GIDS)] = "gid_table { gids { " GID " } }",
	[ASKS(CREATE_REGION)] = REGION,
	[ASKS(OPEN_REGION)] = REGION,
	[ASKS(ALIAS_REGION)] = "keys { " KEYS " }",
	[ASKS(REGISTER_MEMORY)] = "region { hold: -1 access: 1 keys { " KEYS " } }",
	[ASKS(CONFIRM_MEMORY)] = "keys { " KEYS " }",
	[ASKS(CREATE_WINDOW)] = "window { id: -1 length: 8 }",
	[ASKS(ALLOC_MW)] = "mw { id: -1 }",
	[ASKS(CREATE_CQ)] = "cq { id: -1 entries: 15 ring { size: 20480 } }",
	[ASKS(RESIZE_CQ)] = "resized_cq { entries: 15 ring { size: 20480 } }",
	[ASKS(CREATE_CHANNEL)] = "channel { id: -1 }",
	[ASKS(CREATE_QP)] = "qp { id: -1 qpn: -1 " CAPS " send_ring { offset: 20480 size: 20480 } "
			    "recv_ring { offset: 40960 size: 20480 } }",
	[ASKS(CREATE_SRQ)] = "srq { id: -1 depth: 4 sge: 1 ring { offset: 40960 size: 20480 } }",
	[ASKS(QUERY_SRQ)] = "srq_info { }",
	[ASKS(CREATE_AH)] = "ah { id: -1 number: 1 driver: \"a\" }",
	[ASKS(QUERY_QP)] = QP_INFO,
	[ASKS(MODIFY_QP)] = QP_INFO,
	[ASKS(GET_ENDPOINT)] = "endpoint { " GID " mtu: 1024 }",
	[ASKS(LISTEN)] = "listener { id: -1 address: \"127.0.0.1:7000\" device: \"a\" }",
	[ASKS(FIND_ROUTE)] = "route { device: \"a\" source: \"127.0.0.1\" }",
	[ASKS(CREATE_CM_ID)] = "cm_id { id: -1 }",
	[ASKS(CM_COMMAND)] =
		"cm_id { state: 1 device: \"a\" local { port: 7000 } " GID " qp_attr { } }",
	[ASKS(GRANT_KEY)] = "grant { address: -2 length: 65536 access: 7 }",
	[ASKS(CONNECT)] = "connected { }",
	[ASKS(ACCEPT)] = "connected { }",
};

/* The result lasts until the next call. */
static const struct item *usual_answer(Rbk__Request__BodyCase kind)
{
	const char *text = usual_answers[kind] ? usual_answers[kind] : "done { }";
	static struct script answer;

	if (kind == ASKS(OPEN_DEVICE) && mock.direct)
		text = DEVICE("rxe");
	script_parse(&answer, &rbk__reply__descriptor, text, strlen(text));

	/* Each grant is of the latest region. */
	uint64_t id = kind == ASKS(GRANT_KEY) ? mock.last_id[RBK__REPLY__BODY_REGION]
					      : ++mock.last_id[answer.items->field->id];
	const uint64_t meanings[] = { id, FIRST_ADDRESS + id * MIB, base_page_size() };
	for (struct item *item = answer.items; item->field; item++)
		if (~item->number < ARRAY_SIZE(meanings))
			item->number = meanings[~item->number];
	for (struct item *item = answer.items; mock.offers && item->field; item++)
		if (strcmp(item->field->name, kind == ASKS(OPEN_DEVICE) ? "name" : "device") == 0 &&
		    item->depth)
			item->length = strlen(strcpy((char *)item->bytes, "local"));
	return answer.items;
}

/* It has the rings of Soft-RoCE at the three places that the answers name. */
static int open_context(void)
{
	struct rxe_queue_buf ring = { .log2_elem_size = 10, .index_mask = 15 };
	int fd = file_open(NULL);

	for (off_t at = 0; at < 3 * RING_SIZE; at += RING_SIZE)
		require(pwrite(fd, &ring, sizeof(ring), at) == sizeof(ring));
	return fd;
}

static void store_in_ring(size_t offset, uint32_t word)
{
	require(offered_ring < 0 ||
		pwrite(offered_ring, &word, sizeof(word), (off_t)offset) == sizeof(word));
}

/* The first fd has the word that says that the daemon lives. */
static void add_grant(const Rbk__GrantKey *asked, struct wire_fds *fds)
{
	require(asked->slot < RING_GRANTS);
	store_in_ring(offsetof(struct ring_qp, granted[asked->slot]), asked->key);
	/* The request that missed the grant has been carried out by now. */
	store_in_ring(offsetof(struct ring_qp, send_retired), ++mock.grants);
	file_attach(fds, &(Fuzz__File){ .content = { 1, (uint8_t *)"\1" } });
	file_attach(fds, NULL);
}

static void add_usual_fds(const Rbk__Request *request, struct wire_fds *fds)
{
	Rbk__Request__BodyCase kind = request->body_case;
	bool has_channel = kind == ASKS(CREATE_CHANNEL) ||
			   (kind == ASKS(CREATE_CQ) && !request->create_cq->channel);
	bool is_queue = kind == ASKS(CREATE_CQ) || kind == ASKS(RESIZE_CQ) ||
			kind == ASKS(CREATE_QP) || kind == ASKS(CREATE_SRQ);

	if (kind == ASKS(OPEN_DEVICE) && mock.direct)
		fds->fd[fds->count++] = open_context();
	else if (kind == ASKS(OPEN_DEVICE) || has_channel)
		fds->fd[fds->count++] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (kind == ASKS(CREATE_REGION) || kind == ASKS(OPEN_REGION) ||
	    kind == ASKS(GET_REGION_FD) || (is_queue && !mock.direct))
		file_attach(fds, NULL);
	if (kind == ASKS(GRANT_KEY))
		add_grant(request->grant_key, fds);
	if (kind == ASKS(CREATE_QP) && mock.offers && !mock.direct) {
		close_fd(&offered_ring);
		offered_ring = dup(fds->fd[0]);
		store_in_ring(offsetof(struct ring_qp, offered), 1);
	}
}

static void transmit(struct packet *packet)
{
	if (packet->length && daemon_end >= 0)
		wire_send_bytes(daemon_end, packet->bytes, packet->length, &packet->fds);
	wire_fds_close(&packet->fds);
	packet->length = 0;
}

static void send_outgoing(void)
{
	outgoing.length =
		damage_apply(mock.damage, outgoing.bytes, outgoing.length, sizeof(outgoing.bytes));
	mock.damage = (struct damage){ 0 };
	if (mock.has_fds) {
		wire_fds_close(&outgoing.fds);
		outgoing.fds = mock.fds;
		mock.has_fds = mock.fds.count = 0;
	}
	if (mock.withholding) {
		transmit(&withheld);
		withheld = outgoing;
		mock.withholding = outgoing.fds.count = 0;
	} else {
		transmit(&outgoing);
	}
}

/* Later fields override earlier ones, so an amendment need only follow the usual content. */
static size_t pack_body(const struct item *body, const struct item *amendment, uint8_t *packed)
{
	size_t length = item_pack_content(body, packed);

	if (amendment)
		length += item_pack_content(amendment, packed + length);
	return pack_field(body->field->id, packed, length, packed);
}

/* Each connect arrives at the latest listener. */
static void announce(const Rbk__Connect *connect)
{
	Rbk__Reply reply = RBK__REPLY__INIT;
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__CONNECT_REQUEST;
	event.object = mock.last_id[RBK__REPLY__BODY_LISTENER];
	event.request = ++mock.last_id[RBK__REPLY__BODY_EVENT];
	event.device = "a";
	event.private_data = connect->private_data;
	reply.body_case = RBK__REPLY__BODY_EVENT;
	reply.event = &event;
	wire_send(daemon_end, &reply.base, NULL);
}

static void answer(const Rbk__Request *request, const struct item *instead)
{
	const struct item *usual = usual_answer(request->body_case);
	const struct item **amendment = &mock.amendments[usual->field->id];
	Rbk__Reply id = RBK__REPLY__INIT;

	if (request->body_case == ASKS(CONNECT))
		announce(request->connect);
	id.id = request->id;
	outgoing.length = rbk__reply__pack(&id, outgoing.bytes);
	outgoing.length += instead ? item_pack_content(instead, outgoing.bytes + outgoing.length)
				   : pack_body(usual, *amendment, outgoing.bytes + outgoing.length);
	*amendment = NULL;
	add_usual_fds(request, &outgoing.fds);
	send_outgoing();
}

/* Returns false if there is no request. What the library sends must always be sound. */
static bool answer_next(const struct item *instead)
{
	static uint8_t buffer[WIRE_MESSAGE_MAX];
	struct wire_fds fds;
	ssize_t length = daemon_end < 0 ? 0 : wire_receive(daemon_end, buffer, &fds);

	if (length <= 0)
		return false;
	wire_fds_close(&fds);

	Rbk__Request *request = rbk__request__unpack(NULL, (size_t)length, buffer);
	require(request && request->id && request->body_case);
	/* Or a call on a large region would wait for ever for a reply that the script withholds. */
	if (request->body_case != ASKS(PING) || ++mock.pings <= PINGS_MAX)
		answer(request, instead);
	rbk__request__free_unpacked(request, NULL);
	return true;
}

static void prepare_packet(const struct item *item)
{
	Fuzz__ReplyStep *step = (Fuzz__ReplyStep *)script_unpack_step(item);

	if (step && step->step_case == STEP(DAMAGE)) {
		mock.damage = damage_from_step(step->damage);
	} else if (step) {
		mock.has_fds = true;
		for (size_t i = 0; i < step->fds->n_file; i++)
			file_attach(&mock.fds, step->fds->file[i]);
	}
	fuzz__reply_step__free_unpacked(step, NULL);
}

/* Returns false if the step must wait for a request. */
static bool carry_out(const struct item *item)
{
	switch (item->field->id) {
	case STEP(ANSWER):
		while (mock.answered < item->number % 8 && answer_next(NULL))
			mock.answered++;
		return mock.answered == item->number % 8;
	case STEP(INSTEAD):
		return answer_next(item);
	case STEP(AMEND):
		if (item + 1 < item_next(item) && item[1].field->type == PROTOBUF_C_TYPE_MESSAGE)
			mock.amendments[item[1].field->id] = item + 1;
		break;
	case STEP(EVENT):
		outgoing.length =
			pack_field(RBK__REPLY__BODY_EVENT, outgoing.bytes,
				   item_pack_content(item, outgoing.bytes), outgoing.bytes);
		send_outgoing();
		break;
	case STEP(PACKET):
		memcpy(outgoing.bytes, item->bytes, outgoing.length = item->length);
		send_outgoing();
		break;
	case STEP(WITHHOLD):
		mock.withholding = true;
		break;
	case STEP(RELEASE):
		transmit(&withheld);
		break;
	case STEP(HANG_UP):
		close_fd(&daemon_end);
		break;
	case STEP(OFFER):
		mock.offers = item->number;
		break;
	case STEP(DIRECT):
		mock.direct = item->number;
		break;
	default:
		prepare_packet(item);
	}
	return true;
}

static void work(void)
{
	for (; mock.done < mock.planned; mock.done++, mock.answered = 0)
		if (!carry_out(mock.plan[mock.done]))
			return;
	while (answer_next(NULL))
		;
}

void mock_plan(const struct item *item)
{
	mock.plan[mock.planned++] = item;
}

void mock_reset(void)
{
	close_fd(&daemon_end);
	close_fd(&offered_ring);
	transmit(&withheld);
	wire_fds_close(&mock.fds);
	memset(&mock, 0, sizeof(mock));
}

__typeof__(wire_connect) __wrap_wire_connect;
__typeof__(recvmsg) __real_recvmsg, __wrap_recvmsg;
__typeof__(poll) __real_poll, __wrap_poll;
__typeof__(process_get) __wrap_process_get;

/* An input's pids never lead to the machine's processes. */
struct process *__wrap_process_get(const Rbk__ProcessIdentity *identity)
{
	return NULL;
}

int __wrap_wire_connect(const char *dir, const char *name, int timeout_ms)
{
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
	close_fd(&daemon_end);
	daemon_end = ends[0];
	return library_end = ends[1];
}

/* With one thread, what is not there now will not come, and a wait is only the passing of time. */
ssize_t __wrap_recvmsg(int socket, struct msghdr *packet, int flags)
{
	if (socket == library_end)
		work();

	ssize_t length = __real_recvmsg(socket, packet, flags | MSG_DONTWAIT);
	if (length < 0 && !(flags & MSG_DONTWAIT))
		simulation_pass_time(MOCK_TIMEOUT_MS / 2);
	return length;
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	require(timeout_ms >= 0);
	work();

	int ready = __real_poll(fds, count, 0);
	if (!ready)
		simulation_pass_time((uint64_t)timeout_ms);
	return ready;
}
