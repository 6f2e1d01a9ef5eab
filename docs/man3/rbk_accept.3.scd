rbk_accept(3) "rdmabroker"

# NAME

rbk_accept, rbk_accept_async, rbk_reject, rbk_request_device, rbk_request_peer, rbk_request_data, rbk_request_domain, rbk_request_is_loopback - inspect and answer a connection request

# SYNOPSIS

@synopsis

# DESCRIPTION

A request comes from *rbk_listener_next*(3) or in an event. Answer it with one
of the first three calls. Each of them frees the request, even if it fails.

*rbk_accept*() connects _qp_ to the peer, and waits until the connection is up.
The QP must be in the INIT state, and on the request's device. Post its first
receives beforehand. If the call fails, the peer is rejected. *rbk_connect*(3)
describes the options.

```
const char *device = rbk_request_device(request);

rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .device = device), &qp);
rbk_accept(request, qp,
           RBK_OPTS(rbk_connect_opts, .private_data = packed,
                    .private_data_length = sizeof(packed)));
```

*rbk_accept_async*() does not wait. The result comes as *RBK_EVENT_CONNECTED*
or *RBK_EVENT_CONNECT_FAILED*, with your _user_data_. If you poll the peer's
first message before you have read that event, you can reply at once. That one
post may wait for the daemon.

*rbk_reject*() turns the peer away, and sends it up to *RBK_REJECT_DATA_MAX*
(148) bytes of _private_data_, which may be NULL.

The other calls tell you who is asking. Their results last as long as the
request.

*rbk_request_device*()
	The device on which the request came in.

*rbk_request_peer*()
	The peer's address and port.

*rbk_request_data*()
	The peer's private data.

*rbk_request_domain*()
	The peer's domain, if the peer is a client of the same daemon. For any other
	peer it is "". A peer cannot forge it.

*rbk_request_is_loopback*()
	1 if either end named a loopback address, and otherwise 0. The peer's
	address may be the device's even then.

To admit only the programs of one domain on this host:

```
if (strcmp(rbk_request_domain(request), "web") != 0)
        rbk_reject(request, NULL, 0);
```

# RETURN VALUE

*rbk_accept*(), *rbk_accept_async*() and *rbk_reject*() return 0 on success. On
failure they return a negative errno, and *rbk_last_error*(3) gives the cause.
The other calls return what is listed above.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_listen*(3), *rbk_qp_create*(3), *rbk_event_next*(3)
