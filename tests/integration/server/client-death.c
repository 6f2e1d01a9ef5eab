/* A client is killed at each step of its life. It speaks the protocol itself, to stop anywhere. */
#include <sys/socket.h>

#include "proto/alias.h"
#include "tests/integration/server/bystander.h"
#include "tests/support/memory.h"

#define KEYS_MAX 3
#define ALIAS_ADDRESS (alias_range().start)

enum step {
	SAY_HELLO,
	OPEN_DEVICE,
	CREATE_REGION,
	CREATE_WINDOW,
	ALIAS_REGION,
	ALLOC_MW,
	CREATE_CQ,
	CREATE_CLIENT_QP,
	CREATE_SERVER_QP,
	LISTEN,
	CONNECT,
	ACCEPT,
	DESTROY_QP,
	SAY_GOODBYE,
	STEPS
};

enum moment {
	REQUEST_SENT,
	REPLY_UNREAD,
	REPLY_READ,
	MOMENTS
};

/* Shared with the test. */
struct victim {
	enum step last;
	enum moment moment;
	uint64_t ids[STEPS]; /* of what each step made */
	unsigned port;
	struct rbk_descriptor keys[KEYS_MAX];
	size_t key_count;
};

#define SEND(NAME, member, Type, ...)                                                              \
	raw_send(raw, REQUEST(NAME, member, MESSAGE(Type, member, __VA_ARGS__)), NULL)

static uint64_t send_step(struct raw *raw, const struct victim *victim, enum step step)
{
	const uint64_t *ids = victim->ids;
	uint8_t loopback[] = { 127, 0, 0, 1 };
	Rbk__Address *address = MESSAGE(Address, address, .ip = { sizeof(loopback), loopback },
					.port = victim->port);
	Rbk__QpCaps *caps = MESSAGE(QpCaps, qp_caps, .send_depth = 4, .recv_depth = 4,
				    .send_sge = 1, .recv_sge = 1);

	switch (step) {
	case SAY_HELLO:
		return SEND(HELLO, hello, Hello, .version = WIRE_VERSION, .pd_name = SHARED_PD);
	case OPEN_DEVICE:
		return SEND(OPEN_DEVICE, open_device, OpenDevice);
	case CREATE_REGION:
		return SEND(CREATE_REGION, create_region, CreateRegion, .length = 4096,
			    .rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS, .access = ACCESS_ALL);
	case CREATE_WINDOW:
		return SEND(CREATE_WINDOW, create_window, CreateWindow, .hold = ids[CREATE_REGION],
			    .length = 64, .access = IBV_ACCESS_REMOTE_READ);
	case ALIAS_REGION:
		return SEND(ALIAS_REGION, alias_region, AliasRegion, .hold = ids[CREATE_REGION],
			    .address = ALIAS_ADDRESS);
	case ALLOC_MW:
		if (!device_has(IBV_ACCESS_MW_BIND))
			return raw_send(raw, REQUEST(PING, ping, EMPTY), NULL);
		return SEND(ALLOC_MW, alloc_mw, AllocMw, .type = IBV_MW_TYPE_1);
	case CREATE_CQ:
		return SEND(CREATE_CQ, create_cq, CreateCq, .entries = 16);
	case CREATE_CLIENT_QP:
	case CREATE_SERVER_QP:
		return SEND(CREATE_QP, create_qp, CreateQp, .send_cq = ids[CREATE_CQ],
			    .recv_cq = ids[CREATE_CQ], .caps = caps);
	case LISTEN:
		return SEND(LISTEN, listen, Listen, .address = address);
	case CONNECT:
		return SEND(CONNECT, connect, Connect, .qp = ids[CREATE_CLIENT_QP],
			    .address = address);
	case ACCEPT:
		return SEND(ACCEPT, accept, Accept, .request = ids[CONNECT],
			    .qp = ids[CREATE_SERVER_QP]);
	case DESTROY_QP:
		return raw_send(raw, REQUEST(DESTROY_QP, destroy_qp, TARGET(ids[CREATE_CLIENT_QP])),
				NULL);
	default:
		return raw_send(raw, REQUEST(GOODBYE, goodbye, EMPTY), NULL);
	}
}

static void note_key(struct victim *victim, uint64_t address, uint32_t rkey)
{
	victim->keys[victim->key_count++] =
		(struct rbk_descriptor){ .address = address, .rkey = rkey };
}

static void note(struct victim *victim, enum step step, const Rbk__Reply *reply)
{
	switch (reply->body_case) {
	case RBK__REPLY__BODY_ERROR:
		fail_test("step %d is refused: %s", step, reply->error->message);
	case RBK__REPLY__BODY_REGION:
		victim->ids[step] = reply->region->hold;
		note_key(victim, reply->region->address, reply->region->keys->rkey);
		break;
	case RBK__REPLY__BODY_WINDOW:
		note_key(victim, reply->window->address, reply->window->rkey);
		break;
	case RBK__REPLY__BODY_KEYS:
		note_key(victim, ALIAS_ADDRESS, reply->keys->rkey);
		break;
	case RBK__REPLY__BODY_CQ:
		victim->ids[step] = reply->cq->id;
		break;
	case RBK__REPLY__BODY_QP:
		victim->ids[step] = reply->qp->id;
		break;
	case RBK__REPLY__BODY_LISTENER:
		victim->port = port_of(reply->listener->address);
		break;
	case RBK__REPLY__BODY_EVENT:
		victim->ids[step] = reply->event->request;
		break;
	default:
		break;
	}
}

/* The reply and its fds stay in the socket. */
static const Rbk__Reply *peek(const struct raw *raw)
{
	uint8_t bytes[1024];

	assert_true(is_readable(raw->fd, WAIT_LIMIT_MS));

	ssize_t length = assert_sys(recv(raw->fd, bytes, sizeof(bytes), MSG_PEEK));
	return rbk__reply__unpack(NULL, (size_t)length, bytes);
}

/*
 * A connect is answered only after the accept, in either order. So its step ends with the
 * listener's event, and the accept's with both replies.
 */
static void read_answer(struct raw *raw, struct victim *victim, enum step step, uint64_t id)
{
	unsigned awaited = step == ACCEPT ? 2 : 1;

	while (awaited) {
		const Rbk__Reply *reply = raw_receive(raw);

		assert_non_null(reply);
		note(victim, step, reply);
		awaited -= step == CONNECT || reply->id == id || (step == ACCEPT && reply->id);
	}
}

static void live(void *argument)
{
	struct victim *victim = argument;
	struct raw *raw = raw_connect(NULL, WIRE_BROKER_SOCKET);

	for (enum step step = 0; step < victim->last; step++)
		read_answer(raw, victim, step, send_step(raw, victim, step));

	uint64_t id = send_step(raw, victim, victim->last);
	if (victim->moment == REQUEST_SENT)
		raise(SIGKILL);
	if (victim->moment == REPLY_UNREAD)
		note(victim, victim->last, peek(raw));
	else
		read_answer(raw, victim, victim->last, id);
	raise(SIGSTOP);
}

static void kill_at(enum step step, enum moment moment, struct pair *witness,
		    const struct footprint *before)
{
	struct victim *victim = allocate_shared(sizeof(*victim));

	victim->last = step;
	victim->moment = moment;
	printf("step %d, moment %d\n", step, moment);

	struct process *process = start_with(.function = live, .argument = victim);
	wait_until(process_has_ended(process) || threads_are(process->pid, 'T'));
	for (size_t i = 0; i < victim->key_count && !process->ended && step != SAY_GOODBYE; i++)
		assert_int_equal(attempt(IBV_WR_RDMA_READ, &witness->a, &victim->keys[i]),
				 IBV_WC_SUCCESS);
	assert_status(process_stop(process, SIGKILL), 128 + SIGKILL);
	await_footprint(before);
	/* Each refusal costs a new connection, so the steps take turns at the keys. */
	if (victim->key_count)
		assert_denied(witness, IBV_WR_RDMA_READ,
			      &victim->keys[(step - CREATE_REGION) % victim->key_count]);
}

/* The witness shares the PD, so that no key stops working merely because that ends. */
static void kill_at_each_step(unsigned moments_per_step)
{
	share_one_pd();

	struct pair witness = make_pair(NULL);
	struct footprint before = take_footprint(shared_daemon());

	for (enum step step = 0; step < STEPS; step++)
		for (unsigned i = 0; i < moments_per_step; i++)
			kill_at(step, (step + i + 1) % MOMENTS, &witness, &before);
	assert_data_moves(&witness);
}

TEST(at_any_step_leaves_no_object_and_no_key)
{
	kill_at_each_step(1);
}

TEST(before_or_after_it_reads_any_reply_leaves_nothing, NEEDS_ONCE)
{
	kill_at_each_step(MOMENTS);
}
