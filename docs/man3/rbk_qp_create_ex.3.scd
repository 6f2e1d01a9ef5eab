rbk_qp_create_ex(3) "rdmabroker"

# NAME

rbk_qp_create_ex, rbk_qp_extended - make queue pairs as verbs does, and use the extended calls

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_qp_create_ex*() makes an RC, UC or UD QP in the RESET state, as
*ibv_create_qp_ex*(3) does, and writes the sizes that it got to _attr->cap_.
Move it on with *rbk_qp_modify*(3), and end it with *rbk_qp_destroy*(3).
_comp_mask_ must have *IBV_QP_INIT_ATTR_PD*, and may have
*IBV_QP_INIT_ATTR_SEND_OPS_FLAGS*. Creation flags, and operations that the QP's
type or the device lacks, give *unsupported*.

*rbk_qp_extended*() gives the _struct ibv_qp_ex_ of a QP that was made with
*IBV_QP_INIT_ATTR_SEND_OPS_FLAGS*, as *ibv_qp_to_qp_ex*(3) does.

## Posting

The calls of *ibv_wr_post*(3) work on every data path, but for those of TSO and
XRC. They collect the requests in the library, and copy inline data at once.
*ibv_wr_complete*(3) posts all of them or none. It returns EINVAL if one is
malformed and ENOMEM if the send queue lacks room, and *rbk_last_error*(3) gives
the cause.

Threads take turns from *ibv_wr_start*(3) to the end of a batch.
*ibv_post_send*(3) does not wait for that turn. If another thread fills the send
queue with it during *ibv_wr_complete*(3), only a part of the batch is posted.

## Polling

*ibv_create_cq_ex*(3) makes a CQ for *ibv_start_poll*(3) and its companions,
with the fields of *IBV_WC_STANDARD_FLAGS*. Timestamps, other fields, a parent
domain and *IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN* give EOPNOTSUPP. To every other
call, such as *rbk_cq_destroy*(3), pass *ibv_cq_ex_to_cq*() of it.

# RETURN VALUE

*rbk_qp_create_ex*() returns 0 on success, or a negative errno.
*rbk_qp_extended*() returns NULL on failure. *rbk_last_error*(3) gives the
cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_device_context*(3), *rbk_qp_create*(3), *rbk_cq_create*(3)
