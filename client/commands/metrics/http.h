/* libevent's HTTP server, with limits on what its clients can take. */
#pragma once

#include <event2/http.h>

/* A connection serves one request, and ends this long after it began, however busy it is. */
#define HTTP_CONNECTION_SECONDS 15
/* One more takes the place of the oldest, so that idle ones keep nobody out. */
#define HTTP_CONNECTIONS_MAX 64
#define HTTP_HEADER_BYTES_MAX 8192

/* Answers a GET or a HEAD, by http_reply(). */
typedef void http_handler(struct evhttp_request *request, void *argument);

/* Prints the address, and serves until the process ends. Returns only a failure's exit status. */
int http_serve(const char *address, http_handler *handler, void *argument);
/* The body is what has been added to the request's output buffer. */
void http_reply(struct evhttp_request *request, int status, const char *content_type);
