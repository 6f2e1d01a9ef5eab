/* A session's queue of events. All but event_new() and event_set_error() need its lock. */
#pragma once

#include "lib/core/object.h"

struct event {
	struct rbk_event public;
	struct object *subject; /* destroying it drops the event; may be NULL */
	struct rbk_error error_view;
	struct error error;
	struct rbk_private_data private_data;
	char device[RBK_DEVICE_NAME_SIZE];
	struct event *prev, *next;
	struct event *subject_prev, *subject_next;
};

struct events {
	struct event *queue;
	struct event *last; /* made in advance, so that the loss of the session is always told */
	int epoll_fd;
	int queued_fd; /* an eventfd that is readable while the queue is not empty */
	bool signalled;
	bool watching_output;
};

/* NULL if memory is short. */
struct event *event_new(enum rbk_event_type type, void *user_data);
/* Publishes `event->error`. */
void event_set_error(struct event *event, const char *operation);

int events_init(struct events *events, struct error *error);
/* Comes first when a session is freed: a child of fork() shares these fds with its parent. */
void events_close_fds(struct events *events);
void events_free(struct rbk_session *session);

void events_push(struct rbk_session *session, struct event *event, struct object *subject);
/* Waits for the next event about `subject`, or about anything if that is NULL. */
int events_take(struct rbk_session *session, struct object *subject, int timeout_ms,
		struct event **event, struct error *error);
void events_drop(struct object *subject);
void events_session_lost(struct rbk_session *session, const struct error *cause);
/* Makes the event fd readable exactly when rbk_event_next() has work to do. */
void events_update_fd(struct rbk_session *session);
