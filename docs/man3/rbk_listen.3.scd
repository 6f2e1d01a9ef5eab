rbk_listen(3) "rdmabroker"

# NAME

rbk_listen, rbk_listener_address, rbk_listener_next, rbk_listener_destroy - listen for connection requests

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_listen*() listens by rdma_cm on _address_, which is "HOST:PORT" or
"[IPV6]:PORT". The peers may be any librdmacm programs. Port 0 takes a free
port.

- With an empty host, as in ":7471", it takes IPv4 and IPv6 peers on every
  device that the domain may use, also on devices that appear later.
- With a loopback host it takes only peers in the same network namespace of this
  machine. It still occupies the port on all addresses.
- With a host name it listens on the first of the name's addresses that belongs
  to a device.

*rbk_listener_address*() gives the address with the port that was granted. The
string lasts as long as the listener.

*rbk_listener_next*() takes the listener's next request, and waits for up to
_timeout_ms_ if there is none. An event loop gets the same requests from
*rbk_event_next*(3), as *RBK_EVENT_CONNECT_REQUEST*. Answer every request with
*rbk_accept*(3) or *rbk_reject*(3).

*rbk_listener_destroy*() rejects the unanswered requests and frees the
listener. Connections stay up. You must still answer the requests that you have
taken, to free them.

## struct rbk_listen_opts

@fields rbk_listen_opts

## RBK_LISTEN_LEAVE_ROOM

If a server makes a QP for each peer, idle peers can use up its domain's
quotas. With this flag the daemon rejects a new peer if the session would then
hold more of a quota for its peers than is left free. All such sessions of a
domain together leave an eighth of each quota free.

The daemon counts the session's QPs, and all but the first of its CQs and of
the regions that it has made. It always admits a session's first peer. In a
burst of requests one may get through, and accepting it then fails with
*quota*.

# RETURN VALUE

*rbk_listener_address*() returns a string. The other calls return 0 on success.
On failure they return a negative errno, and *rbk_last_error*(3) gives the
cause. *rbk_listener_next*() returns -ETIMEDOUT if no request came in time, or
\-EAGAIN if _timeout_ms_ was 0.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_accept*(3), *rbk_connect*(3)
