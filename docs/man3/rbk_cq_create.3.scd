rbk_cq_create(3) "rdmabroker"

# NAME

rbk_cq_create, rbk_cq_destroy, rbk_cq_resize, rbk_cq_wait, rbk_cq_fd, rbk_cq_ack - make completion queues and wait on them

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_cq_create*() makes a completion queue (CQ) for at least _entries_
completions. _cq->cqe_ is the size that you got. Make it as large as all the
queues that use it together. *ibv_poll_cq*(3) and *ibv_req_notify_cq*(3) work
on it as usual.

*rbk_cq_destroy*() frees a CQ. It fails with *in-use* while a QP uses it.

*rbk_cq_resize*() gives the CQ room for at least _entries_ completions, and keeps
those that it holds. It fails with -EINVAL if they are more than _entries_. On
the relay, sends that are under way count too. Other threads' polls wait for it,
and for that time both sizes count against *max-queue-memory*. If it fails with
*timeout*, *fd-limit* or *no-memory*, the CQ may give no more completions until
a resize succeeds. The direct path of mlx5 gives *unsupported*.

*rbk_cq_wait*() takes one completion, and sleeps for up to _timeout_ms_ if
there is none. It returns 0 for a failed completion too, so check _wc->status_.
It may arm the CQ and consume its notifications.

*rbk_cq_fd*() gives an fd for an event loop. The fd becomes readable at the
first completion after *ibv_req_notify_cq*(3). It belongs to the CQ: do not
read or close it.

*rbk_cq_ack*() consumes the pending notifications. When the fd is readable, do
these steps in this order, so that you miss no completion:

```
rbk_cq_ack(cq);
ibv_req_notify_cq(cq, 0);
while (ibv_poll_cq(cq, 1, &wc) > 0)
        handle(&wc);
```

On the relay, the fd also becomes readable once when the daemon ends or
restarts. Polling then gives the outstanding requests as flushed. On the relay
of an RDMA device every received message counts as solicited.

A CQ that was given a _channel_ has no fd of its own; see
*rbk_channel_create*(3). *rbk_cq_fd*() refuses it, and so does *rbk_cq_wait*()
unless _timeout_ms_ is 0. *rbk_cq_ack*() acknowledges one event that you have
taken. *rbk_cq_destroy*() waits until all of those are acknowledged, and fails
with *in-use* after the session's timeout.

On a direct path _vector_ chooses among the device's interrupts. The relay has
only vector 0.

## struct rbk_cq_opts

@fields rbk_cq_opts

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause. *rbk_cq_wait*() returns -ETIMEDOUT if no
completion came in time, or -EAGAIN if _timeout_ms_ was 0. *rbk_cq_ack*()
returns -EAGAIN if there was no notification.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_channel_create*(3), *rbk_qp_create*(3), *rbk_wc_explain*(3)
