rbk_device_query(3) "rdmabroker"

# NAME

rbk_device_query, rbk_device_gid, rbk_device_pkey - read a device's limits, GIDs and partition keys

# SYNOPSIS

@synopsis

# DESCRIPTION

In these calls _device_ is a name such as "mlx5_0", or NULL for the session's
default device. *rdmabrokerctl devices* lists the names.

*rbk_device_query*() fills _info_ with the device's limits and the data path
that this session has on it. Initialise _info_ with
*RBK_INIT(rbk_device_info)*.

_features_ says what the session can use besides RC QPs: *RBK_FEATURE_SRQ*,
*RBK_FEATURE_UC*, *RBK_FEATURE_UD*, *RBK_FEATURE_MULTICAST*,
*RBK_FEATURE_ATOMIC_WRITE* and *RBK_FEATURE_DMABUF*.

*rbk_device_gid*() reads entry _index_ of the port's GID table. The table has
gaps, so some indexes below _gid_count_ give *no-gid*.

*rbk_device_pkey*() reads entry _index_ of the port's partition key table, in
host byte order.

## struct rbk_device_info

@fields rbk_device_info

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause. An index past the end of a table gives
\-EINVAL, an empty GID entry -ENODATA, and a query that the device fails -EIO.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_open*(3), *rbk_device_context*(3), *rbk_route*(3), *rbk_qp_endpoint*(3)
