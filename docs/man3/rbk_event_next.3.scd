rbk_event_next(3) "rdmabroker"

# NAME

rbk_event_next, rbk_event_fd, rbk_event_free, rbk_async_fd, rbk_async_next - take a session's events

# SYNOPSIS

@synopsis

# DESCRIPTION

Events report connection requests, the results of asynchronous calls, and
things that happen to a session's objects. Completions are not events; see
*rbk_cq_wait*(3).

*rbk_event_next*() takes the next event, and waits for up to _timeout_ms_ if
there is none. When you destroy an object, the library drops the events about
it that you have not taken yet.

*rbk_event_free*() frees an event, with its error and private data. A _request_
in it stays valid until you answer it.

*rbk_event_fd*() gives an fd for an event loop. It is readable whenever an
event may be waiting. It belongs to the session: do not read or close it. When
it is readable, take events until there are none:

```
while (rbk_event_next(session, 0, &event) == 0) {
        handle(event);
        rbk_event_free(event);
}
```

*rbk_async_fd*() splits the session's events in two, so that one thread can
handle the async events of verbs and another the rest. Each later event that
has _async_ goes to a second queue, of which it gives the fd.
*rbk_async_next*() takes from that queue. The session of a context that
*ibv_open_device*(3) gives under *rdmabrokerctl run* is split already: leave
that queue to *ibv_get_async_event*(3).

## enum rbk_event_type

Ignore a type that you do not know, since later releases may add some. The
brackets name the fields of the event that each type sets.

@fields rbk_event_type

The four types from *RBK_EVENT_PORT_DOWN* on come for every device that the
session has used. Only the latest event of each of those types is kept.

## Async events

_async_ is the event as *ibv_get_async_event*(3) would give it. It needs no
acknowledgement. These types have it:

*RBK_EVENT_QP_ERROR*
	*IBV_EVENT_QP_ACCESS_ERR* or *IBV_EVENT_QP_REQ_ERR* if the device says so,
	else *IBV_EVENT_QP_FATAL*. *RBK_EVENT_DISCONNECTED* has the latter if a
	restart has ended the QP.

*RBK_EVENT_CQ_ERROR*
	*IBV_EVENT_CQ_ERR*.

*RBK_EVENT_PORT_DOWN*, *RBK_EVENT_PORT_UP*, *RBK_EVENT_ADDRESS_CHANGED*
	*IBV_EVENT_PORT_ERR*, *IBV_EVENT_PORT_ACTIVE* and *IBV_EVENT_GID_CHANGE*.

*RBK_EVENT_DEVICE_REMOVED*, *RBK_EVENT_SESSION_LOST*
	*IBV_EVENT_DEVICE_FATAL*.

*RBK_EVENT_ASYNC*
	Any other event that the device raises for a QP, an SRQ or its port, such as
	*IBV_EVENT_SRQ_LIMIT_REACHED*, *IBV_EVENT_QP_LAST_WQE_REACHED* or
	*IBV_EVENT_LID_CHANGE*. One that is queued already is not queued again.

## struct rbk_event

@fields rbk_event

# RETURN VALUE

All but *rbk_event_free*() return 0 on success. On failure they return a
negative errno, and *rbk_last_error*(3) gives the cause. *rbk_event_next*() and
*rbk_async_next*() return -ETIMEDOUT if no event came in time, or -EAGAIN if
_timeout_ms_ was 0.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_open*(3), *rbk_listen*(3), *rbk_cq_fd*(3)
