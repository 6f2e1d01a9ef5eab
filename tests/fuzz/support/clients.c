#include "tests/fuzz/support/clients.h"

#include <string.h>
#include <sys/socket.h>

#include "daemon/base/loop.h"
#include "daemon/config/config.h"
#include "daemon/server/client.h"
#include "proto/text.h"
#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/cgroups.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/simulation.h"

/* In one input. It is past the daemon's limits on a session's load and on remembered refusals. */
#define REPEATS_MAX 140U
/* So that a few unread replies fill the socket. */
#define SMALL_BUFFER 4096
#define FIELD_ID (1 << 3)

enum {
	STALL_WORKERS = 1,
	STALL_READING = 2,
	STALL_LOOP = 4,
};

/* Each connects when it first has something to send, and again after it has been cut off. */
static struct client {
	const char *socket_domain;
	enum role role;
	bool is_slow;
	bool is_rude; /* it leaves the hello to the script */

	bool connected;
	bool resumed;
	bool said_goodbye; /* to the daemon before, which left the answer to this one */
	int socket;
	uint8_t last_id;
	unsigned int unanswered;
	char domain[RBK_NAME_MAX + 1];
} clients[] = {
	[0] = { .socket_domain = "" },
	[1] = { .socket_domain = "", .is_slow = true },
	[2] = { .socket_domain = "a" },
	[3] = { .socket_domain = "b" },
	[4] = { .socket_domain = "d" },
	[5] = { .socket_domain = "", .role = ROLE_ADMIN },
	[6] = { .socket_domain = "", .is_rude = true },
	[7] = { .socket_domain = "", .role = ROLE_ADMIN, .is_rude = true },
	[8] = { .socket_domain = "", .role = ROLE_MONITOR },
	[9] = { .socket_domain = PODS_SECTION },
	[10] = { .socket_domain = "c" }, /* which a script can create */
};

static struct client *current = clients;
static unsigned int stalled;
static unsigned int repeats;

/* The latest packet, and what the next is to get. */
static uint8_t packet[PACKED_MAX];
static size_t packet_length;
static struct wire_fds attached;
static struct damage damage;

static void hang_up(struct client *client)
{
	if (client->connected)
		close(client->socket);
	client->connected = client->resumed = client->said_goodbye = false;
	client->unanswered = client->last_id = 0;
}

static void check_error(const Rbk__Error *error)
{
	if (fuzz_tracing)
		dprintf(STDERR_FILENO, "    %s\n", error->message);
	require(error->code && error_kind(error->code) && error->errnum);
	require(*error->message && text_is_printable(error->message));
	/* The daemon has met something that it should have seen coming. */
	if (error->code == RBK_E_INTERNAL)
		fail("%s", error->message);
}

#define REQUIRE_OWN(rows)                                                                          \
	for (size_t i = 0; i < listing->n_##rows; i++)                                             \
	require(strcmp(listing->rows[i]->domain, domain) == 0)

static void check_listing(const Rbk__Listing *listing, const char *domain)
{
	REQUIRE_OWN(qps);
	REQUIRE_OWN(clients);
	REQUIRE_OWN(windows);
	REQUIRE_OWN(errors);
	REQUIRE_OWN(pds);
	REQUIRE_OWN(memory);
	REQUIRE_OWN(cm_ids);
	REQUIRE_OWN(srqs);
	REQUIRE_OWN(ahs);
	REQUIRE_OWN(listeners);
	REQUIRE_OWN(channels);
	for (size_t i = 0; i < listing->n_regions; i++)
		require(strcmp(listing->regions[i]->domain, domain) == 0 ||
			strcmp(listing->regions[i]->owner, domain) == 0);
}

#define REQUIRE_HIDDEN(rows, key)                                                                  \
	for (size_t i = 0; i < listing->n_##rows; i++)                                             \
	require(!listing->rows[i]->key)

/* A monitor gets nothing made for it, and sees no key. */
static void check_monitor(const Rbk__Reply *reply)
{
	const Rbk__Listing *listing = reply->listing;

	if (reply->body_case != RBK__REPLY__BODY_LISTING) {
		require(reply->body_case <= RBK__REPLY__BODY_WELCOME ||
			reply->body_case == RBK__REPLY__BODY_STATUS);
		return;
	}
	REQUIRE_HIDDEN(windows, rkey);
	REQUIRE_HIDDEN(holds, rkey);
	REQUIRE_HIDDEN(holds, alias_rkey);
	REQUIRE_HIDDEN(memory, rkey);
	for (size_t i = 0; i < listing->n_regions; i++)
		require(!listing->regions[i]->keys || !listing->regions[i]->keys->rkey);
}

/* A domain's socket leads to that domain alone, and that of pods to a pod's. */
static void check_welcome(const struct client *client, const Rbk__Welcome *welcome)
{
	require(welcome->session && welcome->epoch);
	if (client->resumed || !*client->socket_domain)
		return;
	if (strcmp(client->socket_domain, PODS_SECTION) == 0)
		require(strncmp(welcome->domain, "pod-", strlen("pod-")) == 0);
	else
		require(strcmp(welcome->domain, client->socket_domain) == 0);
}

static void check_reply(struct client *client, const Rbk__Reply *reply)
{
	const ProtobufCFieldDescriptor *body =
		protobuf_c_message_descriptor_get_field(&rbk__reply__descriptor, reply->body_case);

	require(body);
	if (fuzz_tracing)
		dprintf(STDERR_FILENO, "  client %td gets %s\n", client - clients, body->name);
	if (reply->body_case == RBK__REPLY__BODY_DONE && client->resumed && client->said_goodbye)
		client->said_goodbye = false;
	else if (reply->body_case != RBK__REPLY__BODY_EVENT)
		require(client->unanswered--);
	else if (reply->event->error)
		check_error(reply->event->error);
	if (reply->body_case == RBK__REPLY__BODY_ERROR)
		check_error(reply->error);
	if (reply->body_case == RBK__REPLY__BODY_WELCOME) {
		check_welcome(client, reply->welcome);
		copy_string(client->domain, sizeof(client->domain), reply->welcome->domain);
	}
	if (client->resumed)
		return;
	if (client->role == ROLE_MONITOR)
		check_monitor(reply);
	if (client->role == ROLE_CLIENT && reply->body_case == RBK__REPLY__BODY_LISTING)
		check_listing(reply->listing, client->domain);
}

/* Returns whether there was anything. */
static bool read_reply(struct client *client)
{
	static uint8_t buffer[WIRE_MESSAGE_MAX];
	struct wire_fds fds;
	ssize_t length = client->connected ? wire_receive(client->socket, buffer, &fds) : -EAGAIN;

	if (length == 0)
		hang_up(client);
	if (length <= 0) {
		require(length == 0 || length == -EAGAIN || length == -ECONNRESET);
		return length != -EAGAIN;
	}
	wire_fds_close(&fds);

	Rbk__Reply *reply = rbk__reply__unpack(NULL, (size_t)length, buffer);
	require(reply);
	check_reply(client, reply);
	note_reply(reply);
	rbk__reply__free_unpacked(reply, NULL);
	return true;
}

static void settle(void)
{
	for (bool busy = !(stalled & STALL_LOOP); busy;) {
		if (stalled & STALL_WORKERS)
			event_base_loop(loop, EVLOOP_NONBLOCK);
		else
			broker_settle();
		busy = false;
		for (size_t i = 0; i < ARRAY_SIZE(clients) && !(stalled & STALL_READING); i++)
			while (read_reply(&clients[i]))
				busy = true;
	}
}

static int connect_client(struct client *client)
{
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
	if (client->is_slow)
		setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){ SMALL_BUFFER }, sizeof(int));
	client->socket = ends[0];
	client->connected = true;
	return ends[1];
}

int clients_resume(uint64_t number)
{
	struct client *client = &clients[number % ARRAY_SIZE(clients)];

	if (client->connected)
		return -1;
	client->resumed = true;
	return connect_client(client);
}

void clients_note_goodbye(uint64_t number)
{
	clients[number % ARRAY_SIZE(clients)].said_goodbye = true;
}

static void admit(struct client *client)
{
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Hello hello = RBK__HELLO__INIT;

	client_admit(connect_client(client), client->role, client->socket_domain);
	hello.version = WIRE_VERSION;
	hello.resumable = true;
	request.id = UINT64_MAX;
	request.body_case = RBK__REQUEST__BODY_HELLO;
	request.hello = &hello;
	if (!client->is_rude)
		client->unanswered += wire_send(client->socket, &request.base, NULL) == 0;
}

static void send_packet(unsigned int times)
{
	if (!current->connected)
		admit(current);
	packet_length = damage_apply(damage, packet, packet_length, WIRE_MESSAGE_MAX + 2);
	while (times--)
		current->unanswered +=
			wire_send_bytes(current->socket, packet, packet_length, &attached) == 0;
	wire_fds_close(&attached);
	damage = (struct damage){ 0 };
}

static void repeat_packet(unsigned int times)
{
	repeats += times;
	send_packet(times);
}

/* Requests are numbered from 1 to 127, unless the script gives an id. */
static void pack_request(const struct item *request)
{
	current->last_id = current->last_id % INT8_MAX + 1;
	packet[0] = FIELD_ID;
	packet[1] = current->last_id;
	packet_length = 2 + item_pack_content(request, packet + 2);
}

void clients_run(const struct item *item, const Fuzz__RequestStep *step)
{
	switch (step->step_case) {
	case FUZZ__REQUEST_STEP__STEP_CLIENT:
		current = &clients[step->client % ARRAY_SIZE(clients)];
		return;
	case FUZZ__REQUEST_STEP__STEP_ATTACH:
		file_attach(&attached, step->attach);
		return;
	case FUZZ__REQUEST_STEP__STEP_DAMAGE:
		damage = damage_from_step(step->damage);
		return;
	case FUZZ__REQUEST_STEP__STEP_POLICY:
		broker_choose_policy(step->policy);
		return;
	case FUZZ__REQUEST_STEP__STEP_CGROUP:
		cgroups_enter(step->cgroup);
		return;
	case FUZZ__REQUEST_STEP__STEP_REPLACE_CGROUP:
		cgroups_replace(step->replace_cgroup);
		break;
	case FUZZ__REQUEST_STEP__STEP_REQUEST:
		pack_request(item);
		send_packet(1);
		break;
	case FUZZ__REQUEST_STEP__STEP_PACKET:
		memcpy(packet, item->bytes, packet_length = item->length);
		send_packet(1);
		break;
	case FUZZ__REQUEST_STEP__STEP_REPEAT:
		repeat_packet(MIN(step->repeat % (REPEATS_MAX + 1), REPEATS_MAX - repeats));
		break;
	case FUZZ__REQUEST_STEP__STEP_HANG_UP:
		hang_up(current);
		break;
	case FUZZ__REQUEST_STEP__STEP_STALL:
		stalled = step->stall;
		break;
	case FUZZ__REQUEST_STEP__STEP_WORK:
		simulation_run_workers();
		break;
	case FUZZ__REQUEST_STEP__STEP_WAIT_MS:
		simulation_pass_time(step->wait_ms);
		break;
	default:
		return;
	}
	settle();
}

void clients_run_inner(const struct item *item, const Fuzz__RequestStep *step)
{
	/* Of several choices, the last holds. */
	const struct item *last = item + 1;

	while (last < item_next(item) && item_next(last) < item_next(item))
		last = item_next(last);
	clients_run(last, step);
}

static bool is_any_waiting(void)
{
	/* A resumed client's requests are dropped if they are of another epoch. */
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		if (clients[i].unanswered && !clients[i].resumed)
			return true;
	return false;
}

void clients_finish(void)
{
	/* A script that ends stalled leaves the daemon to clear up in the middle of its work. */
	if (!stalled) {
		settle();
		/* Each connect may wait for that long, and be followed by another. */
		for (unsigned int i = 0; i < REPEATS_MAX && is_any_waiting(); i++) {
			simulation_pass_time(UINT32_MAX + 1ULL);
			settle();
		}
		require(!is_any_waiting());
		registry_for_each(struct session, session, &sessions)
			require(!session->load);
	}
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		hang_up(&clients[i]);
	wire_fds_close(&attached);
	damage = (struct damage){ 0 };
	current = clients;
	packet_length = stalled = repeats = 0;
}
