rbk_region_describe(3) "rdmabroker"

# NAME

rbk_region_describe, rbk_descriptor_pack, rbk_descriptor_unpack, rbk_descriptor_check - tell a peer how to reach a region

# SYNOPSIS

@synopsis

# DESCRIPTION

A descriptor holds what a peer needs to read or write a region. The peer passes
it to *rbk_post_read*(3) and the like, or copies its address and rkey into its
own work requests.

*rbk_region_describe*() fills _descriptor_ for the whole of _mr_.

*rbk_descriptor_pack*() writes a descriptor as *RBK_DESCRIPTOR_SIZE* (40)
bytes, which mean the same on every machine and in every release. They fit in
the private data of a connect or an accept. _protocol.md_ has the layout.

*rbk_descriptor_unpack*() reads those bytes. _length_ may be larger than 40,
since private data arrives padded.

*rbk_descriptor_check*() asks the daemon whether a descriptor still describes
all or a part of a region or window of your domain. If not, it fails with
*stale*. The rkey alone cannot tell you, because a device may later give an old
rkey to other memory.

## struct rbk_descriptor

@fields rbk_descriptor

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_window_describe*(3), *rbk_buffer_describe*(3),
*rbk_accept*(3), *rbk_post_read*(3)
