rbk_region_create(3) "rdmabroker"

# NAME

rbk_region_create, rbk_region_create_async, rbk_region_cancel, rbk_region_create_batch, rbk_region_import, rbk_region_register, rbk_region_release, rbk_region_release_batch - get and release registered memory

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_region_create*() allocates _length_ bytes of zeroed memory, registers them
with the flags in _access_, and maps them at _mr->addr_. Any pointer into the
region is a valid SGE address with _mr->lkey_, and a valid remote address with
_mr->rkey_. *rbk_access_parse*(3) describes the flags.

*rbk_region_create_async*() returns at once, since pinning much memory is slow.
The result comes as *RBK_EVENT_REGION_READY* or *RBK_EVENT_REGION_FAILED*, with
your _user_data_. With the flag *RBK_REGION_PROGRESS*, events report the bytes
allocated so far, about ten times a second. Pinning comes after the last byte,
and a quick creation may report nothing.

*rbk_region_cancel*() stops the session's unfinished creations that have this
_user_data_. Each still ends in an event: *RBK_EVENT_REGION_FAILED* with the
code *cancelled*, or *RBK_EVENT_REGION_READY* if it was too late.

*rbk_region_create_batch*() makes _count_ regions without names, at most
*RBK_BATCH_MAX* (4096). It makes all or none, and does not wait for each in
turn.

*rbk_region_import*() makes a region of a memfd that you already have; see below.
For other memory, such as the heap, see *rbk_memory_register*(3).

*rbk_region_register*() registers a region on another device as well. _other_
has the same memory at the same address, with keys for that device. Release
each *ibv_mr*.

*rbk_region_release*() unmaps a region and frees _mr_. When it returns, peers
can no longer reach the region through the PD of _mr_, unless that PD has
another hold on it. A region that is not kept ends when its last holder
releases it. Its bytes are then gone, unless it was imported. The call fails
with *in-use* while the region has a window.

*rbk_region_release_batch*() releases several regions of one session, and sets
the entry of each to NULL. It skips NULL entries, so you can repeat it after a
failure.

## struct rbk_region_opts

@fields rbk_region_opts

## Flags

@fields RBK_REGION_KEEP

## Importing a memfd

The daemon must be able to map a region. So the memory that you import must be
in a memfd that is sealed against shrinking:

```
int fd = memfd_create("frames", MFD_CLOEXEC | MFD_ALLOW_SEALING);

ftruncate(fd, size);
fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
rbk_region_import(session, fd, 0, RBK_TO_END, access, NULL, &mr);
```

The call maps the range once more, at _mr->addr_. Post with pointers into that
mapping. A mapping that you made yourself shows the same bytes, but its
addresses are not registered. The fd stays yours to close.

On *local*, writes and reads are fastest if the daemon can give the memfd to
peers in your domain. It does so only if the region is the whole file, the file
also has *F_SEAL_GROW*, and its mode is 0644. Use such a memfd for nothing else
afterwards.

A memfd that is read-only or sealed against writing can have *remote-read*
only. Linux 6.1 refuses even that, unless the seal is *F_SEAL_WRITE*.

## Huge pages

Huge pages come from the kernel's pool, which the administrator fills. If the
pool has too few, the call fails with *huge-pages*. It does not fall back to
ordinary pages.

## Do not punch holes

If you punch a hole in a region, with *fallocate*(2) or *MADV_REMOVE*, your
mapping gets new pages while the device keeps the old ones, as in plain verbs.
A call that would register those pages again, such as *rbk_window_create*(3),
then fails with *bad-memfd*. To repair a kept region, release it and open it
with *RBK_REGION_FRESH_RKEY*.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_open*(3), *rbk_region_describe*(3),
*rbk_region_query*(3), *rbk_pd_create*(3), *rbk_pool_create*(3)
