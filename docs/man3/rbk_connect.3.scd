rbk_connect(3) "rdmabroker"

# NAME

rbk_connect, rbk_connect_async, rbk_route, rbk_disconnect - connect a queue pair to a server

# SYNOPSIS

@synopsis

# DESCRIPTION

These calls connect by rdma_cm, so the server may be any librdmacm program.
Write _address_ as "HOST:PORT" or "[IPV6]:PORT".

*rbk_route*() finds the device that leads to _address_. Call it before you make
the QP and its regions, since they must be on that device. The device becomes
the session's default, unless the session has one already. If _info_ is not
NULL, it gets the device's name, and as _address_ the address that a connection
would come from. A session that was opened with a device gets that device or an
error.

*rbk_connect*() connects _qp_, which must be in the INIT state, and waits for
the server's answer. If _reply_ is not NULL, it gets the server's private data,
also when the server rejects you. If the QP's device does not lead to the
server, the call fails at once with *no-route*, and the message names the right
device.

```
rbk_route(session, "192.0.2.1:7471", NULL);
rbk_region_create(session, length, access, NULL, &mr);
rbk_qp_create(session, NULL, &qp);
rbk_connect(qp, "192.0.2.1:7471", NULL, &reply);
rbk_descriptor_unpack(reply.bytes, reply.length, &remote);
```

*rbk_connect_async*() does not wait. The result comes as *RBK_EVENT_CONNECTED*
or *RBK_EVENT_CONNECT_FAILED*, with your _user_data_. The call does look up a
host name before it returns, so give a numeric address if you must not block.

*rbk_disconnect*() tells the peer, and moves the QP to the error state, which
flushes its requests. A write of the peer's that is under way may still land.
To be sure that none does, call *rbk_qp_destroy*(3).

## Addresses

A loopback host, such as 127.0.0.1, stands for the device's own address. It
reaches only a listener in the same network namespace of this machine.

If a host name has several addresses, the daemon tries up to 16 in turn, IPv4
first. Each gets an equal share of the time that is left. The daemon goes on to
the next if an address has no route, no listener or no answer. It also goes on
after a rejection without private data, since a host that listens on another of
its addresses answers that way.

## struct rbk_connect_opts

*rbk_accept*(3) and *rbk_qp_endpoint*(3) take these options too. Every field
from _initiator_depth_ to _gid_index_ takes *RBK_ZERO* to ask for 0. You get
lower depths than you ask for if the device or the peer allows less.

@fields rbk_connect_opts

## struct rbk_private_data

@fields rbk_private_data

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_listen*(3), *rbk_qp_create*(3), *rbk_qp_connect*(3),
*rbk_event_next*(3)
