rbk_region_import_dmabuf(3) "rdmabroker"

# NAME

rbk_region_import_dmabuf - register GPU memory, or another dma-buf

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_region_import_dmabuf*() makes a region of _length_ bytes at _offset_ in the
dma-buf _fd_. A _length_ of *RBK_TO_END* takes the rest. A GPU's driver exports
such an fd for its memory. The fd stays yours, and you may close it at once.
Release the region with *rbk_region_release*(3).

Neither the library nor the daemon maps the region. Work requests and peers name
its first byte by _iova_, which must lie as far into a page as _offset_ does.
_mr->addr_ is _iova_ too, so do not read through it, and send nothing inline
from it, unless that is your own mapping of the memory.

```
rbk_region_import_dmabuf(session, fd, 0, length, (uintptr_t)on_gpu,
                         IBV_ACCESS_LOCAL_WRITE, NULL, &mr);
rbk_post_recv(qp, id, mr, on_gpu, length);
```

_access_ may not have *mw-bind* or *on-demand*. Rights that write need an fd
that was exported with *O_RDWR*. _opts_ is as for *rbk_region_create*(3), but
for _page_size_ and _numa_node_. Descriptors, *rbk_window_create*(3) and
*rbk_pd_register*(3) work as with any region.

The pages of the range count against the quota *max-dmabuf*, and not against
*max-pinned*. The region keeps the whole dma-buf in being.

## Devices

A device that takes dma-bufs has *RBK_FEATURE_DMABUF* in its *rbk_device_info*.
Soft-RoCE, iWARP devices and *local* lack it. On those the call fails with
*unsupported* whatever _fd_ is, so a program can probe with an _fd_ of -1.

dma-buf regions have run only with udmabuf on a software model of mlx5, and not
with a GPU or an adapter.

## Keeping and sharing

With a name and *RBK_REGION_KEEP*, the region outlasts your process and a
restart of the daemon. To open it, give *RBK_REGION_DMABUF*. Without that flag
*rbk_region_open*(3) fails with *mismatch*, so that no program takes the region
for mapped. For the same reason *rdmabrokerctl* cannot *dump*, *load* or *serve*
it. Every holder has the importer's _iova_. *rbk_region_fd*(3) gives the
dma-buf, which you can import into your GPU's API.

```
rbk_region_open(session, "weights",
                RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_DMABUF), &mr);
rbk_region_fd(mr, &fd);
```

*rbk_region_share*(3) gives another domain keys for the range. A dma-buf's fd
cannot be made read-only or cut to a range. So that domain gets the fd only if
the share is writable and the region is the whole dma-buf. Otherwise
*rbk_region_fd*() fails with *permission*.

# RETURN VALUE

The call returns 0 on success. On failure it returns a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_region_open*(3),
*rbk_region_share*(3), *rdmabroker.conf*(5)
