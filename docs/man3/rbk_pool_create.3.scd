rbk_pool_create(3) "rdmabroker"

# NAME

rbk_pool_create, rbk_pool_get, rbk_pool_put, rbk_pool_trim, rbk_pool_query, rbk_pool_destroy, rbk_buffer_describe, rbk_buffer_window - allocate registered buffers quickly

# SYNOPSIS

@synopsis

# DESCRIPTION

A pool cuts regions, called slabs, into buffers. Their sizes are powers of two,
from 64 bytes to *RBK_BUFFER_MAX* (1 GiB).

```
rbk_pool_create(session, IBV_ACCESS_LOCAL_WRITE, NULL, &pool);
rbk_pool_get(pool, length, &buffer);
rbk_post_send(qp, wr_id, buffer->mr, buffer->addr, length);
rbk_cq_wait(qp->send_cq, -1, &wc);
rbk_pool_put(pool, buffer);
```

*rbk_pool_create*() makes an empty pool. The first get allocates memory, and
only then does the daemon check _access_ against the device and the policy.

*rbk_pool_get*() takes a buffer of at least _size_ bytes. A reused buffer is
not zeroed. The call never waits for another thread to put one back.

*rbk_pool_put*() returns a buffer, from any thread. It refuses a buffer that is
not in use or is from another pool.

*rbk_pool_trim*() empties every thread's cache, and releases the slabs that
have no buffer in use.

*rbk_pool_query*() counts slabs and buffers. Initialise _info_ with
*RBK_INIT(rbk_pool_info)*.

*rbk_pool_destroy*() frees the pool. It fails with *in-use* while a buffer is
in use or has a window. *rbk_close*(3) destroys a session's pools in any case.

*rbk_buffer_describe*() gives a descriptor with the buffer's range and its
slab's rkey. A peer that has this rkey can reach *every buffer of the slab*.

*rbk_buffer_window*() makes a window on one buffer, for a peer that must reach
nothing else. Revoke the window before you put the buffer back.

## struct rbk_pool_opts

@fields rbk_pool_opts

## struct rbk_buffer

@fields rbk_buffer

## struct rbk_pool_info

@fields rbk_pool_info

## Caches and limits

Each thread has a cache, and a get or put that the cache serves takes no lock
and makes no system call. For each size the cache holds up to 64 buffers or 4
MiB, or one larger buffer. When it is empty or full, a batch of buffers moves
between it and the slabs, under the pool's lock. A thread that exits returns
its cache. Buffers larger than _idle_bytes_ are never cached.

If no slab has room, a get asks the daemon for a new one, of _slab_size_ or the
buffer's size. If that would exceed _max_bytes_ or a quota, the get first
empties all caches and releases the empty slabs. If that does not help, it
fails with *pool-full* or *quota*. A put releases empty slabs beyond
_idle_bytes_.

If an administrator revokes a slab, the session gets
*RBK_EVENT_REGION_REVOKED*. The pool stops handing out that slab's buffers once
the library has read the event, which it does in any call that asks the daemon
or takes events. Put back the buffers that you have. A later get or trim then
releases the slab.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_window_create*(3)
