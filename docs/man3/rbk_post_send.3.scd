rbk_post_send(3) "rdmabroker"

# NAME

rbk_post_send, rbk_post_recv, rbk_post_read, rbk_post_write, rbk_post_fetch_add, rbk_post_compare_swap, rbk_post_send_list, rbk_post_recv_list - post work requests

# SYNOPSIS

@synopsis

# DESCRIPTION

You can post with *ibv_post_send*(3) and *ibv_post_recv*(3) as usual. These
calls are shorthand that checks the ranges first, and leaves an error that
names the cause.

The first six each post one signalled request. Its completion carries _wr_id_.
_buffer_ or _old_ must lie inside _mr_, which must be in the QP's PD. Leave
that memory alone until the request has completed.

*rbk_post_send*() sends _length_ bytes, and *rbk_post_recv*() offers a buffer
for the peer's next send.

*rbk_post_read*() and *rbk_post_write*() read or write the peer's memory.
_remote_ is the descriptor that the peer has sent you, and _offset_ counts from
the start of what it describes.

*rbk_post_fetch_add*() adds _add_ to the 8 bytes at _offset_.
*rbk_post_compare_swap*() replaces them with _swap_ if they equal _compare_.
Both are atomic, and both store the earlier value in _old_.
A device that has no atomics refuses them with *bad-work-request*.

*rbk_post_send_list*() and *rbk_post_recv_list*() take the same lists as the
two verbs. If _bad_wr_ is not NULL, a failure sets it to the first request that
was not posted.

On a device with *RBK_FEATURE_ATOMIC_WRITE*, an RC QP also takes
*IBV_WR_ATOMIC_WRITE*. Give the target in _wr.rdma_, and exactly 8 bytes in the
SGEs. They are copied when you post, and need not be registered.

On *local*, the posting thread usually carries out a write or read within its
domain itself. The call then takes as long as the copy.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause. A full queue gives -EBUSY, where the verbs
give ENOMEM. Success means only that the request was posted. Its completion
tells how it ended.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_cq_wait*(3), *rbk_wc_explain*(3),
*rbk_region_describe*(3)
