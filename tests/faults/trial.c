#include "tests/faults/trial.h"
#include "tests/support/memory.h"

void party_close(struct party *party)
{
	if (party->raw)
		raw_close(party->raw);
	*party = (struct party){ .trial = party->trial };
}

void party_connect(struct party *party, const char *socket)
{
	const char *name = strrchr(socket, '/');

	party_close(party);
	party->raw = raw_connect(format("%.*s", (int)(name - socket), socket), name + 1);
}

Rbk__Reply *party_greet(struct party *party, const char *socket, const char *domain)
{
	party_connect(party, socket);

	Rbk__Reply *reply =
		ASK(party, HELLO, hello,
		    MESSAGE(Hello, hello, .version = WIRE_VERSION, .domain = (char *)domain,
			    .resumable = true, .backends = (char *[]){ "relay", "rxe", "mlx5" },
			    .n_backends = 3));
	if (reply)
		party->session = reply->welcome->session;
	return reply;
}

uint64_t party_send(struct party *party, Rbk__Request *request, int fd)
{
	request->id = ++party->raw->last_id;
	party->trial->kinds_sent[request->body_case] |= party->trial->exposed;

	int result =
		wire_send(party->raw->fd, &request->base, &(struct wire_fds){ fd >= 0, { fd } });
	/* The daemon has hung up, and its last words are still to be read. */
	if (result < 0 && result != -EPIPE && result != -ECONNRESET)
		fail_test("cannot send to the daemon: %s", strerror(-result));
	return request->id;
}

static void note_error(struct trial *trial, const Rbk__Error *error)
{
	if (!trial->exposed)
		fail_test("with no fault injected, the daemon says: %s", error->message);
	assert_true(trial->error_count < ARRAY_SIZE(trial->errors));
	trial->errors[trial->error_count++] = error;
}

void party_receive(struct party *party)
{
	Rbk__Reply *reply = raw_receive(party->raw);

	if (!reply)
		fail_test("the daemon closed a session without saying why");
	if (reply->body_case == RBK__REPLY__BODY_EVENT &&
	    reply->event->kind == RBK__EVENT__KIND__CLOSING) {
		party->lost = true;
		note_error(party->trial, reply->event->error);
	} else if (reply->body_case != RBK__REPLY__BODY_EVENT ||
		   reply->event->kind != RBK__EVENT__KIND__PROGRESS) {
		assert_true(party->inbox_count < TRIAL_INBOX_MAX);
		party->inbox[party->inbox_count++] = reply;
		/* A step of an rdma_cm id can fail after its request has been answered. */
		if (party->trial->exposed && !reply->id && reply->event->cm_id &&
		    reply->event->error)
			note_error(party->trial, reply->event->error);
	}
}

static Rbk__Reply *take_from_inbox(struct party *party, uint64_t id, Rbk__Event__Kind kind)
{
	for (size_t i = 0; i < party->inbox_count; i++) {
		Rbk__Reply *reply = party->inbox[i];

		if (reply->id ? reply->id == id : kind && reply->event->kind == kind) {
			party->inbox[i] = party->inbox[--party->inbox_count];
			return reply;
		}
	}
	return NULL;
}

static Rbk__Reply *await_any(struct party *party, uint64_t id, Rbk__Event__Kind kind)
{
	Rbk__Reply *reply;

	while (!(reply = take_from_inbox(party, id, kind)) && !party->lost)
		party_receive(party);
	return reply;
}

Rbk__Reply *party_await(struct party *party, uint64_t id, Rbk__Event__Kind kind)
{
	Rbk__Reply *reply = await_any(party, id, kind);

	if (!reply || reply->body_case != RBK__REPLY__BODY_ERROR)
		return reply;
	note_error(party->trial, reply->error);
	return NULL;
}

Rbk__Reply *party_ask(struct party *party, Rbk__Request *request, int fd)
{
	return party_await(party, party_send(party, request, fd), 0);
}

void party_catch_up(struct party *party)
{
	while (party->raw && !party->lost && is_readable(party->raw->fd, 0))
		party_receive(party);
	if (party->raw)
		wire_fds_close(&party->raw->fds);
}

void party_await_refusal(struct party *party, uint64_t id, enum rbk_code code)
{
	const Rbk__Reply *reply = await_any(party, id, 0);

	if (reply)
		assert_error_reply(reply, code);
}

void party_expect_refusal(struct party *party, Rbk__Request *request, enum rbk_code code)
{
	party_await_refusal(party, party_send(party, request, -1), code);
}

bool device_has_refused(const struct trial *trial)
{
	return trial->exposed && trial->error_count &&
	       trial->errors[trial->error_count - 1]->code == RBK_E_DEVICE_FAILURE;
}

const char *trial_socket(const struct trial *trial, const char *name)
{
	return format("%s/%s", trial->subject->broker->daemon->dir, name);
}

/* The reserve has room for one piece of 64 KiB. */
const char *trial_config(void)
{
	return format("[broker]\nreserve = 128K\n"
		      "[domain guests]\nsocket = %s\n"
		      "[domain staff]\ngroups = %d\n",
		      scratch_path("guests.sock"), STAFF_GID);
}

void with_session(struct trial *trial)
{
	if (!trial->client.raw)
		party_greet(&trial->client, trial_socket(trial, WIRE_BROKER_SOCKET), NULL);
}

void with_admin(struct trial *trial)
{
	if (!trial->admin.raw)
		party_greet(&trial->admin, trial_socket(trial, WIRE_CONTROL_SOCKET), NULL);
}

void with_device(struct trial *trial)
{
	if (trial->client.raw)
		return;
	with_session(trial);
	ASK(&trial->client, OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device));
}

void use_default_pd(struct party *party)
{
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = 1);

	ASK(party, RELEASE_REGION, release_region,
	    TARGET(ASK(party, CREATE_REGION, create_region, create)->region->hold));
}

void with_pd(struct trial *trial)
{
	with_session(trial);
	use_default_pd(&trial->client);
}

void with_region(struct trial *trial)
{
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = 4096, .access = ACCESS_ALL,
			.rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS);

	with_session(trial);
	trial->region = ASK(&trial->client, CREATE_REGION, create_region, create)->region;
}

void with_window(struct trial *trial)
{
	with_region(trial);

	Rbk__CreateWindow *create =
		MESSAGE(CreateWindow, create_window, .hold = trial->region->hold, .length = 64);
	trial->object = ASK(&trial->client, CREATE_WINDOW, create_window, create)->window->id;
}

void with_cq(struct trial *trial)
{
	Rbk__CreateCq *create = MESSAGE(CreateCq, create_cq, .entries = 4);

	with_pd(trial);
	trial->cq = ASK(&trial->client, CREATE_CQ, create_cq, create)->cq->id;
}

Rbk__Reply *ask_for_qp(struct trial *trial)
{
	Rbk__QpCaps *caps = MESSAGE(QpCaps, qp_caps, .send_depth = 1, .recv_depth = 1,
				    .send_sge = 1, .recv_sge = 1);

	return ASK(&trial->client, CREATE_QP, create_qp,
		   MESSAGE(CreateQp, create_qp, .send_cq = trial->cq, .recv_cq = trial->cq,
			   .caps = caps, .access = REMOTE_ALL));
}

void with_qps(struct trial *trial)
{
	with_cq(trial);
	trial->qp = ask_for_qp(trial)->qp->id;
	trial->peer_qp = ask_for_qp(trial)->qp->id;
}

void with_paired_qps(struct trial *trial)
{
	with_qps(trial);
	ASK(&trial->client, PAIR_QPS, pair_qps,
	    MESSAGE(PairQps, pair_qps, .a = trial->qp, .b = trial->peer_qp));
}

void with_every_kind(struct trial *trial)
{
	with_region(trial);
	if (test_offers() & (NEEDS_DIRECT | NEEDS_LOCAL))
		with_own_mr(trial);
	with_every_queue(trial);
	with_connected_ids(trial);
	if (can_register_udmabuf())
		import_dmabuf(trial);
	with_used_pd(trial);
}

Rbk__Listing *list_objects(struct party *party, Rbk__List__Kind kind)
{
	Rbk__Reply *reply = ASK(party, LIST, list, MESSAGE(List, list, .kind = kind));

	return reply ? reply->listing : NULL;
}

void assert_qp_state(struct trial *trial, uint64_t qp, enum ibv_qp_state state)
{
	assert_int_equal(ASK(&trial->client, QUERY_QP, query_qp, TARGET(qp))->qp_info->state,
			 state);
}
