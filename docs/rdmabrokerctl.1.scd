rdmabrokerctl(1) "rdmabroker"

# NAME

rdmabrokerctl - manage and inspect the regions and queue pairs of rdmabrokerd

# SYNOPSIS

*rdmabrokerctl* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*rdmabrokerctl* makes and serves regions of registered memory, moves files by
RDMA, and shows and controls what *rdmabrokerd*(8) holds.

An administrator is a user who can open the daemon's control socket.
A monitor can open its read-only socket, as the group *rdmabroker-monitor* can.
Administrators see every domain, monitors see every domain but no keys, and
other users see their own.
_concepts.md_ in _/usr/share/doc/rdmabroker_ defines the words on this page.

# COMMANDS

## Regions

*create* _NAME_ *--size* _SIZE_
	Make a zeroed region that stays until it is deleted. It has
	*local-write* alone unless *--access* is given. It outlasts a restart,
	a crash and a stop of the daemon.

*delete* _NAME_
	Delete a region. This fails while a client holds it.

*share* _NAME_ _DOMAIN_
	Let a named domain or a user open a region, read-only unless
	*--writable* is given.

*unshare* _NAME_ _DOMAIN_
	Withdraw a share. The domain's keys stop working, but its processes keep
	the mappings and fds that they have.

*load* _NAME_ _FILE_
	Copy a file to the start of a region, and zero what is left of the previous
	file. Other bytes are left alone. If a file is too long, the command fails
	before it writes anything. With a pipe it fails when the region is full.

*dump* _NAME_ [_FILE_]
	Copy the file that *load* or *put* stored to standard output or a file. If
	there is none, or something has since been written beyond it, copy the
	whole region. It fails if the file is unfinished, or if the region was
	loaded, deleted, revoked or unshared meanwhile. In that case discard what
	it has written to standard output.

*serve* _NAME_ *--listen* _ADDR_:_PORT_
	Offer a region to peers until stopped.
	With *--offset*, *--length*, *--access* or *--ttl* it offers a window: a
	part of the region with its own rkey and remote rights only. Without
	*--device* it serves the device that has _ADDR_, or with no _ADDR_ every
	device that the domain may use.

	Without *--allow* it admits every peer that the domain's *accept-from*
	allows. See *--max-peers* for how many.

*get* _ADDR_:_PORT_ _FILE_
	Read a served region or window by RDMA, as *dump* does. If the server is
	not *serve*, read all that it offers.

*put* _ADDR_:_PORT_ _FILE_
	Write a file to the start of a served region or window by RDMA, as *load*
	does.

Without *--device*, *get* and *put* use the device that has the route to the
peer. _ADDR_ may be a host name, whose addresses are tried in turn.

_FILE_ may be *-* for standard input or output. An output file is created or
replaced only once the copy is complete.

## Programs

*run* [*--private*] -- _PROGRAM_ [_ARGUMENT_]...
	Run an unmodified verbs program. It and its children get the broker in
	place of libibverbs and librdmacm, so they need no device node and are under
	the daemon's policy. With *--device* they see only that device. *run* fails
	if no daemon answers. _running-verbs-programs.md_ has the details.

## Inspection

Listings and *show* give the _origin_ of an object, which is who made it:
*pod:*_UID_, *job:*_ID_ for a Slurm job, or *unit:*_NAME_ for a systemd unit. It
comes from the cgroup (v2) of the process, and is empty if that is none of
these. A kept region keeps its origin after its maker has gone. To see what one
job has left, use *regions --filter origin=job:42*.

*status*
	Show the daemon, its devices and what it holds. An administrator also
	sees the memory in its reserve.

*devices*
	List devices with their ports, GIDs and capabilities.

*domains*
	List domains and how much of each quota they use. The column *kind* is
	user, configured, created, pod or retired.

*clients*
	List sessions with their user, process and origin.

*regions*
	List regions.

*shares*
	List which regions are shared with which domains.

*listeners*
	List listeners, each with its program, and with how many requests wait for
	its answer, have arrived, and were turned away by the daemon.
	One with no device listens on all that its domain may use.

*cm-ids*
	List the rdma_cm ids of *rbk_cm_create*(3), and of programs under *run*. An id
	that listens is under *listeners*, and the connections of *rbk_connect*(3) and
	*rbk_accept*(3) are under *qps*.

*pds*
	List protection domains, once for each client that uses one. The column *pd*
	in other listings refers to the *id* here.
	A PD appears once it has been used.

*channels*
	List completion channels, with how many CQs use each.

*windows*
	List windows.

*memory*
	List the memory of their own that programs have registered, by *ibv_reg_mr*(3)
	under *run* or by *rbk_memory_register*(3).

*qps*
	List queue pairs.

*srqs*
	List shared receive queues, and how many QPs use each.

*ahs*
	List address handles, and where each leads.

*show* _ID_|_REGION-NAME_|_DOMAIN_
	Show one object of any of these listings, and who holds it.
	A number is taken as an id first, and else as a region's name. A name
	that no region has is taken as a domain's.

*errors*
	List recent refusals, with who was refused and why. The daemon keeps
	the last 512, at most 128 for one user, and forgets them at a restart.

*watch*
	Print events as they happen, until stopped. Like *serve*, it goes on
	through a restart of the daemon.

*top* [*--interval* _SECONDS_] [*--count* _N_] [*--sort* _COLUMN_]
	Show what each domain uses, until stopped. The first columns are its
	sessions, regions, pinned bytes and QPs, and the quota that is nearest to its
	limit. The others are rates per second: bytes and work requests on the relay
	or *local*, refused requests, and errors of connections, queues and
	completions. A rate is *-* in the first sample. So is traffic on the direct
	path, which the daemon does not see. A line above the domains has the traffic
	of each device that counts its bytes, on any path.

	On a terminal, *<* and *>* choose the column to sort by, the arrow and page
	keys scroll, and *q* quits. Elsewhere, or with *--count* or *--json*, it
	prints one sample after another; with *--json*, each is one line. If the
	daemon goes away, *top* waits for the next.

*metrics* [*--listen* _ADDR_:_PORT_]
	Print metrics in the Prometheus text format. With *--listen*, serve them by
	HTTP at _/metrics_ until stopped, also while no daemon runs. _monitoring.md_
	lists the metrics.

*doctor*
	Check modules, device nodes, ports, GIDs, memlock, huge pages, the
	keeper and socket permissions, run a loopback transfer, and give the fix
	for each failure. A port with no link is skipped if another has one.
	It also works when the daemon is down. A failure gives status 1; a
	warning does not.

*explain* [_CODE_]
	Describe an error code, or list them all. _CODE_ is the name in brackets
	at the end of an error message, its constant in _rdmabroker.h_, its
	number, or an errno name. No daemon is needed.

## For administrators

*revoke* _ID_|_REGION-NAME_
	End access through a region, registered memory, window or queue pair at
	once, and tell its holders.
	A region is deleted, even a kept one. If it has *mw-bind*, its
	domain also loses every memory window of the device, since any of them may
	be bound to it.

*kick* [_ID_]
	End the session with this id, or those of *--pid*, and their objects.
	Kept regions stay. The process runs on, and may connect again.

*domain* *create* _NAME_ [_KEY_=_VALUE_]...
	Make a named domain, with the keys of a *[domain]* section of
	*rdmabroker.conf*(5). What you leave out comes from *[default]*. With
	*cgroup*=_PATH_, that cgroup's processes are members, and the domain is
	destroyed when the cgroup is removed. The domain outlasts a reload, a
	restart, a crash and a stop of the daemon, but not a stop of the keeper
	too, or a reboot.

*domain* *destroy* _NAME_
	End a created, pod or retired domain, with its sessions, its shares and its
	regions, even kept ones. When it returns, peers reach nothing there, and
	the name is free. Neither form of *domain* heeds *--domain*.

*reload*
	Make the daemon read *rdmabroker.conf*(5) again. If the file has an
	error, the old policy stays in force and the command fails.

# OPTIONS

## General

*--runtime-dir* _DIR_
	Where the daemon's sockets are. The default is *$RDMABROKER_DIR*, else
	_/run/rdmabroker_.

*--domain* _NAME_
	Act in this domain, or list only this one.

*--device* _NAME_
	Use this device, or list only this one. *create* takes several, and
	registers the region on each.

*--json*
	Print results as JSON. Memory addresses and generations are hexadecimal
	strings, since JSON readers round large numbers.

*--help*
	Describe the tool, or a command.

*--version*
	Print the version.

## For listings

*--filter* _COLUMN_=_VALUE_
	Show only the rows that match. _VALUE_ may be a shell pattern. If you repeat
	the option, a row must match every filter.
	*watch* takes it too. For access flags, _VALUE_ may be
	_FLAGS_, and a row must then have all of them.

*-o*, *--columns* _LIST_
	Show these columns. +_LIST_ adds them to the usual ones, and *all* shows
	every one. A listing's *--help* names its columns.

*--no-headings*
	Leave out the line of headings.

*--own*
	Look as an ordinary client does: at your own domain, with its keys. It is
	for a monitor who has regions too. *show* and *status* also take it.

## For top

*--interval* _SECONDS_
	The time between two samples. The default is 2.

*--count* _N_
	Print _N_ samples, and exit. Rates need at least 2.

*--sort* _COLUMN_
	Sort by the column with this heading. The default is *PINNED*.

## For kick

*--pid* _PID_
	End every session of this process.

## For run

*--private*
	Start a daemon on the device *local* for this program alone. It needs no
	root and no configuration. The daemon and its folder are gone when the
	program has ended, or when *run* is killed.

## For shares and files

*--writable*
	With *share*, let the domain write to the region too.

*--all*
	With *dump* or *get*, copy the whole region or window, not only its file.

*--owner* _DOMAIN_
	With *load*, *dump* or *serve*, use the region that this domain shares.

## For create and serve

*--size* _SIZE_
	The region's length: bytes, or a size such as 64K or 1.5GiB.

*--access* _FLAGS_
	The rights of the region or window.

*--page-size* *2M*|*1G*
	Use huge pages of this size.

*--numa-node* _N_
	Take the memory from this NUMA node.

*--linger* _SECONDS_
	Delete the region once nobody has held it for this long.

*--listen* _ADDR_:_PORT_
	Where to serve. No _ADDR_ means every address, and port 0 a free port.

*--allow* _CIDR_
	Admit only peers in this network, such as 192.0.2.0/24, 192.0.2.7 or
	2001:db8::/32. It may be given 32 times. Networks match as those of
	*accept-from* in *rdmabroker.conf*(5).

*--max-peers* _N_
	Admit this many peers at a time. Each takes one of the domain's QPs. Without
	this option, peers may use up to half of what is free of each quota, and the
	peers of all of a domain's servers together leave an eighth free. The daemon
	rejects further peers, and logs that. It always admits the first.

*--put-timeout* _SECONDS_
	Disconnect a *put* that has begun to write and then sends nothing for this
	long, since it keeps other writers out. A *put* that is waiting for its
	input is not disconnected. The
	default is 30, and the least is 3.

*--qp-access* _FLAGS_
	What peers may do. The default is the remote rights served.

*--offset* _SIZE_, *--length* _SIZE_
	Where the window lies in the region. By default it starts at 0 and runs to the end.

*--ttl* _SECONDS_
	The window's lifetime. When it is over, *serve* ends with status 0.

_FLAGS_ is *none*, or a list with commas of *local-write*, *remote-write*,
*remote-read*, *remote-atomic*, *mw-bind*, *on-demand* and *relaxed-ordering*.

# ENVIRONMENT

*RDMABROKER_DIR*
	The default of *--runtime-dir*.

*RDMABROKER_DOMAIN*
	The default of *--domain*, for every command.

*RDMABROKER_DEVICE*
	The device that *create*, *serve*, *get* and *put* use
	without *--device*, and the only one that a program under *run* sees. It
	does not narrow a listing.

*RDMABROKER_LOG*
	If it is 1, a program under *run* says on standard error why each verbs or
	rdma_cm call fails.

*TMPDIR*
	Where *run --private* makes its daemon's folder. The default is _/tmp_.

# EXIT STATUS

0 for success, 1 for a failure, and 2 for wrong usage.

Once *run* has started its program, it ends as the program does, with its status
or by its signal. It gives 126 if the program cannot be run, and 127 if it is
not found.

# EXAMPLES

Offer a file to peers, and fetch it:

```
rdmabrokerctl create notes --size 64K --access local-write,remote-read
rdmabrokerctl load notes notes.txt
rdmabrokerctl serve notes --listen 192.0.2.1:7471 &
rdmabrokerctl get 192.0.2.1:7471 copy.bin
```

Run a project's RDMA tests on a machine that has no RDMA:

```
rdmabrokerctl run --private -- make check
```

# SEE ALSO

*librdmabroker*(3), *rdmabroker.conf*(5), *rdmabrokerd*(8)
