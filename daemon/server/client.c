#include "daemon/server/client.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/record/inheritance.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/fds-in-flight.h"
#include "daemon/server/outbox.h"
#include "daemon/server/peer-process.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/object.h"
#include "daemon/tenant/session-device.h"
#include "daemon/tenant/session-end.h"

/* Past this many unanswered requests, further ones wait in the socket. */
#define LOAD_MAX 64
#define HELLO_TIMEOUT_MS 10000
/* For control.sock and monitor.sock, each by itself. Their sessions are in no quota. */
#define ROLE_SESSIONS_MAX 64

struct client {
	struct session session;
	int socket;
	struct peer_process process;
	struct event *readable;
	struct event *writable;
	struct event *exited;
	struct event *hello_timer;
	struct retry rewatch;
	bool reading;
	bool broken;
	struct outbox outbox;
	struct fds_in_flight in_flight;
	struct list newcomer_link;
};

/* Clients that have not said hello, and so are in no quota yet. */
static struct list newcomers = LIST_INIT_STATIC(newcomers);
static unsigned int role_counts[ROLE_COUNT];

static struct client *client_of(struct session *session)
{
	return container_of(session, struct client, session);
}

static void send_closing(int socket, const char *operation, const struct error *reason)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Error wire;

	error_to_wire(reason, operation, &wire);
	event.kind = RBK__EVENT__KIND__CLOSING;
	event.error = &wire;
	wire_send(socket, &REPLY(EVENT, event, &event).base, NULL);
}

/* The session ends on the loop's next turn, since the caller may be in the middle of using it. */
static void break_off(struct client *client, int result)
{
	struct error reason;

	if (result != -EPIPE && result != -ECONNRESET)
		audit_log(&client->session, LOG_WARNING, NULL, "ending the session: %s",
			  result == -ENOBUFS ? "it does not read its events" : strerror(-result));
	if (result != -EPIPE && result != -ECONNRESET && result != -ENOBUFS) {
		error_system(&reason, -result, "send to the client");
		send_closing(client->socket, "", &reason);
	}
	client->broken = true;
	outbox_clear(&client->outbox);
	event_active(client->writable, EV_WRITE, 0);
}

static void watch_again(struct retry *rewatch);

static void load_changed(struct session *session)
{
	struct client *client = client_of(session);
	bool wanted = !session->ending && !session->greeting && !client->broken &&
		      session->load < LOAD_MAX && outbox_empty(&client->outbox);

	if (session->domain) {
		loop_cancel(&client->hello_timer);
		list_remove(&client->newcomer_link);
	}
	if (session->ending)
		loop_cancel(&client->exited);
	if (wanted == client->reading)
		return;
	if ((wanted ? event_add(client->readable, NULL) : event_del(client->readable)) < 0)
		loop_retry(&client->rewatch, watch_again);
	else
		client->reading = wanted;
}

static void await_room(struct client *client, int result)
{
	if (result == 0 && !outbox_empty(&client->outbox) && event_add(client->writable, NULL) < 0)
		loop_retry(&client->rewatch, watch_again);
	if (result < 0)
		break_off(client, result);
	load_changed(&client->session);
}

static void watch_again(struct retry *rewatch)
{
	await_room(container_of(rewatch, struct client, rewatch), 0);
}

static void send_reply(struct session *session, const Rbk__Reply *reply, const struct wire_fds *fds)
{
	struct client *client = client_of(session);

	if (!client->broken)
		await_room(client, outbox_send(&client->outbox, client->socket, reply, fds));
}

static void on_writable(int fd, short what, void *argument)
{
	struct client *client = argument;

	if (client->broken) {
		session_end(&client->session, NULL);
		return;
	}
	await_room(client, outbox_flush(&client->outbox, client->socket));
	session_send_device_events(&client->session);
}

static void on_readable(int fd, short what, void *argument)
{
	struct client *client = argument;
	struct arrival arrival;
	struct error error;

	if (peer_process_check(&client->process, client->socket, &error) < 0) {
		session_end(&client->session, &error);
		return;
	}
	if (client->process.in_doubt)
		return;

	ssize_t length = inbox_read(client->socket, client->session.domain, &arrival);
	if (length > 0) {
		fds_in_flight_review(&client->in_flight, client->socket, client->outbox.fds);
		dispatch(&client->session, &arrival);
		return;
	}
	passed_fd_release(arrival.passed);
	if (length == -EMSGSIZE) {
		error_limit(&error, RBK_E_BAD_MESSAGE, NULL, 0, WIRE_MESSAGE_MAX,
			    "a packet was longer than the limit of %d bytes", WIRE_MESSAGE_MAX);
		session_end(&client->session, &error);
	} else if (length == 0 || length == -ECONNRESET) {
		session_end(&client->session, NULL);
	} else if (length != -EAGAIN && length != -EINTR) {
		error_system(&error, (int)-length, "read from the client");
		session_end(&client->session, &error);
	}
}

/* A child may have inherited the socket, so its closing alone would not do. */
static void on_exited(int fd, short what, void *argument)
{
	session_end(&((struct client *)argument)->session, NULL);
}

static void on_hello_timeout(int fd, short what, void *argument)
{
	struct error error;

	error_set(&error, RBK_E_TIMEOUT, NULL,
		  "the client did not say hello within %d s; send it on connecting",
		  HELLO_TIMEOUT_MS / 1000);
	session_end(&((struct client *)argument)->session, &error);
}

static void client_free(struct session *session)
{
	struct client *client = client_of(session);

	role_counts[session->role]--;
	list_remove(&client->newcomer_link);
	loop_cancel(&client->readable);
	loop_cancel(&client->writable);
	loop_cancel(&client->exited);
	loop_cancel(&client->hello_timer);
	loop_retry_cancel(&client->rewatch);
	client->in_flight.ends_in_notice = session->was_dismissed && session->is_resumable &&
					   !client->broken && outbox_empty(&client->outbox);
	outbox_clear(&client->outbox);
	if (store_kind_of(client->socket)) {
		/* The keeper's copy may be the last. Neither it nor the client is to wait for that.
		 */
		inbox_discard(client->socket);
		store_remove(client->socket);
	}
	fds_in_flight_close(&client->in_flight, &client->socket, session->domain);
	close_fd(&client->process.pidfd);
	identity_free(&session->identity);
	domain_unref(session->domain);
	free(client);
}

static bool is_behind(struct session *session)
{
	return !outbox_empty(&client_of(session)->outbox);
}

static void persist(struct session *session)
{
	store_put(STORE_SESSION, session->id, client_of(session)->socket);
}

static int afford_fds(struct session *session, unsigned int count, struct error *error)
{
	struct client *client = client_of(session);

	return fds_in_flight_afford(&client->in_flight, client->socket, client->outbox.fds, count,
				    session->domain, error);
}

static int confirm_pid(struct session *session, struct error *error)
{
	return peer_process_doubt(&client_of(session)->process, client_of(session)->socket, error);
}

static const struct session_ops client_ops = { send_reply, load_changed, is_behind,  persist,
					       afford_fds, confirm_pid,	 client_free };

void client_turn_away(int socket, const struct error *reason)
{
	send_closing(socket, "hello", reason);
	inbox_discard(socket);
	inbox_close(&socket);
}

void client_dismiss(int socket, const struct error *reason)
{
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__ENDED;
	send_closing(socket, "", reason);
	wire_send(socket, &REPLY(EVENT, event, &event).base, NULL);
	inbox_discard(socket);
	inbox_close(&socket);
}

static int check_room(const struct identity *who, enum role role, struct error *error)
{
	uint64_t limit = MAX(8, MIN(1024, host_policy.limit[RESOURCE_FDS] / 32));
	uint64_t count = 0;

	if (role != ROLE_CLIENT && role_counts[role] > ROLE_SESSIONS_MAX)
		return error_limit(error, RBK_E_QUOTA, "sessions", role_counts[role],
				   ROLE_SESSIONS_MAX,
				   "the %s socket already has its limit of %d sessions; close one",
				   role == ROLE_ADMIN ? "control" : "monitor", ROLE_SESSIONS_MAX);
	list_for_each(struct client, client, &newcomers, newcomer_link)
		count += identity_is_same_party(&client->session.identity, who);
	if (role == ROLE_CLIENT && count >= limit)
		return error_limit(error, RBK_E_QUOTA, "sessions", count + 1, limit,
				   "uid %u has too many connections that have not said hello; "
				   "send it on connecting",
				   who->credentials.uid);
	return 0;
}

static int watch(struct client *client, pid_t pid, struct error *error)
{
	if (peer_process_open(&client->process, client->socket, pid, error) < 0)
		return error_result(error);
	if (client->process.pidfd >= 0 &&
	    !(client->exited = loop_watch(client->process.pidfd, on_exited, client)))
		return error_no_memory(error);
	if (loop_note_hangup(client->socket, false, client->session.id) < 0 ||
	    (client->process.pidfd >= 0 &&
	     loop_note_hangup(client->process.pidfd, true, client->session.id) < 0))
		return error_no_memory(error);
	client->readable = loop_watch(client->socket, on_readable, client);
	client->reading = true;
	client->writable = event_new(loop, client->socket, EV_WRITE, on_writable, client);
	client->hello_timer = loop_timer(HELLO_TIMEOUT_MS, on_hello_timeout, client);
	return client->readable && client->writable && client->hello_timer ? 0
									   : error_no_memory(error);
}

static int read_cgroup(struct client *client, struct error *error)
{
	return identity_read_cgroup(&client->session.identity, client->process.pidfd,
				    admission_config()->pods.cgroup, error);
}

static int admit(struct client *client, struct error *error)
{
	struct session *session = &client->session;
	const struct ucred *credentials = &session->identity.credentials;

	session->id = id_next();
	if (identity_read(&session->identity, client->socket, error) < 0 ||
	    watch(client, credentials->pid, error) < 0 || read_cgroup(client, error) < 0 ||
	    check_room(&session->identity, session->role, error) < 0)
		return error_result(error);
	list_append(&newcomers, &client->newcomer_link);
	return session_init(session, &client_ops) < 0 ? error_no_memory(error) : 0;
}

static struct client *client_new(int socket, enum role role)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client)
		return NULL;
	client->socket = socket;
	client->process.pidfd = -1;
	client->session.role = role;
	client->session.admin = role == ROLE_ADMIN;
	role_counts[role]++;
	outbox_init(&client->outbox);
	list_init(&client->newcomer_link);
	return client;
}

void client_admit(int socket, enum role role, const char *domain)
{
	struct client *client = client_new(socket, role);
	struct error error;

	if (client) {
		copy_string(client->session.identity.socket_domain,
			    sizeof(client->session.identity.socket_domain), domain);
		if (admit(client, &error) == 0)
			return;
		client->socket = -1;
		client_free(&client->session);
	} else {
		error_no_memory(&error);
	}
	client_turn_away(socket, &error);
}

bool client_restore(const struct restoring *restoring)
{
	const State__Session *state = restoring->entry->client;
	struct client *client = client_new(-1, state->admin ? ROLE_ADMIN : ROLE_CLIENT);
	struct error unused;

	if (!client)
		return false;

	struct session *session = &client->session;
	session->id = restoring->entry->id;
	session->identity.credentials = (struct ucred){ (pid_t)state->pid, state->uid, state->gid };
	session->domain = domain_restore(state->domain);
	if (!session->domain || session_init(session, &client_ops) < 0) {
		client_free(session);
		return false;
	}
	client->socket = inheritance_take(STORE_SESSION, session->id);
	client->broken = client->socket < 0 ||
			 identity_read_netns(&session->identity, client->socket, &unused) < 0 ||
			 watch(client, (pid_t)state->pid, &unused) < 0;
	if (client->broken) {
		loop_cancel(&client->readable);
		client->reading = false;
	}
	read_cgroup(client, &unused);
	identity_free(&session->identity);
	session->restore_failed = client->broken;
	session_restore(session, restoring);
	return true;
}
