librdmabroker(3) "rdmabroker"

# NAME

librdmabroker - registered buffers and connected queue pairs from rdmabrokerd

# SYNOPSIS

```
#include <rdmabroker.h>

cc program.c $(pkg-config --cflags --libs rdmabroker)
```

# DESCRIPTION

A program opens a session with *rdmabrokerd*(8), and asks it for regions of
registered memory, completion queues and queue pairs. It gets a real *struct
ibv_mr*, *struct ibv_cq* or *struct ibv_qp*. *ibv_post_send*(3),
*ibv_post_recv*(3), *ibv_poll_cq*(3) and *ibv_req_notify_cq*(3) work on these
objects. So do *ibv_wr_post*(3) and the extended CQ; see *rbk_qp_create_ex*(3).

The functions that libibverbs exports, such as *ibv_destroy_qp*(3), work on them
only in a program that *rdmabrokerctl run* has started. Elsewhere they may
crash, so use this library's call for the job.

Every call has a manual page under its own name. The pages are:

*rbk_open*(3), *rbk_event_next*(3), *rbk_device_query*(3)
	Sessions, their events, and devices.

*rbk_region_create*(3), *rbk_region_open*(3), *rbk_region_query*(3),
*rbk_pool_create*(3)
	New memory, memory that outlives a program, its attributes, and pools of
	buffers.

*rbk_access_parse*(3), *rbk_region_describe*(3), *rbk_pd_create*(3),
*rbk_window_create*(3)
	What peers can reach: access flags, descriptors, protection domains and
	windows.

*rbk_memory_register*(3), *rbk_region_import_dmabuf*(3)
	Registering memory that the program already has: its heap, its stack, or a
	dma-buf such as GPU memory.

*rbk_region_share*(3), *rbk_file_find*(3)
	Sharing a region with another domain, and files that are stored in a region.

*rbk_cq_create*(3), *rbk_qp_create*(3), *rbk_post_send*(3)
	Completion queues, queue pairs and work requests.

*rbk_srq_create*(3), *rbk_ah_create*(3)
	Shared receive queues, address handles and multicast groups.

*rbk_device_context*(3), *rbk_channel_create*(3), *rbk_qp_create_ex*(3)
	Contexts and attributes, completion channels, and the extended calls of verbs.

*rbk_connect*(3), *rbk_listen*(3), *rbk_accept*(3), *rbk_cm_create*(3),
*rbk_qp_endpoint*(3)
	Connecting by rdma_cm, and without it.

*rbk_last_error*(3)
	Why a call or a work request failed.

The rest of this page holds for all calls.

## Options and results

Structures that begin with _size_ can grow in later releases. *RBK_OPTS*()
fills one in and gives a pointer to it, and *RBK_INIT*() initialises a
variable:

```
struct rbk_qp_info info = RBK_INIT(rbk_qp_info);

rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .send_depth = 256), &qp);
rbk_qp_query(qp, &info);
```

Options may be NULL, and a field that is 0 asks for the default. Where 0 is a
useful value too, the field takes *RBK_ZERO* for it, and refuses other negative
numbers. *RBK_EXACTLY(n)* does this for an int that may be 0. In a result, the
library zeroes fields that are newer than it is.

In C++20, give the fields in the order of their declaration, and use
*RBK_OPTS*() only as an argument. With *g++ -Wextra*, add
*-Wno-missing-field-initializers*.

## Timeouts

Timeouts are in milliseconds, and -1 waits for ever. As an argument, 0 does not
wait. In options, 0 is the default, and *RBK_ZERO* is refused.

## Threads, fork and file descriptors

Every call is thread-safe, provided that no thread uses an object while another
destroys it. The library starts no threads, installs no signal handlers and
prints nothing.

*pthread_cancel*(3) does not interrupt a request to the daemon. A thread can be
cancelled safely while it waits in *rbk_channel_next*(3), but not while it waits
in another call for an event, a connection request or a completion.

A child of *fork*(2) shares the regions' memory, but must open a session of its
own. Its calls on the parent's session fail, except for *rbk_close*(3), which
frees the child's copy.

If fd 0, 1 or 2 is closed, the library fills it with a close-on-exec
placeholder before it makes an fd of its own. So your output never lands in a
session or a region. Reads and writes on the placeholder still fail with
*EBADF*.

## When the daemon restarts or goes away

A session outlasts a restart or a crash of the daemon, and gets
*RBK_EVENT_RESTARTED*. On the direct path nothing else changes. On the relay
its queues end and its keys change, each with an event.

If the session is lost, as when the daemon stops, you get
*RBK_EVENT_SESSION_LOST*, and calls that need the daemon fail with
*session-lost*. You can still describe objects, take queued events, poll, and
use the buffers that a pool already has. If the daemon was killed, a direct
data path goes on working, and peers may keep their access until you call
*rbk_close*(3).

# RETURN VALUE

A call that returns *int* gives 0 or a negative errno. On failure it also sets
_errno_, leaves its outputs alone, and stores the details for
*rbk_last_error*(3).

For a call that destroys, releases or revokes an object, the result tells you
what has become of the object:

0
	The object is freed, and peers have lost their access through it. You also
	get 0 on a lost session, if the object is known to have ended with it.

*device-failure*, *session-lost*
	The object is freed, but peers may still have access. The device would not
	let go of it, or no daemon confirmed its end.

*timeout*
	The daemon may still end the object. Do nothing with it but repeat the call.

any other code
	The object is unchanged, and you can repeat the call.

# ERRORS

The manual gives a code by its name. In C, *no-daemon* is *RBK_E_NO_DAEMON*.
*rdmabrokerctl explain* _CODE_ gives its errno, meaning and remedy. Each call's
page lists its own codes, and leaves out these:

@common

# ENVIRONMENT

These give the defaults of *rbk_open*(3). A set-user-ID program ignores them.

*RDMABROKER_DIR*
	The daemon's runtime directory, or a domain's socket. The default is
	_/run/rdmabroker_.

*RDMABROKER_DEVICE*
	The session's default device. Its listeners then take peers on this device
	only.

*RDMABROKER_DOMAIN*
	The domain to join. The default is the one that the policy gives the caller.

*RDMABROKER_PD*
	A name for the session's default PDs. Sessions of a domain that give the
	same name share them. By default each session has its own.

# SEE ALSO

*rdmabrokerctl*(1), *rdmabroker.conf*(5), *rdmabrokerd*(8)

_tutorial.md_, _concepts.md_, _library.md_ and _porting.md_ in
_/usr/share/doc/rdmabroker_, and the examples in
_/usr/share/doc/librdmabroker-dev/examples_.
