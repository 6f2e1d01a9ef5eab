/* A session's queue of events. All but event_make() and event_set_error() need its lock. */
#pragma once

#include "lib/core/object.h"

struct event {
	struct rbk_event public;
	struct event_queue *queue;
	struct event **subject; /* the list of events about one thing that it is in, or NULL */
	struct object *owned;	/* freed with it if the program never takes it, or NULL */
	struct rbk_error error_view;
	struct error error;
	struct rbk_private_data private_data;
	struct ibv_async_event async;
	char device[RBK_DEVICE_NAME_SIZE];
	struct event *prev, *next;
	struct event *subject_prev, *subject_next;
};

struct event_queue {
	struct event *list;
	int epoll_fd;
	int queued_fd; /* an eventfd that is readable while the list is not empty */
	bool signalled;
	bool watching_output;
};

struct events {
	struct event_queue main;
	struct event_queue async; /* in use once it has its fds */
	struct event *last; /* made in advance, so that the loss of the session is always told */
};

/* EVENT(CQ_ERROR, .cq = cq) */
#define EVENT(TYPE, ...) (&(struct rbk_event){ .type = RBK_EVENT_##TYPE, __VA_ARGS__ })
/* For its `async`, which event_make() copies: ASYNC(IBV_EVENT_CQ_ERR, cq, cq) */
#define ASYNC(type, member, value)                                                                 \
	(&(struct ibv_async_event){ .element.member = (value), .event_type = (type) })

/* NULL if memory is short. */
struct event *event_make(const struct rbk_event *fields);
void event_set_error(struct event *event, const struct error *error, const char *operation);

/* `subject` may be NULL. */
void events_push(struct rbk_session *session, struct event *event, struct event **subject);
/* Makes and pushes an event about an object, unless memory is short. `error` may be NULL. */
void events_report(struct object *object, const struct rbk_event *fields,
		   const struct error *error);
void events_remove(struct rbk_session *session, struct event *event);
/* Frees the events of a subject, or of the whole queue. */
void events_drop(struct rbk_session *session, struct event *const *list);
/* Makes each queue's fd readable exactly when taking from it has work to do. */
void events_update_fd(struct rbk_session *session);
