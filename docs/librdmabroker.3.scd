librdmabroker(3) "rdmabroker"

# NAME

librdmabroker - registered buffers and connected queue pairs from rdmabrokerd

# SYNOPSIS

*#include <rdmabroker.h>*

cc program.c $(pkg-config --cflags --libs rdmabroker)

# DESCRIPTION

A program opens a session with *rdmabrokerd*(8), and asks it for regions,
completion queues and reliable-connected queue pairs. It gets a real
*struct ibv_mr*, *struct ibv_cq* or *struct ibv_qp*, on which
*ibv_post_send*(3), *ibv_post_recv*(3), *ibv_poll_cq*(3) and
*ibv_req_notify_cq*(3) work. Do not pass them to a function that libibverbs
exports, such as *ibv_destroy_qp*(3): use the call below for the job.

Every call is thread-safe, provided that no thread uses an object while another
destroys it. The library starts no threads, installs no signal handlers and
prints nothing. A child of *fork*(2) shares the regions' memory, but its calls
on the parent's session fail, except for *rbk_close*(), which frees the child's
copy.

Before the library makes an fd, it fills each of 0, 1 and 2 that is closed with
a close-on-exec placeholder, on which reads and writes still fail with *EBADF*.
So a program's output never lands in a session or a region.

Options are structures that can grow. Fill one with *RBK_OPTS*() or
*RBK_INIT*(), or pass NULL; a zero field means the default, and *RBK_ZERO* asks
for 0 where the header says so. Timeouts are in milliseconds; an argument of -1
waits for ever, and one of 0 does not wait.

A session outlasts a restart of the daemon, and gets
*RBK_EVENT_RESTARTED*. On the relay its queues then end and its keys change,
each with an event.

# FUNCTIONS

_rdmabroker.h_ gives each call's arguments, and the lifetime of what it returns.

## Sessions and devices

*rbk_open*, *rbk_close*
	Begin a session; end it and all of its objects.

*rbk_ping*
	Check that the daemon answers.

*rbk_device_query*, *rbk_device_gid*, *rbk_device_pkey*
	Give a device's limits, data path and tables.

*rbk_event_fd*, *rbk_event_next*, *rbk_event_free*
	Wait for and take the session's events. Calls that end in *\_async*
	report their results here.

## Protection domains

*rbk_pd_create*, *rbk_pd_destroy*
	Make a PD beside the session's default, or join one by name. The peer of a
	QP reaches only the regions and windows of that QP's PD.

*rbk_pd_register*
	Get keys for a region in another PD.

## Regions and windows

*rbk_region_create*, *rbk_region_create_async*, *rbk_region_import*
	Register and map new memory, or a range of the caller's memfd.

*rbk_file_find*, *rbk_file_mark*
	Learn or note where a file lies in a region, as *rdmabrokerctl load* does.

*rbk_region_cancel*
	Stop an asynchronous creation.

*rbk_region_create_batch*, *rbk_region_release_batch*
	Make many regions at once, all or none; release many.

*rbk_region_open*, *rbk_region_register*
	Map a named region; get a region's keys for another device.

*rbk_region_open_or_create*
	Map a kept region with its bytes, address and rkey as they were, or make
	it if there is none.

*rbk_region_share*, *rbk_region_unshare*
	Let another domain open a region, read-only or writable; withdraw that.

*rbk_region_release*, *rbk_region_delete*
	Unmap a region; end a named one that no session holds.

*rbk_region_query*, *rbk_region_format*, *rbk_region_fd*
	Give a region's attributes, one line about it, or its memfd.

*rbk_window_create*, *rbk_window_revoke*
	Give a part of a region its own rkey, narrower rights and a lifetime;
	take that access away.

*rbk_region_describe*, *rbk_window_describe*
	Give the descriptor that a peer needs.

*rbk_descriptor_pack*, *rbk_descriptor_unpack*
	Convert a descriptor to and from its 40 bytes on the wire.

*rbk_descriptor_check*
	Tell whether a descriptor still means the same memory.

*rbk_access_parse*, *rbk_access_format*
	Convert access flags from and to a list of names.

## Pools

The buffers of a pool share its rkeys and rights, and are not zeroed on reuse.

*rbk_pool_create*, *rbk_pool_destroy*
	Make a pool of registered buffers; end one that has none out.

*rbk_pool_get*, *rbk_pool_put*
	Take a buffer and give it back, with no system call once the pool is warm.

*rbk_pool_trim*, *rbk_pool_query*
	Release the pool's idle memory; count its slabs and buffers.

*rbk_buffer_describe*, *rbk_buffer_window*
	Give a buffer's descriptor, or a window on that buffer alone.

## Queues

*rbk_cq_create*, *rbk_cq_destroy*, *rbk_cq_wait*
	Make or end a completion queue; sleep until it has a completion.

*rbk_cq_fd*, *rbk_cq_ack*
	Wait for completions in an event loop.

*rbk_qp_create*, *rbk_qp_pair*, *rbk_qp_destroy*
	Make a queue pair, or two that are connected to each other; end one.

*rbk_qp_query*, *rbk_qp_modify*
	Read or change its attributes. A refusal names every one at fault.

*rbk_post_read*, *rbk_post_write*, *rbk_post_send*, *rbk_post_recv*
	Post one signalled request.

*rbk_post_fetch_add*, *rbk_post_compare_swap*
	Post one atomic request.

*rbk_post_send_list*, *rbk_post_recv_list*
	Post as the verbs do, with this library's errors.

## Connections

*rbk_route*
	Find the device that leads to a peer.

*rbk_connect*, *rbk_connect_async*, *rbk_disconnect*
	Connect a queue pair to _HOST_:_PORT_ by rdma_cm; disconnect it.

*rbk_listen*, *rbk_listener_address*, *rbk_listener_destroy*
	Listen for connection requests.

*rbk_listener_next*, *rbk_request_device*, *rbk_request_peer*, *rbk_request_data*, *rbk_request_domain*, *rbk_request_is_loopback*
	Take a request, and read its device, address and private data.

*rbk_accept*, *rbk_accept_async*, *rbk_reject*
	Answer a request, and free it.

*rbk_qp_endpoint*, *rbk_qp_connect*
	Connect without rdma_cm, by endpoints that the program exchanges.

*rbk_endpoint_pack*, *rbk_endpoint_unpack*
	Convert an endpoint to and from bytes.

*rbk_endpoint_format*, *rbk_endpoint_parse*
	Convert an endpoint to and from text.

## Errors

*rbk_last_error*
	Give the calling thread's latest failure: its code, operation, field,
	value, limit, a sentence with the remedy, and whether to retry.

*rbk_code_query*, *rbk_wc_explain*
	Say what a code means, or why a completion failed.

# RETURN VALUE

A call that returns *int* gives 0 or a negative errno. On failure it also sets
_errno_, leaves its outputs alone, and stores the detail for *rbk_last_error*().

A call that destroys, releases or revokes an object gives 0 only once peers have
lost their access through it. If it fails with *RBK_E_DEVICE_FAILURE* or
*RBK_E_SESSION_LOST*, it has freed the object, and peers may still have access.
After *RBK_E_TIMEOUT* the daemon may yet end the object,
so only repeat the call. After any other failure the object is whole.

# ENVIRONMENT

These give the defaults of *rbk_open*(). A set-user-ID program ignores them.

*RDMABROKER_DIR*
	The daemon's runtime directory, or a domain's socket. The default is
	_/run/rdmabroker_.

*RDMABROKER_DEVICE*
	The device for objects that name none, and the only one that listeners
	serve. The default is the one that *rbk_route* finds, or else the first
	that has a link and an address.

*RDMABROKER_PD*
	A name for the session's default PDs. Sessions of a domain that have the
	same name share them. By default each session has its own.

*RDMABROKER_DOMAIN*
	The domain to join. The default is the one that the policy gives the
	caller.

# SEE ALSO

*rdmabrokerctl*(1), *rdmabroker.conf*(5), *rdmabrokerd*(8)

_library.md_, _restart.md_, _errors.md_ and _porting.md_ in
_/usr/share/doc/rdmabroker_, and the examples in
_/usr/share/doc/librdmabroker-dev_.
