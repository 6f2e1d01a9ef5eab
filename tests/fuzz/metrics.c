/*
 * The metrics server, between HTTP clients that send anything and the whole daemon. Each page must
 * be in Prometheus's format, and whatever came before, a new client must get one.
 */
#include <event2/buffer.h>
#include <event2/event.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/commands/commands.h"
#include "client/commands/metrics/http.h"
#include "proto/text.h"
#include "tests/fuzz/support/broker.h"
#include "tests/fuzz/support/clients.h"
#include "tests/fuzz/support/program.h"
#include "tests/fuzz/support/simulation.h"

#define STEP(NAME) FUZZ__METRICS_STEP__STEP_##NAME
#define SCRAPE "GET /metrics HTTP/1.1\r\n\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define SCRIPTED 4
#define CROWD_MAX (HTTP_CONNECTIONS_MAX + 8)
#define REPEATS_MAX 100
#define ANSWER_MAX MIB
#define SERIES_MAX 4096
#define TURNS 6

const struct script_language script_language = {
	.step = &fuzz__metrics_step__descriptor,
	.words =
		(const char *const[]){ "", "a", "c", "q\"\\ \xc3\xa9", "users=root", SCRAPE, "\r\n",
				       "HEAD /metrics HTTP/1.0\r\n\r\n", "GET / HTTP/1.1\r\n",
				       "GET http://a/metrics?b HTTP/1.1\r\n", "POST * HTTP/1.1\r\n",
				       "Content-Length: 1\r\n", "Transfer-Encoding: chunked\r\n",
				       "Expect: 100-continue\r\n", "Connection: keep-alive\r\n",
				       NULL },
};

static struct peer {
	int socket;
	size_t length;
	char *answer;
} peers[SCRIPTED + CROWD_MAX];

static struct {
	const uint8_t *script;
	size_t script_size;
	struct event_base *loop;
	struct evhttp *server;
	struct evbuffer *page;
	int unused_socket;
	struct sockaddr_un address;
	socklen_t address_size;
	struct peer *current;
	const struct item *last_sent;
	size_t crowd;
	unsigned int repeats;
} run;

void note_reply(const Rbk__Reply *reply)
{
}

static const char *skip_labels(const char *at)
{
	do {
		size_t length = strspn(++at, NAME_LETTERS);

		require(length && strncmp(at + length, "=\"", 2) == 0);
		for (at += length + 2; *at != '"'; at++)
			require(*at && (*at != '\\' || (*++at && strchr("\\\"n", *at))));
	} while (*++at == ',');
	require(*at == '}');
	return at + 1;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Each sample follows its declaration, and no declaration or series comes twice. */
static void check_page(char *page)
{
	static char *series[SERIES_MAX];
	const char *declared = "";
	size_t count = 0;

	for (char *line; *page && (line = strsep(&page, "\n"));) {
		require(page && text_is_printable(line) && count < SERIES_MAX);
		if (strncmp(line, "# HELP ", strlen("# HELP ")) == 0)
			continue;

		char *value = strrchr(line, ' ');
		require(value);
		*value++ = '\0';
		series[count++] = line;
		if (strncmp(line, "# TYPE ", strlen("# TYPE ")) == 0) {
			declared = line + strlen("# TYPE ");
			require(strcmp(value, "gauge") == 0 || strcmp(value, "counter") == 0);
			continue;
		}

		size_t length = strspn(line, NAME_LETTERS);
		require(length && length == strlen(declared) &&
			strncmp(line, declared, length) == 0);
		require(!line[length] || (line[length] == '{' && !*skip_labels(line + length)));
		require(strcmp(value, "+Inf") == 0 ||
			(*value && !value[strspn(value, "0123456789")]));
	}
	qsort(series, count, sizeof(*series), by_text);
	for (size_t i = 1; i < count; i++)
		if (strcmp(series[i - 1], series[i]) == 0)
			fail("%s comes twice", series[i]);
}

static void hang_up(struct peer *peer)
{
	close_fd(&peer->socket);
	free(peer->answer);
	*peer = (struct peer){ .socket = -1 };
}

/* Returns whether the server has hung up. */
static bool read_answer(struct peer *peer)
{
	static char bytes[64 * KIB];
	ssize_t length;

	while ((length = recv(peer->socket, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0) {
		peer->answer = realloc(peer->answer, peer->length + (size_t)length + 1);
		*(char *)mempcpy(peer->answer + peer->length, bytes, (size_t)length) = '\0';
		peer->length += (size_t)length;
		require(peer->length < ANSWER_MAX);
	}
	return length == 0 || errno != EAGAIN;
}

static void check_answer(const struct peer *peer)
{
	char *body = peer->answer ? strstr(peer->answer, "\r\n\r\n") : NULL;

	if (!peer->answer)
		return;
	if (fuzz_tracing)
		dprintf(STDERR_FILENO, "%s\n", peer->answer);
	require(strncmp(peer->answer, "HTTP/", strlen("HTTP/")) == 0 && body);
	if (strstr(peer->answer, "version=0.0.4"))
		check_page(body + strlen("\r\n\r\n"));
}

static void serve(void)
{
	for (int i = 0; i < TURNS; i++)
		event_base_loop(run.loop, EVLOOP_NONBLOCK);
}

static void connect_peer(struct peer *peer)
{
	if (peer->socket >= 0)
		return;
	peer->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	require(connect(peer->socket, (struct sockaddr *)&run.address, run.address_size) == 0);
}

static void transmit(struct peer *peer, const void *bytes, size_t length)
{
	connect_peer(peer);
	send(peer->socket, bytes, length, MSG_NOSIGNAL);
}

/* Returns how many the server still has. */
static size_t review_peers(void)
{
	size_t open = 0;

	for (struct peer *peer = peers; peer < peers + ARRAY_SIZE(peers); peer++) {
		if (peer->socket < 0)
			continue;
		if (!read_answer(peer)) {
			open++;
			continue;
		}
		check_answer(peer);
		hang_up(peer);
	}
	return open;
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__MetricsStep *step = message;

	switch (step->step_case) {
	case STEP(DAEMON):
		clients_run_inner(item, step->daemon);
		return;
	case STEP(CONNECTION):
		run.current = &peers[step->connection % SCRIPTED];
		return;
	case STEP(SEND):
		run.last_sent = item;
		transmit(run.current, item->bytes, item->length);
		break;
	case STEP(REPEAT):
		for (uint32_t i = 0;
		     run.last_sent && i < step->repeat && run.repeats++ < REPEATS_MAX; i++)
			transmit(run.current, run.last_sent->bytes, run.last_sent->length);
		break;
	case STEP(SHUT_DOWN):
		shutdown(run.current->socket, step->shut_down % 2 ? SHUT_WR : SHUT_RD);
		break;
	case STEP(HANG_UP):
		hang_up(run.current);
		break;
	case STEP(CROWD):
		for (uint32_t i = 0; i < step->crowd && run.crowd < CROWD_MAX; i++)
			connect_peer(&peers[SCRIPTED + run.crowd++]);
		break;
	case STEP(WAIT_MS):
		simulation_pass_time(step->wait_ms);
		break;
	case STEP(NO_DAEMON):
		program_finds_no_daemon = step->no_daemon;
		break;
	default:
		break;
	}
	serve();
	require(review_peers() <= HTTP_CONNECTIONS_MAX);
}

static void check_scrape(void)
{
	struct peer peer = { .socket = -1 };

	program_finds_no_daemon = false;
	simulation_pass_time(2000);
	transmit(&peer, SCRAPE, strlen(SCRAPE));
	serve();
	require(read_answer(&peer) && peer.answer && strstr(peer.answer, "\nrdmabroker_up 1\n"));
	check_answer(&peer);
	hang_up(&peer);
}

__typeof__(evhttp_accept_socket) __real_evhttp_accept_socket, __wrap_evhttp_accept_socket;
__typeof__(evbuffer_new) __real_evbuffer_new, __wrap_evbuffer_new;
__typeof__(event_base_dispatch) __wrap_event_base_dispatch;
__typeof__(access) __wrap_access;
__typeof__(signal) __wrap_signal;

/* A Unix socket takes the place of the server's own, as it has no delays and no ports to use up. */
int __wrap_evhttp_accept_socket(struct evhttp *server, int fd)
{
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr *address = (struct sockaddr *)&run.address;

	run.server = server;
	run.unused_socket = fd;
	run.address.sun_family = AF_UNIX;
	run.address_size = sizeof(run.address);
	require(bind(listener, address, sizeof(sa_family_t)) == 0 &&
		listen(listener, SOMAXCONN) == 0);
	require(getsockname(listener, address, &run.address_size) == 0);
	return __real_evhttp_accept_socket(server, listener);
}

/* The server keeps its latest page until the process ends. */
struct evbuffer *__wrap_evbuffer_new(void)
{
	return run.page = __real_evbuffer_new();
}

int __wrap_event_base_dispatch(struct event_base *loop)
{
	run.loop = loop;
	script_run(run.script, run.script_size, run_step);
	clients_finish();
	check_scrape();
	simulation_pass_time(HTTP_CONNECTION_SECONDS * 1000 + 1);
	serve();
	require(review_peers() == 0);
	return 0;
}

/* monitor.sock is within reach. */
int __wrap_access(const char *path, int mode)
{
	return 0;
}

/* Ctrl-C stays with libFuzzer. */
sighandler_t __wrap_signal(int number, sighandler_t handler)
{
	return SIG_DFL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	/* As the tool's main() does. */
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	run = (__typeof__(run)){ .script = data, .script_size = size, .current = peers };
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i].socket = -1;
	broker_start();
	run_metrics(&(struct invocation){ .option[OPTION_LISTEN] = "127.0.0.1:0" });
	require(run.loop);
	evbuffer_free(run.page);
	evhttp_free(run.server);
	event_base_free(run.loop);
	close(run.unused_socket);
	broker_stop();
	require_holdings(before);
	return 0;
}
