rbk_open(3) "rdmabroker"

# NAME

rbk_open, rbk_close, rbk_ping - begin and end a session with rdmabrokerd

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_open*() connects to *rdmabrokerd*(8) and stores the new session in
_session_. Every region, queue and listener belongs to the session that made
it. One session can use all of the daemon's devices. _opts_ may be NULL.

Unless you name a domain, the daemon chooses one by the socket, and by the
caller's user, groups and cgroup; see *rdmabroker.conf*(5).

*rbk_close*() destroys all of the session's objects, unmaps its regions and
frees the session. It waits up to 5 s for the daemon to confirm that peers have
lost access. Kept regions stay in the daemon. _session_ may be NULL. If a
process exits without this call, the daemon destroys its objects for it.

*rbk_ping*() sends a request that does nothing, and waits for the answer. Use
it to check that the session is alive.

## struct rbk_open_opts

@fields rbk_open_opts

## Flags

@fields RBK_OPEN_DIRECT

## Timeouts

A call waits for the daemon for up to _timeout_ms_, and then fails with
*timeout*. Some calls can take longer, because pinning memory is slow: those on
a region of 1 MiB or more or on a batch, and opening, deleting or sharing a
region. They wait while the daemon is responding, and fail once it has been
silent for _timeout_ms_. It is also silent while the session has 64 requests
under way, so allow more time if you start that many slow ones at once. A batch
stays below that number.

## The default device

An object goes on the session's default device unless its options name another.
The first of these that happens decides the default for good:

. _device_ or *RDMABROKER_DEVICE* names a device.
. *rbk_route*(3) finds the device that leads to a peer.
. *rbk_listen*(3) listens on the address of a device.
. A call needs the default. The daemon takes the first device that the domain
  may use and that has a link and a routable address. Failing that it takes the
  first with a link, or just the first.

# RETURN VALUE

*rbk_open*() and *rbk_ping*() return 0 on success. On failure they return a
negative errno, and *rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_event_next*(3), *rbk_region_create*(3),
*rbk_qp_create*(3), *rdmabrokerd*(8)
