rbk_cm_create(3) "rdmabroker"

# NAME

rbk_cm_create, rbk_cm_destroy, rbk_cm_query, rbk_cm_bind, rbk_cm_listen, rbk_cm_resolve, rbk_cm_resolve_route, rbk_cm_connect, rbk_cm_accept, rbk_cm_reject, rbk_cm_qp_attr, rbk_cm_establish, rbk_cm_disconnect, rbk_cm_join, rbk_cm_leave - connect step by step, with an rdma_cm id

# SYNOPSIS

@synopsis

# DESCRIPTION

An id is the daemon's counterpart of a _struct rdma_cm_id_ that has no QP. You
take each step of the handshake, and move your QP with *rbk_qp_modify*(3). Use
it to hold a port, to see the peer's answer before the QP is connected, or for
UD QPs. For all else *rbk_connect*(3) and *rbk_accept*(3) are shorter. The peer
may use either, or librdmacm.

A step that waits for the network returns at once. It ends in *RBK_EVENT_CM*,
whose _cm_info->state_ is the new state. A failure, a rejection or a disconnect
gives the state *RBK_CM_ENDED*, with _error_ set unless it is a disconnect. An
id that has ended can only be destroyed.

[[ *call*
:[ *in the state*
:[ *leads to*
|  *rbk_cm_bind*()
:  NEW
:  BOUND
|  *rbk_cm_listen*()
:  BOUND
:  ENDED, and a listener
|  *rbk_cm_resolve*()
:  NEW, BOUND
:  RESOLVING, then RESOLVED
|  *rbk_cm_resolve_route*()
:  RESOLVED
:  ROUTING, then ROUTED
|  *rbk_cm_connect*()
:  ROUTED
:  CONNECTING, then RESPONDED
|  *rbk_cm_establish*()
:  RESPONDED
:  ESTABLISHED, with no event
|  *rbk_cm_accept*()
:  REQUESTED
:  ACCEPTING, then ESTABLISHED
|  *rbk_cm_reject*()
:  REQUESTED, RESPONDED
:  ENDED, with no event
|  *rbk_cm_disconnect*()
:  CONNECTING or later
:  ENDED

*rbk_cm_create*() with _opts->request_ makes an id in the state REQUESTED, from
a request of any listener. If the call fails, the peer is rejected. If the peer
has given up, the id may be ENDED from the start, and cannot accept.
*rbk_cm_query*() gives an id's state, device and addresses. *rbk_cm_destroy*()
frees it in any state, and disconnects or rejects its peer.

*rbk_cm_bind*() holds a port, which the domain's *listen-ports* must allow. Port
0 takes a free one. A wildcard address leaves the id on no one device, and so
does a loopback one, except on *local*. *rbk_cm_listen*() makes a listener on
the port, as *rbk_listen*(3) does.

*rbk_cm_resolve*() finds the device that leads to _peer_, which *connect-to*
must allow. If the id is not bound, _source_ may name one of this host's
addresses, with port 0. A _timeout_ms_ of 0 means 10 s, and the most is 60 s.

*rbk_cm_qp_attr*() gives the attributes for INIT as soon as the id has a device.
They hold every remote right that the device and the domain allow, so remove
those that the peer does not need. It gives those for RTR and RTS in the states
REQUESTED and RESPONDED. Move the QP to RTS before you accept or establish.

_param->qpn_ must be the number of one of the domain's QPs on the id's device.
The end of an id leaves its QP as it is, so move the QP to the error state or
destroy it to shut the peer out.

A QP of the session that is moved to the very peer and QP number that an id
gave needs only the policy key that let the id through. Any other move needs
both *accept-from* and *connect-to*.

## iWARP

The kernel moves the QP itself. Leave it in INIT: the masks for RTR and RTS are
0, and *rbk_cm_connect*() leads straight to ESTABLISHED. The QP must be the
session's own, and destroying it ends the id.

## Datagrams

An id with *RBK_CM_DATAGRAM* asks a listener for the number of a UD QP, and
connects nothing. *rbk_cm_connect*() leads straight to ESTABLISHED, whose
_cm_info_ has _ah_attr_, _remote.qpn_ and _remote.qkey_. An accept is complete
when it returns. Private data is up to 180 bytes in a request, and 136 in an
answer.

*rbk_cm_join*() joins a multicast group. The id must be bound to one address, or
have resolved that of the group, and can be in 1024 groups. The event
*RBK_EVENT_CM_JOINED* has the same three members for sending to the group. To
receive, attach a QP to _ah_attr.grh.dgid_ and _ah_attr.dlid_ with
*rbk_qp_attach*(3). *rbk_cm_leave*() leaves the group, and detaches no QP.

## Restarts

An id that is NEW or BOUND outlasts a restart of the daemon. So does an
ESTABLISHED one if it is a datagram id, or on a direct path. Any other ends with
the error *restarted*.

## struct rbk_cm_opts

@fields rbk_cm_opts

## struct rbk_cm_param

@fields rbk_cm_param

## struct rbk_cm_info

@fields rbk_cm_info

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_connect*(3), *rbk_event_next*(3), *rbk_listen*(3)
