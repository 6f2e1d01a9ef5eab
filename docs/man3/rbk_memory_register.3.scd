rbk_memory_register(3) "rdmabroker"

# NAME

rbk_memory_register - register memory that the program already has

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_memory_register*() registers _length_ bytes at _address_ in _pd_, as
*ibv_reg_mr_iova2*(3) does. The memory may be heap, stack, static data, a mapped
file or shared memory. It stays where it is. Work requests and peers name its
first byte by _iova_, which is usually _address_ and must lie as far into a
page. Under *rdmabrokerctl run*, *ibv_reg_mr*(3) is this call.

```
char *buffer = malloc(length);

rbk_memory_register(qp->pd, buffer, length, (uintptr_t)buffer,
                    IBV_ACCESS_LOCAL_WRITE, &mr);
rbk_post_recv(qp, id, mr, buffer, length);
```

All of the range must be mapped, and writable if _access_ has a right that
writes or *mw-bind*. An optional flag such as *relaxed-ordering* is dropped if
the device or the policy lacks it.

*rbk_region_release*(3) ends the MR and leaves the memory alone. The MR also ends
with its session, or when an administrator revokes it, which gives
*RBK_EVENT_REGION_REVOKED*. It counts against *max-regions* and *max-pinned*, and
*rdmabrokerctl memory* lists it.

It is not a region: it has no name and no fd, and cannot be kept or shared.
*rbk_region_query*(3), *rbk_region_describe*(3) and the device's own memory
windows work on it. *rbk_window_create*(3), *rbk_pd_register*(3) and the other
calls that need a region fail with *unsupported*.

## On a direct path

The kernel pins the pages for your process, so your own memlock limit applies.
Raise it with *ulimit -l*, or use regions, to which it does not apply. The MR
survives a restart of the daemon.

## On the relay

The daemon cannot have a device pin your process's pages. So the range must lie
in a region that the session holds on that device, _iova_ must be the region's
own address for it, and _access_ may not exceed the region's. The daemon counts
and lists such an MR as a window of the region. Other memory is refused with
*unsupported*: get it from *rbk_region_create*(3).

## On local

The daemon copies to and from your process, through _/proc/self/mem_. That needs
Linux 5.14 and no memlock limit or right to trace. A process that has changed
its user without an exec must first call *prctl(PR_SET_DUMPABLE, 1)*.

RDMA writes and reads within a domain are much faster where the posting thread
can copy by itself, with *process_vm_writev*(2). That needs Linux 6.7, a
*userfaultfd*(2), one pid namespace, and permission to trace the other process:
both must have the same user, and _kernel.yama.ptrace\_scope_ must be 0, where
Ubuntu sets 1. The posting process keeps one fd for each process that it copies
to or from, up to 128. If any of this is lacking, the daemon copies, and programs
that spin on memory need a spare processor for it.

Nothing is pinned, so *local* differs from a device in these ways:

- Once you unmap a page, a request that needs it fails as if its key were wrong.
  The MR's other pages go on working.
- An atomic is atomic against those that reach the word through any MR of the
  domain. It is not against a processor, or an MR of another domain.
- A restart of the daemon ends the MR, with *RBK_EVENT_REGION_REVOKED*.

The daemon learns of unmapping in one of two ways, and chooses for each MR.

By *userfaultfd*(2), where it can. Unmapping a registered page then waits for
the daemon. It waits while the daemon is suspended, and not if it is dead.

Otherwise by marks: the library gives the pages *MADV_DONTDUMP*, and
*MADV_RANDOM* or *MADV_SEQUENTIAL*, and the daemon looks for those in
_/proc/self/smaps_ at each access. That is several times slower. It is used if
a seccomp filter denies *userfaultfd*, as Docker's does by default, or if the
program has its own on those pages. Before Linux 6.7 it is also used for static
data, files and System V memory. Marked pages are left out of core dumps. Do not
give your mappings that advice yourself. If you unmap marked pages and keep their
MR, the process's other sessions get *in-use* for that address until you release
it.

In both cases *mremap*(2) of a mapping with registered pages may fail with
*EFAULT*. *realloc*(3) then copies.

# RETURN VALUE

The call returns 0 on success. On failure it returns a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_region_open*(3),
*rbk_pd_create*(3), *ibv_reg_mr*(3)
