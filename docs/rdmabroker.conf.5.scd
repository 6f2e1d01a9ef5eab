rdmabroker.conf(5)

# NAME

rdmabroker.conf - limits and rights for the clients of rdmabrokerd

# DESCRIPTION

*rdmabrokerd*(8) reads _/etc/rdmabroker.conf_, or the file given with
*--config*. With no file, the built-in policy holds.

Every client works in a _domain_, which has one policy and one quota. Each user
has a domain, and the file can add named ones that several users share. Clients
of one domain can open each other's regions. They can neither see nor change
those of another.

A request must fit both its domain's limit and the host's total. A refusal names
the key, the limit and the use.

# SECTIONS

Their order does not matter, except as said under CHOOSING A DOMAIN.

*[broker]*
	The host. It takes the keys under LIMITS, as totals over all domains, and
	*devices*, the devices to serve. *--device* replaces that list.

*[default]*
	The policy of everyone, root too. Each user gets a quota of this size.

*[user* _name_*]*
	The policy of one user, by name or uid.

*[domain* _name_*]*
	A named domain. It needs *users*, *groups* or *socket*. Its name may not be a
	user's name or a number.

What a user's or domain's section leaves out comes from *[default]*, and then
from the built-in policy. A built-in limit never exceeds the host's total.

# LIMITS

Each takes a size or a count, or *unlimited*. 0 allows nothing. A size is
written like 4096, 64K or 1.5 GiB; K, KB and KiB all mean 1024. A count is
written like 10000, 10,000 or 10_000. Forms with two readings are mistakes: 1,5G
as a size, and 1.000 or 10k as a count.

The built-in values follow each key: first the host's, then a domain's. _Memory_
is that of the machine, or the *memory.max* of the daemon's control group if
that is less.

*max-pinned* (3/4 of memory; 1/2 of memory)
	Bytes of regions, in whole pages. A region counts once, however many keys and
	windows it has, if the daemon has a mapping to spare for watching its pages:
	up to a quarter of *max-mappings* for regions under 2 MiB, and up to half for
	larger ones. Beyond that, and for a memfd with *F_SEAL_WRITE*, each further
	registration counts too.

*max-queue-memory* (1/8 of memory; 1/16 of memory)
	Bytes of QPs' and CQs' queues, and of the page tables of registrations.

*max-regions* (524288; 131072)
	Regions, kept ones too.

*max-holds* (1048576; 262144)
	Uses of regions. Each create, open or share is one.

*max-windows* (262144; 65536)
	Windows, the device's own memory windows too.

*max-pds* (131072; 32768)
	Protection domains, counted once for each session that has one, its
	defaults too.

*max-cqs* (131072; 32768)
	Completion queues.

*max-qps* (65536; 16384)
	Queue pairs.

*max-listeners* (4096; 1024)
	Listeners.

*max-sessions* (16384; 4096)
	Connected clients. Those on the control socket do not count.

*max-fds* (the daemon's limit on open files, less 256; half of that)
	The daemon's file descriptors. Sessions, regions, CQs, listeners and
	connections each take one or a few. A refusal has the code *fd-limit*, where
	the other limits give *quota*.

*max-mappings* (*vm.max_map_count*, less 8192; half of that)
	The daemon's memory mappings, which some regions take, and all queues but
	those of the direct path on rxe.

*reserve* (*[broker]* only; 32 MiB, or less on a small machine)
	The most zeroed memory to keep ready for new regions of over 32 KiB and up
	to 4 MiB: at most 16 of each size that has been asked for. It is outside
	*max-pinned*. 0 turns it off.

In *[broker]*, *max-fds* and *max-mappings* may not exceed their built-in
values, and *unlimited* means those. *--check-config* judges *max-fds* by its own
hard limit on open files, which can differ from the service's.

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
	1024-65535. A form like 7,471, which could be one port, is a mistake. A client that asks for port 0 gets a free one of these. The
	shipped unit cannot listen on an RDMA device below port 1024.

*accept-from* = _networks_ | *any* | *none*
	The peers that the domain's listeners admit, such as 192.0.2.0/24, 192.0.2.7,
	2001:db8::/32. The daemon rejects others, and logs them. The default is
	*any*.

*connect-to* = _networks_ | *any* | *none*
	The peers that the domain may connect to. The default is *any*.

*datapath* = *auto* | *direct* | *relay*
	*auto*, the default, is direct on a device that has passed the self-test of
	its direct path, and else relay; see *rdmabrokerd*(8).
	*--datapath direct* or *relay* replaces the value of *[default]*.

These rules hold for both *accept-from* and *connect-to*:

- An IPv6 network holds no IPv4 peer, but ::ffff:192.0.2.0/120 is 192.0.2.0/24.
- A connection by a loopback address is allowed if the list has 127.0.0.1 (for
  IPv6, ::1), or the device's own address.
- A connection without rdma_cm, by *rbk_qp_connect* or *rbk_qp_modify*, has no
  direction, so both keys must allow the peer's GID. On InfiniBand, where a GID
  is no IP address, both must be *any*.
- *rbk_qp_pair* is always allowed.

A direct client holds its domain's device context, and can make verbs objects
in it that the daemon neither checks nor counts. The kernel's limits bind those:
the client's memlock limit, and its memory and rdma control groups. Use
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

# CHOOSING A DOMAIN

A client that names no domain gets the first of these:

. the domain whose socket it has connected to;
. its user's own, if the user has a *[user]* section;
. the first named domain in the file of which it is a member;
. its user's own.

It may name any domain of which it is a member. A member with no *[user]*
section has no domain of its own, and so no second quota.

# SYNTAX

A line is a heading, _key_ = _value_, or a comment. A comment begins with # or ;
at the start of a line or after a space. A list is on one line, with commas or
spaces between its items. A name that has spaces goes in quotes.

These make no difference: indentation, spacing, quotes around values and names,
a colon in place of =, and letter case or \_ in keys and the words of headings.
Case matters in names and paths. The file is UTF-8, or UTF-16 with a byte order
mark, with any kind of line end.

A section that is given twice is read as one. A key that it then has twice must
have the same value both times.

A file may have 1 MiB and 4096 users and domains. A list may have 16 devices,
16 port ranges, 32 networks, 256 users or 256 groups. A domain's name may have 128 bytes, and
a socket's path 107.

# CHECKING AND RELOADING

*rdmabrokerd --check-config* prints each mistake, up to 1000, with its line and a
remedy. The daemon does not start with a file that has one, unless it is taking
over from another: then it keeps what exists and grants nothing new.

*rdmabrokerctl reload*, or SIGHUP, reads the file again. If it has a mistake, or
a new socket cannot be made, the old policy stays in force. A new policy applies
to new requests and takes nothing away: a domain over a lowered limit keeps what
it has, and a former member keeps its open sessions. *rdmabrokerctl revoke* and
*kick* end those. A device that is dropped from *[broker]* takes nothing new.

# CHANGING OR REMOVING A NAMED DOMAIN

What a named domain holds stays with those whom it was defined for: its regions,
and the shares to and from it. This is so whether the daemon reads the edited
file at a reload or at its next start.

A domain goes on if an edit only adds members, or only removes some. New members
then see its regions. To replace a member and keep the regions, add the new one,
reload, and then remove the old one.

A domain is _retired_ if its section is removed, if one edit both adds and
removes members, if it gets its first member or loses its last, or if it has no
members and its *socket* changes. A section of its name then stands for a new,
empty domain. The old one is renamed _name_~_number_, which the log and
*rdmabrokerctl domains* show.

A retired domain admits nobody new. Its sessions go on under its last policy, or
after a restart with only the objects that they have. An administrator can list,
dump and delete its regions with *--domain*. It ends when it holds nothing and
nothing is shared with it.

A section that lists only members of a retired domain of its name brings that
one back, unless by the rule above it continues the domain that has the name. A
domain that had only a socket never comes back, since nothing says who is behind
the socket.

The daemon cannot see a removal that was undone before it read the file. So give
each tenant's socket a path of its own. And change a list of over 56 members by
a reload: at a start, any change to one retires the domain.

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
