rbk_ah_create(3) "rdmabroker"

# NAME

rbk_ah_create, rbk_ah_destroy, rbk_qp_attach, rbk_qp_detach - address datagrams, and join multicast groups

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_ah_create*() makes an address handle, on a device that has
*RBK_FEATURE_UD*. _attr_ is as for *ibv_create_ah*(3), and _pd_ is that of the
UD QPs that will use the handle. Each send names a handle, the peer's QP number
and the peer's Q_Key:

```
rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UD, .qkey = 7), &qp);
rbk_ah_create(qp->pd, &attr, &wr.wr.ud.ah);
wr.wr.ud.remote_qpn = peer_qpn;
wr.wr.ud.remote_qkey = 7;
ibv_post_send(qp, &wr, &bad_wr);
```

RoCE needs a route header (_is_global_) with the peer's GID. *local* takes that,
or the LID of its port. Bits of _flow_label_ above the lowest 20 are ignored.
As in verbs, the first 40 bytes of each receive are for the route header. A
_remote_qkey_ with the top bit stands for the sending QP's own Q_Key, except on
the direct path of rxe.

*rbk_ah_destroy*() frees a handle. First wait for the completion of each send
that names it.

*rbk_qp_attach*() lets a UD QP receive what is sent to a multicast group, on a
device that has *RBK_FEATURE_MULTICAST*. Attaching twice to one _gid_ is the same
as once, whatever the _lid_. As with *ibv_attach_mcast*(3), it does not tell the
network's switches.

*rbk_qp_detach*() takes the QP out of a group. Destroying a QP takes it out of
all of them.

The domain's *connect-to* must allow the address of each handle and group. A
domain whose *accept-from* leaves any peer out can have no UD QP; see
*rdmabroker.conf*(5).

On a direct path, handles and memberships survive a restart of the daemon. On
the relay they end, and a send that names such a handle is refused.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_qp_create*(3), *rbk_qp_endpoint*(3),
*rbk_device_gid*(3)
