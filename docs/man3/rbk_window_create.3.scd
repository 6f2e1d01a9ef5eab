rbk_window_create(3) "rdmabroker"

# NAME

rbk_window_create, rbk_window_describe, rbk_window_revoke - give a peer a part of a region, and take it back

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_window_create*() gives _length_ bytes of _mr_, from _offset_, an rkey of
their own. _length_ may be *RBK_TO_END*. _access_ holds remote rights only, and
the region must have each of them. You cannot release a region while it has a
window.

*rbk_window_describe*() fills the descriptor that you send to the peer.

*rbk_window_revoke*() ends the window and frees it. Once it has returned 0, no
byte changes through the window. On *local* it waits for a peer that is copying,
and fails with *device-failure* if that peer stays in the copy for 2 s.

If a window has a lifetime, the daemon ends it on time and sends
*RBK_EVENT_WINDOW_ENDED*. Call *rbk_window_revoke*() then too, to free it.

```
rbk_window_create(mr, offset, length, IBV_ACCESS_REMOTE_WRITE,
                  RBK_OPTS(rbk_window_opts, .lifetime_ms = 5000),
                  &window);
rbk_window_describe(window, &descriptor);
```

A window is in its region's PD by default, and a peer there can use the
region's own rkey too. To give a peer the window and nothing else, put the
window and that peer's QP in a PD from *rbk_pd_create*(3).

## struct rbk_window_opts

@fields rbk_window_opts

## The device's own memory windows

*ibv_alloc_mw*(3) on _mr->pd_, *ibv_bind_mw*(3), *IBV_WR_BIND_MW* and
*ibv_dealloc_mw*(3) work on a region that has *mw-bind*. Binding is only a work
request, so it is cheaper than *rbk_window_create*(), which registers the range
again. It also promises less:

- A write that is under way may still land after you have unbound or deallocated
  the window.
- Soft-RoCE does not enforce the window's bounds. Its rkey reaches the whole
  region, with the window's rights.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_describe*(3), *rbk_buffer_window*(3)
