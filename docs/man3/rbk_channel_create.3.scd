rbk_channel_create(3) "rdmabroker"

# NAME

rbk_channel_create, rbk_channel_next, rbk_channel_destroy - wait for several completion queues on one fd

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_channel_create*() makes a completion channel on the device of _context_,
which *rbk_device_context*(3) gives. A CQ that names it in its options sends its
events there, and has no fd of its own. A channel counts against *max-channels*,
and *rdmabrokerctl channels* lists it.

*rbk_channel_next*() takes one event and gives its CQ, as *ibv_get_cq_event*(3)
does. A CQ has an event at its first completion after *ibv_req_notify_cq*(3).
Acknowledge each event, by *rbk_cq_ack*(3) or *ibv_ack_cq_events*(3):

```
rbk_channel_next(channel, &cq);
rbk_cq_ack(cq);
ibv_req_notify_cq(cq, 0);
while (ibv_poll_cq(cq, 1, &wc) > 0)
        handle(&wc);
```

The call waits in *read*(2) on _channel->fd_. So a signal ends the wait unless
its handler has *SA_RESTART*, and a thread can be cancelled there. You may poll
the fd and make it non-blocking. Do not read or close it.

You never get an event of a CQ that has been destroyed, and such an event does
not keep the fd readable. If dozens of events are unread on the relay, further
events of one CQ count as one.

*rbk_channel_destroy*() frees a channel. It fails with *in-use* while a CQ uses
it.

On a direct path a channel outlasts a restart of the daemon. On the relay it
ends with the daemon. Each of its CQs then gets one last event, after which
polling gives the outstanding requests as flushed, and *rbk_channel_next*()
fails from then on.

If the daemon ends the session, a wait on a direct path goes on, as it does in
verbs when a device fails. The session's events tell of that.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause. *rbk_channel_next*() returns -EAGAIN if the
fd is non-blocking and no event is waiting, and -EINTR after a signal.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_cq_create*(3), *rbk_device_context*(3)
