rbk_qp_create(3) "rdmabroker"

# NAME

rbk_qp_create, rbk_qp_pair, rbk_qp_destroy, rbk_qp_query, rbk_qp_modify, rbk_qp_attributes - make, inspect and change queue pairs

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_qp_create*() makes a queue pair (QP) of one of three types:

*IBV_QPT_RC*
	Reliable connected, the default. It starts in the INIT state, so you can post
	receives before you connect it. Connect it with *rbk_connect*(3),
	*rbk_accept*(3) or *rbk_qp_connect*(3).

*IBV_QPT_UC*
	Unreliable connected, on a device with *RBK_FEATURE_UC*. It sends and writes.
	It starts in INIT too. Connect it with *rbk_qp_connect*(3).

*IBV_QPT_UD*
	Unreliable datagram, on a device with *RBK_FEATURE_UD*. It starts in RTS, and
	each send names its peer; see *rbk_ah_create*(3). A _qkey_ with the top bit
	set is refused.

With *RBK_QP_RESET* in _flags_, the QP is as *ibv_create_qp*(3) makes it. It
starts in RESET, and a size of 0 means 0. Move it with *rbk_qp_modify*(), which
then also sets its rights or its Q_Key.

If you give no CQ, the call makes one for both queues, which you find in
_qp->send_cq_. Other QPs may use that CQ too. It is destroyed with the last of
them.

*rbk_qp_pair*() makes two QPs that are connected to each other, both with the
same options. On iWARP, _a_ must send first.

*rbk_qp_destroy*() disconnects a QP and frees it. When it has returned 0, no
peer reaches your memory through that QP.

*rbk_qp_query*() fills _info_ with the QP's state, and the sizes and settings
that it was granted. Initialise _info_ with *RBK_INIT(rbk_qp_info)*.

*rbk_qp_modify*() takes the same _attr_ and _mask_ as *ibv_modify_qp*(3). Where
that gives a bare EINVAL, the error's message names every attribute at fault.
If _faults_ is not NULL, the call fills it whatever the result. Initialise it
with *RBK_INIT(rbk_qp_faults)*. As in verbs, _path_mtu_ may be above the port's
active MTU. Packets that are too long for the link are then lost.

*rbk_qp_attributes*() fills _attr_ and _init_attr_ as *ibv_query_qp*(3) does.
The state is the device's. The other attributes are those that were last set, so
the packet sequence numbers are the first ones. It gives no alternate path.

## struct rbk_qp_opts

@fields rbk_qp_opts

## struct rbk_qp_info

@fields rbk_qp_info

## struct rbk_qp_faults

@fields rbk_qp_faults

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_cq_create*(3), *rbk_post_send*(3),
*rbk_access_parse*(3), *rbk_disconnect*(3), *rbk_srq_create*(3)
