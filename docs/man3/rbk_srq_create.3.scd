rbk_srq_create(3) "rdmabroker"

# NAME

rbk_srq_create, rbk_srq_modify, rbk_srq_query, rbk_srq_destroy - make shared receive queues

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_srq_create*() makes a shared receive queue (SRQ), on a device that has
*RBK_FEATURE_SRQ*. Give it as _srq_ to *rbk_qp_create*(3), and post receives to
it with *ibv_post_srq_recv*(3). Each message to one of its QPs takes the next
receive, and completes on that QP's CQ. An SRQ and its QPs must be in one PD.

```
rbk_srq_create(session, RBK_OPTS(rbk_srq_opts, .depth = 1024), &srq);
rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .srq = srq, .send_cq = cq), &qp);
ibv_post_srq_recv(srq, &wr, &bad_wr);
```

*rbk_srq_modify*() with *IBV_SRQ_LIMIT* asks for one event when fewer than
_attr->srq_limit_ receives are left. *rbk_event_next*(3) gives it, with
*IBV_EVENT_SRQ_LIMIT_REACHED* in _async_. An SRQ cannot be resized, so
*IBV_SRQ_MAX_WR* fails with *unsupported*.

*rbk_srq_query*() fills _attr_ with the sizes that were granted, and the limit.

*rbk_srq_destroy*() frees an SRQ. It fails with *in-use* while a QP uses it.

On a direct path an SRQ survives a restart of the daemon. On the relay it ends
with its QPs, and you get *IBV_EVENT_SRQ_ERR*.

## struct rbk_srq_opts

@fields rbk_srq_opts

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_qp_create*(3), *rbk_device_query*(3)
