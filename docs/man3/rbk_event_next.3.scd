rbk_event_next(3) "rdmabroker"

# NAME

rbk_event_next, rbk_event_fd, rbk_event_free - take a session's events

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

## enum rbk_event_type

Ignore a type that you do not know, since later releases may add some. The
brackets name the fields of the event that each type sets.

@fields rbk_event_type

The last four types come for every device that the session has used. Only the
latest event of each of those types is kept.

## struct rbk_event

@fields rbk_event

# RETURN VALUE

*rbk_event_next*() and *rbk_event_fd*() return 0 on success. On failure they
return a negative errno, and *rbk_last_error*(3) gives the cause.
*rbk_event_next*() returns -ETIMEDOUT if no event came in time, or -EAGAIN if
_timeout_ms_ was 0.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_open*(3), *rbk_listen*(3), *rbk_cq_fd*(3)
