rdmabroker.conf(5)

# NAME

rdmabroker.conf - limits and rights for the clients of rdmabrokerd

# DESCRIPTION

*rdmabrokerd*(8) reads _/etc/rdmabroker.conf_, or the file given with
*--config*, and then the DROP-IN FILES in _/etc/rdmabroker.conf.d_. If there is
no file, it uses the built-in policy.

Every client works in a _domain_, which has one policy and one quota. Each user
has a domain, and the file can add named ones that several users share. Pods get
domains through *[pods]*, and jobs through *rdmabrokerctl domain create*.
Clients of one domain can open each other's regions. They can neither see nor
change those of another.

A request must fit both its domain's limit and the host's total. A refusal names
the key, the limit and how much is in use.

# SECTIONS

Their order does not matter, except as said under CHOOSING A DOMAIN.

*[broker]*
	Settings for the whole host. Here the keys under LIMITS are totals over all
	domains, and *devices* lists the devices to serve. The option *--device*
	overrides that list.

*[default]*
	The policy for everyone, including root. Each user gets a quota of this size.

*[user* _name_*]*
	The policy of one user, by name or uid.

*[domain* _name_*]*
	A named domain. It needs *users*, *groups* or *socket*. Its name may not be a
	user's name or a number.

*[pods]*
	Gives each Kubernetes pod a domain of its own. See PODS.

If the section of a user or domain leaves out a key, its value comes from
*[default]*, or else from the built-in policy.
A built-in limit never exceeds the host's total.

# LIMITS

Each takes a size or a count, or *unlimited*. 0 allows nothing. A size is
written like 4096, 64K or 1.5 GiB; K, KB and KiB all mean 1024. A count is
written like 10000, 10,000 or 10_000. Ambiguous forms are errors, such as 1,5G
for a size, and 1.000 or 10k for a count.

The brackets after each key give its built-in values, first for the host and
then for a domain. _Memory_
is that of the machine, or the *memory.max* of the daemon's control group if
that is less.

*max-pinned* (3/4 of memory; 1/2 of memory)
	Bytes of regions, in whole pages. A region normally counts once, however
	many keys and windows it has. For that the daemon needs a mapping with which
	to watch its pages. It uses up to a quarter of *max-mappings* for regions
	under 2 MiB, and up to half for larger ones. A region that gets no such
	mapping counts once for each registration. So does an imported memfd with
	*F_SEAL_WRITE*.

*max-dmabuf* (16 TiB; 4 TiB)
	Bytes of regions that are dma-bufs, such as GPU memory, in whole pages. They
	do not count towards *max-pinned*. The daemon cannot know how much memory the
	GPUs have, so set this if domains are to share them fairly.

*max-queue-memory* (1/8 of memory; 1/16 of memory)
	Bytes of QPs, SRQs and CQs, and of the page tables of registrations.

*max-regions* (524288; 131072)
	Regions, including kept ones, and MRs of programs' own memory. Each such MR
	also counts its pages towards *max-pinned*, on *local* too.

*max-holds* (1048576; 262144)
	Uses of regions. Creating, opening or sharing a region each counts as one.

*max-windows* (262144; 65536)
	Windows, including the device's own memory windows.

*max-pds* (131072; 32768)
	Protection domains, including each session's default ones. A shared PD
	counts once for each session.

*max-cqs* (131072; 32768)
	Completion queues.

*max-channels* (131072; 32768)
	Completion channels that CQs can share. A CQ's own fd does not count.

*max-qps* (65536; 16384)
	Queue pairs.

*max-srqs* (16384; 4096)
	Shared receive queues.

*max-ahs* (1048576; 262144)
	Address handles.

*max-memberships* (16384; 4096)
	Multicast groups, once for each QP that is attached to one.

*max-listeners* (4096; 1024)
	Listeners.

*max-cm-ids* (65536; 16384)
	rdma_cm ids that are apart from QPs. Each multicast group that an id has
	joined counts as one more.

*max-sessions* (16384; 4096)
	Connected clients. Those on the control and monitor sockets do not count.

*max-fds* (the daemon's limit on open files, less 256; half of that)
	The daemon's file descriptors. Sessions, regions, CQs, listeners and
	connections each take one or a few; a connection on *local* takes none.
	A refusal has the code *fd-limit*, where the other limits give *quota*.

*max-mappings* (*vm.max_map_count*, less 8192; half of that)
	The daemon's memory mappings. Some regions need one. So does every queue,
	except on the direct path of rxe.

*reserve* (*[broker]* only; 32 MiB, or less on a small machine)
	How much zeroed memory the daemon keeps ready, to create regions faster. It
	serves regions of over 32 KiB and up to 4 MiB, and holds at most 16 of each
	size that clients have asked for. It does not count towards *max-pinned*.
	0 turns it off.

In *[broker]*, *max-fds* and *max-mappings* may not exceed their built-in
values, and *unlimited* means the built-in value. *--check-config* compares
*max-fds* with its own hard limit on open files, which can differ from the
service's.

The daemon's control group pays for the pages of the regions that the daemon
makes. A client pays for those of its own memfd that it has touched.

# RIGHTS

*allow-access* = _flags_ | *all* | *none*
	The rights that regions, windows and QPs may have, out of *local-write*,
	*remote-write*, *remote-read*, *remote-atomic* and *mw-bind*. Most regions
	need *local-write*. The default is *all*.

*devices* = _names_ | *all*
	The devices that the domain may use, such as mlx5_0, mlx5_0:2 for a second
	port, or local. The default is *all*. The domain's listeners reject peers
	that arrive on other devices.

*listen-ports* = _ports_ | *any* | *none*
	Ports and ranges to listen on, such as 7000-7999, 18515. The default is
	1024-65535. A form like 7,471 is an error, since it could be one port or
	two. A client that asks for port 0 gets a free port from the list. The
	shipped unit cannot listen on an RDMA device below port 1024. The list also
	limits the ports that an rdma_cm id may be bound to.

*accept-from* = _networks_ | *any* | *none*
	The peers that the domain's listeners admit, such as 192.0.2.0/24, 192.0.2.7,
	2001:db8::/32. The daemon rejects others, and logs them. The default is
	*any*.

*connect-to* = _networks_ | *any* | *none*
	The peers that the domain may connect to. The default is *any*.

*datapath* = *auto* | *direct* | *relay*
	*auto*, the default, gives the direct path on a device that has passed the
	self-test, and otherwise the relay; see *rdmabrokerd*(8).
	*--datapath direct* or *relay* replaces the value of *[default]*.
	On *local*, *relay* also keeps clients from carrying out their own writes and
	reads, for which they map their peers' regions.

These rules hold for both *accept-from* and *connect-to*:

- An IPv6 network does not match IPv4 peers, except that ::ffff:192.0.2.0/120
  means 192.0.2.0/24.
- A connection by a loopback address is allowed if the list has 127.0.0.1 (for
  IPv6, ::1), or the device's own address.
- A connection without rdma_cm, by *rbk_qp_connect* or *rbk_qp_modify*, has no
  direction, so both keys must allow the peer's GID. On InfiniBand, where a GID
  is no IP address, both must be *any*. This does not apply to a move to the
  peer's QP that an rdma_cm id of the session has been told of.
- An address handle or a multicast group needs *connect-to* to allow its GID.
  On InfiniBand it must be *any*.
- No device can refuse a datagram by its sender, so a UD QP needs *accept-from*
  to be *any*. On *local* it is enough that the list has 127.0.0.1 or ::1.
- *rbk_qp_pair* is always allowed.

A direct client holds its domain's device context, and can make verbs objects
in it that the daemon neither checks nor counts. Only the client's memlock
limit and its memory and rdma control groups limit those. Use
*datapath = relay* where the policy must bind a client fully.

# KEYS OF A NAMED DOMAIN

*users* = _names_, *groups* = _names_
	Its members, by name or number. Names are looked up when the file is read.
	A client's groups are those that its process has when it connects.

*socket* = _path_
	A socket that leads into this domain only. The path is absolute, and differs
	from every other domain's. The daemon makes missing directories. The
	shipped unit lets it write only under _/run/rdmabroker_.

	For a container, name it _broker.sock_ in a directory of its own, and mount
	that directory as _/run/rdmabroker_.

*socket-mode* = _octal_
	The socket's permissions; its owner is the daemon's user. If the domain has
	members, only they are admitted, and the default is 0666. Otherwise whoever
	can open the socket is admitted, and the default is 0600.

*cgroup* = _path_
	Only for *rdmabrokerctl domain create*, which takes all the other keys of a
	named domain too. The processes of this cgroup (v2) and of those below it are
	members, and the domain ends when the cgroup is removed. The path is as in
	_/proc/PID/cgroup_, and may have 255 bytes.

# PODS

Each pod that connects to the socket of *[pods]* gets the domain *pod-*_UID_.
The kernel says which pod a client is in, by its cgroup, so a client's uid does
not matter, and root in a pod has no more rights than any other user. A process
that is in no pod is refused.

The domain is made when the pod first connects. It outlives restarts of the
pod's containers and of the daemon. It ends, with its sessions and kept regions,
when the kubelet removes the pod's cgroup.

The section takes the limits and rights of a domain, and each pod gets a quota
of that size. A reload applies them to the pods that already have a domain. If
you remove the section, those pods follow *[default]*. The section also takes:

*socket* = _path_, *socket-mode* = _octal_
	As for a named domain. The socket is required, and its mode is 0666 by
	default.

*max-pods* = _count_
	How many pods may have a domain. The default is 1024.

*users* = _names_, *groups* = _names_
	If either is given, only such processes of a pod are admitted.

*cgroup* = _path_
	The cgroup in which the kubelet keeps its pods, as _/proc/PID/cgroup_ has it
	on the host. The default is _/kubepods.slice_ or _/kubepods_, for the systemd
	and cgroupfs drivers. Set it if the kubelet has a *--cgroup-root*, as with
	_/kubelet.slice/kubelet-kubepods.slice_.

The host needs cgroup v2. A daemon in a container needs the host's pid
namespace, and the host's _/sys/fs/cgroup_ mounted anywhere, which may be
read-only. It may have a cgroup namespace.

# CHOOSING A DOMAIN

A client that names no domain gets the first of these:

. the domain whose socket it has connected to, or its pod's if that is the
  socket of *[pods]*;
. the domain that is tied to its cgroup, or to the nearest cgroup above that;
. its user's own, if the user has a *[user]* section;
. the first named domain in the file of which it is a member;
. the oldest created domain of which it is a member;
. its user's own.

It may name any domain of which it is a member. A member of a named domain has
a domain of its own only if it has a *[user]* section, so that it does not get a
second quota by accident. A session on the control socket enters a created
domain only by naming it.

# SYNTAX

A line is a heading, _key_ = _value_, or a comment. A comment begins with # or ;
at the start of a line or after a space. A list is on one line, with commas or
spaces between its items. A name that has spaces goes in quotes.

These make no difference: indentation, spacing, quotes around values and names,
a colon in place of =, and letter case or \_ in keys and the words of headings.
Case matters in names and paths. The file is UTF-8, or UTF-16 with a byte order
mark, with any kind of line end.

If a section appears twice, both parts are read as one. If a key appears twice
in a section of one file, it must have the same value both times.

A file may have 1 MiB. There may be 4096 drop-in files, and all files together
may have 16 MiB and 4096 users and domains. A list may have 16 devices,
16 port ranges, 32 networks, 256 users or 256 groups. A domain's name may have
128 bytes, and a socket's path 107.

# DROP-IN FILES

After the main file, the daemon reads _/etc/rdmabroker.conf.d/\*.conf_, or with
*--config* _FILE_ it reads _FILE.d/\*.conf_. It does so even if
_/etc/rdmabroker.conf_ is missing. Give each tenant a file, and a tool can add
and remove tenants without editing anything.

- The files are read in the byte order of their names, so _10-a.conf_ comes
  before _9-b.conf_. Begin the names with two digits.
- A file may add sections, and add keys to those of earlier files. It must have
  its own headings.
- If two files set a key of one section, the later one wins. A list replaces the
  earlier list, and does not add to it.
- Names that begin with a dot or do not end in _.conf_ are ignored, such as
  _a.conf~_ and _a.conf.dpkg-old_. So are directories and links to _/dev/null_.
- Symbolic links are followed, so the directory can be a Kubernetes ConfigMap.
  A link that leads nowhere is an error, and so is a file or directory that the
  daemon's user cannot read.

What this page says of "the file" holds for all of them together. A change takes
effect at the next reload.

# CHECKING AND RELOADING

*rdmabrokerd --check-config* prints each error, up to 1000, with its file, its
line and a remedy. If there is none, it lists the files in the order of reading.
The daemon does not start with a file that has one, unless it is taking
over from another: then it keeps what exists and grants nothing new.

*rdmabrokerctl reload*, or SIGHUP, reads the file again. If it has an error, if
it claims the name or socket of a created domain, or if a new socket cannot be
made, the old policy stays in force. A new policy applies
to new requests and takes nothing away: a domain over a lowered limit keeps what
it has, and a former member keeps its open sessions. *rdmabrokerctl revoke* and
*kick* end those. If you drop a device from *[broker]*, clients can make no new
objects on it.

# CHANGING OR REMOVING A NAMED DOMAIN

The daemon never hands a domain's regions and shares to a different set of
people just because they get its name. This holds whether it reads your edit at
a reload or at its next start.

If an edit only adds members, or only removes some, the domain stays the same,
and new members see its regions. So to replace a member and keep the regions,
add the new member, reload, remove the old member, and reload again.

The daemon _retires_ a domain if you:

- remove its section;
- add and remove members in one edit;
- give it its first member, or remove its last;
- change the *socket* of a domain that has no members.

A section with its name then makes a new, empty domain. The old one is renamed
to _name_~_number_, which you see in the log and in *rdmabrokerctl domains*.

A retired domain admits no new clients. Its sessions go on under its last
policy. After a restart they keep their objects, but can make no more. An
administrator can list, dump and delete its regions with *--domain*. The domain
ends when it holds nothing and nothing is shared with it, or with
*rdmabrokerctl domain destroy*.

To bring a retired domain back, write a section with its old name that lists
only its former members. This does not work if the edit counts as adding or
removing members of the domain that has the name now. A domain that had only a
socket never comes back, since the daemon cannot tell who uses the socket.

If you remove a domain and add it again before the daemon reads the file, the
daemon sees no change. So give each tenant's socket a path of its own. If a
domain lists more than 56 members, change them only by a reload. At a start, any
change to such a list retires the domain.

# EXAMPLE

```
[broker]
max-pinned = 96 GiB

[default]
max-pinned = 4 GiB
allow-access = local-write, remote-read
datapath = relay

[domain cache]
groups = staff
max-pinned = 64 GiB
allow-access = all
listen-ports = 7000-7099
accept-from = 192.0.2.0/24
connect-to = none
```

# SEE ALSO

*rdmabrokerd*(8), *rdmabrokerctl*(1)
