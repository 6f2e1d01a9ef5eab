#include "client/commands/metrics/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "client/cli/report.h"

/*
 * libevent 2.1 limits neither the number of connections nor their age, and does not say when one
 * ends. So each has a place here, with a reference to its stream.
 */
static struct connection {
	struct bufferevent *stream; /* or NULL */
	struct event deadline;
	uint64_t number;
} connections[HTTP_CONNECTIONS_MAX];

/* libevent takes its callbacks off a stream that it is done with. */
static bool is_open(const struct connection *connection)
{
	bufferevent_event_cb on_event = NULL;

	if (connection->stream)
		bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
	return on_event;
}

static void vacate(struct connection *connection)
{
	if (!connection->stream)
		return;
	if (is_open(connection))
		bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT,
					  0);
	bufferevent_decref(connection->stream);
	connection->stream = NULL;
}

static void on_deadline(int fd, short what, void *connection)
{
	(void)fd;
	(void)what;
	vacate(connection);
}

static struct connection *make_room(void)
{
	struct connection *oldest = connections;

	for (size_t i = 0; i < ARRAY_SIZE(connections); i++) {
		if (!is_open(&connections[i])) {
			oldest = &connections[i];
			break;
		}
		if (connections[i].number < oldest->number)
			oldest = &connections[i];
	}
	vacate(oldest);
	return oldest;
}

static struct bufferevent *on_connection(struct event_base *loop, void *unused)
{
	static uint64_t last_number;
	struct connection *connection = make_room();

	(void)unused;
	connection->stream = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
	if (!connection->stream)
		return NULL;
	connection->number = ++last_number;
	bufferevent_incref(connection->stream);
	/* libevent goes on reading while it sends the reply. */
	bufferevent_setwatermark(connection->stream, EV_READ, 0, 2UL * HTTP_HEADER_BYTES_MAX);
	evtimer_add(&connection->deadline, &(struct timeval){ .tv_sec = HTTP_CONNECTION_SECONDS });
	return connection->stream;
}

void http_reply(struct evhttp_request *request, int status, const char *content_type)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	evhttp_add_header(headers, "Content-Type", content_type);
	evhttp_add_header(headers, "Connection", "close");
	/* libevent would send it. */
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	evhttp_send_reply(request, status, NULL, NULL);
}

/* "HOST:PORT", "[IPV6]:PORT" or ":PORT". Returns the port, or NULL. */
static const char *split(const char *address, char host[NI_MAXHOST])
{
	const char *colon = strrchr(address, ':');

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")] ||
	    strtoul(colon + 1, NULL, 10) > UINT16_MAX)
		return NULL;

	int length = (int)(colon - address);
	if (length > 2 && *address == '[' && colon[-1] == ']') {
		snprintf(host, NI_MAXHOST, "%.*s", length - 2, address + 1);
		return colon + 1;
	}
	snprintf(host, NI_MAXHOST, "%.*s", length, address);
	return strpbrk(host, ":[]") ? NULL : colon + 1;
}

/* Returns a socket, or a negative errno. */
static int listen_at(const struct addrinfo *place)
{
	CLEANUP(close_fd)
	int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0)
		return -errno;
	if (place->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, HTTP_CONNECTIONS_MAX) < 0)
		return -errno;
	return take_fd(&fd);
}

/* Every address is "::", unless the kernel has no IPv6. A name's IPv4 address comes first. */
static int open_socket(const char *address, int *fd)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
	char host[NI_MAXHOST];
	const char *port = split(address, host);
	struct addrinfo *places;

	if (!port)
		return fail_usage("--listen takes HOST:PORT, [IPV6]:PORT or :PORT, not \"%s\"",
				  address);

	int result = getaddrinfo(*host ? host : NULL, port, &hints, &places);
	if (result)
		return fail("cannot resolve \"%s\": %s", host, gai_strerror(result));

	const int families[] = { *host ? AF_INET : AF_INET6, *host ? AF_INET6 : AF_INET };
	*fd = -EAFNOSUPPORT;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		for (struct addrinfo *place = places; place; place = place->ai_next)
			if (*fd == -EAFNOSUPPORT && place->ai_family == families[i])
				*fd = listen_at(place);
	freeaddrinfo(places);
	return *fd < 0 ? fail("cannot listen on %s: %s", address, strerror(-*fd)) : 0;
}

static int announce(int fd)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];

	if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
	    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		return fail("cannot learn the socket's address");
	printf(address.ss_family == AF_INET6 ? "listening on [%s]:%s\n" : "listening on %s:%s\n",
	       host, port);
	return flush_stdout();
}

int http_serve(const char *address, http_handler *handler, void *argument)
{
	/* They last as long as the process. */
	static struct event_base *loop;
	static struct evhttp *server;
	int fd = -1;
	int status = open_socket(address, &fd);

	if (status)
		return status;
	loop = event_base_new();
	server = loop ? evhttp_new(loop) : NULL;
	if (!server || evhttp_accept_socket(server, fd) < 0)
		return fail_no_memory();
	for (size_t i = 0; i < ARRAY_SIZE(connections); i++)
		evtimer_assign(&connections[i].deadline, loop, on_deadline, &connections[i]);
	evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(server, HTTP_HEADER_BYTES_MAX);
	evhttp_set_max_body_size(server, 0);
	evhttp_set_bevcb(server, on_connection, NULL);
	evhttp_set_gencb(server, handler, argument);
	status = announce(fd);
	if (status)
		return status;
	event_base_dispatch(loop);
	return fail("the event loop has failed");
}
