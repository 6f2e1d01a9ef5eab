#include "keeper/serve.h"

#include <err.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "keeper/deadlines.h"
#include "keeper/items.h"
#include "proto/util.h"

/* So that a busy daemon does not put off the deadlines. */
#define MESSAGES_PER_TURN 1024

static int daemon_socket = -1;
static bool fetching;

bool serve_has_daemon(void)
{
	return daemon_socket >= 0;
}

bool serve_is_fetching(void)
{
	return fetching;
}

struct pollfd serve_watch(int listener)
{
	return (struct pollfd){ serve_has_daemon() ? daemon_socket : listener,
				fetching ? POLLOUT : POLLIN, 0 };
}

static void obey(const struct keeper_message *message, int fd)
{
	switch (message->type) {
	case KEEPER_PUT:
		item_put(message, take_fd(&fd));
		if (message->kind == STORE_DEADLINE)
			deadlines_note(&message->deadline);
		break;
	case KEEPER_REMOVE:
		item_remove(item_find(message->kind, message->id));
		break;
	case KEEPER_FETCH:
		fetching = true;
		next_to_send = items;
		break;
	default:
		break;
	}
	close_fd(&fd);
}

/* Gives 0 if there may be more, -EAGAIN if not for now, and else the connection has ended. */
static int read_messages(int socket)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		struct keeper_message message;
		int fd;
		int result = keeper_receive(socket, &message, &fd);

		if (result == -EAGAIN || result == -EPIPE)
			return result;
		if (result < 0) {
			/* A daemon that is hung up on connects again, and sends everything. */
			warnx("cannot read from the daemon: %s", strerror(-result));
			return result;
		}
		obey(&message, fd);
	}
	return 0;
}

static void answer_fetch(void)
{
	int result = items_send(daemon_socket);

	if (result == 0)
		result = keeper_send(daemon_socket, &(struct keeper_message){ .type = KEEPER_DONE },
				     -1);
	fetching = result == -EAGAIN;
	if (result < 0 && !fetching)
		shutdown(daemon_socket, SHUT_WR);
}

static void greet(int socket)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	daemon_socket = socket;
	keeper_pass_credentials(socket, true);
	keeper_send(socket,
		    &(struct keeper_message){
			    .type = KEEPER_HELLO,
			    .hello = { KEEPER_VERSION, (uint32_t)getpid(), limit.rlim_cur } },
		    -1);
	keeper_pass_credentials(socket, false);
}

/* If the other end has hung up, this takes in what it has sent, and returns true. */
static bool close_if_ended(int *socket)
{
	if (poll(&(struct pollfd){ *socket, 0, 0 }, 1, 0) <= 0)
		return false;
	while (read_messages(*socket) == 0)
		continue;
	close_fd(socket);
	return true;
}

/* What a dead daemon or an earlier keeper has queued is taken in before a live daemon is heard. */
static void accept_all(int listener)
{
	for (int socket; (socket = accept(listener, NULL, NULL)) >= 0; close_fd(&socket)) {
		if (keeper_check_peer(socket) < 0)
			continue;
		if (serve_has_daemon())
			close_if_ended(&daemon_socket);
		if (!close_if_ended(&socket) && !serve_has_daemon())
			greet(take_fd(&socket));
	}
	fetching = false;
	deadlines_review();
}

void serve(int listener)
{
	if (serve_has_daemon()) {
		int result = read_messages(daemon_socket);

		if (result == 0 || result == -EAGAIN) {
			if (fetching)
				answer_fetch();
			return;
		}
		close_fd(&daemon_socket);
	}
	accept_all(listener);
}

void serve_finish(int listener)
{
	if (!serve_has_daemon())
		accept_all(listener);
	if (!serve_has_daemon())
		return;
	shutdown(daemon_socket, SHUT_RD);
	while (read_messages(daemon_socket) == 0)
		continue;
	close_if_ended(&daemon_socket);
}

int serve_hand_over(const char *dir)
{
	/* A connection that nobody accepts holds a few hundred messages, so this takes many. */
	for (next_to_send = items; next_to_send;) {
		const struct item *first = next_to_send;
		CLEANUP(close_fd) int socket = keeper_connect(dir);
		int result = socket < 0 ? socket : items_send(socket);

		if (next_to_send == first)
			return result;
	}
	return 0;
}
