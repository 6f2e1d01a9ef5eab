rbk_region_share(3) "rdmabroker"

# NAME

rbk_region_share, rbk_region_unshare - let another domain open a region

# SYNOPSIS

@synopsis

# DESCRIPTION

Any process of your domain can open your named regions. *rbk_region_share*()
lets another domain open one too. _domain_ is the name of a domain or of a
user, and _mode_ is *RBK_SHARE_READ_ONLY* or *RBK_SHARE_WRITABLE*. The other
domain then names yours as the owner:

```
rbk_region_open(session, "cache",
                RBK_OPTS(rbk_region_opts, .owner = "alice"), &mr);
```

It gets keys of its own. They have only the rights that the share, the region
and its own policy all allow, and never *mw-bind*. A read-only share gives a
read-only mapping, a read-only fd, and keys without write rights. You can share
a region with up to 32 domains. You cannot share an imported memfd. For a
dma-buf, see *rbk_region_import_dmabuf*(3).

*rbk_region_unshare*() withdraws the share. When it returns, the other domain's
keys and windows reach nothing, and its holders get *RBK_EVENT_REGION_REVOKED*.
The same happens when you change the mode of a share, and when the region ends.

## What a withdrawal cannot take back

- A mapping or fd that a process already has. It goes on showing the region's
  bytes, later changes too. After a writable share it can still change them.
- A registration of that mapping that a client on the direct path has made by
  itself.
- Anything that was copied.

So if you no longer trust a domain, move the data to a new region.

When the region ends, its pages are freed, and such a mapping reads as zeros.
After you have copied from another domain's region, call *rbk_ping*(3) and
check that no *RBK_EVENT_REGION_REVOKED* has come.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_open*(3), *rdmabrokerctl*(1)
